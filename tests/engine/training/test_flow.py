import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import FOUR_ITEMS, on_both_paths, parameters, problem_of, scipy_flow
from scipy.optimize import brentq

from semdyn.engine.training.train import train

SPECTRUM = np.sqrt([7, 3, 1, 1])
RANDOM = np.random.default_rng(5).normal(size=(12, 20)) / 3


@pytest.mark.parametrize(
    "keys",
    [
        {"hidden": 3},
        {"hidden": 16},
        {"depth": 1},
        {"depth": 3},
        {"eps0": 4.0},
        {"activation": "tanh", "bias": True, "weight_decay": 0.1},
    ],
    ids=str,
)
@pytest.mark.slow
def test_flow_agrees_with_scipy(keys):
    problem = problem_of(RANDOM, **{"t_max": 6.0, "eps0": 1e-2, "rtol": 1e-10} | keys)
    reference = scipy_flow(problem, problem.state.weights)
    for outcome in on_both_paths([problem], keep_states=True):
        for time, state in zip(outcome.time[0], outcome.states[0], strict=True):
            for ours, theirs in zip(parameters(problem, state), reference(time), strict=True):
                assert_allclose(ours, theirs, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rtol", [1e-6, 1e-8, 1e-11])
@pytest.mark.slow
def test_snapshots_keep_the_tolerance_long_after_a_mode_is_learned(rtol, path):
    tables = np.random.default_rng(0).normal(size=(12, 5, 7))
    keys = {"init": "decoupled", "eps0": 1e-2, "hidden": 5, "modes": 5, "snapshots": 300}
    outcome = train([problem_of(table, t_max=30.0, rtol=rtol, **keys) for table in tables])
    s = np.linalg.svd(tables, compute_uv=False)[:, None]
    share = 1 / (1 + (s / 1e-2 - 1) * np.exp(-2 * s * outcome.time[..., None]))
    # A strength is a product of two weights, each of which may err by rtol.
    assert_allclose(outcome.strength / s, share, rtol=0, atol=3 * rtol)


@pytest.mark.slow
def test_crossings_from_a_gaussian_start_agree_with_scipy_also_for_tied_modes(path):
    problem = problem_of(FOUR_ITEMS, t_max=14.0, eps0=1e-4, seed=1, hidden=6)
    reference = scipy_flow(problem, problem.state.weights)
    u, _, vt = np.linalg.svd(FOUR_ITEMS.T, full_matrices=False)

    def gap(time, mode, level):
        first, second = reference(time)
        block = u.T @ second @ first @ vt.T
        return [*np.diag(block)[:2], *np.linalg.svd(block[2:, 2:])[1]][mode] - level

    expected = [
        [brentq(gap, 0, 14, args=(mode, share * value)) for share in (0.01, 0.5, 0.99)]
        for mode, value in enumerate(SPECTRUM)
    ]
    assert_allclose(train([problem]).crossing[0], expected, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_gd_approaches_flow_at_first_order(path):
    keys = {"t_max": 8.0, "eps0": 1e-3}
    flow = train([problem_of(FOUR_ITEMS, **keys)]).strength[0]
    rates = np.array([0.02, 0.01, 0.005, 0.0025])
    descents = train(
        [problem_of(FOUR_ITEMS, algorithm="gd", learning_rate=r, **keys) for r in rates]
    )
    errors = np.abs(descents.strength - flow).max((1, 2))
    assert np.polyfit(np.log(rates), np.log(errors), 1)[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("eps0", [1e-4, 1e-16, 1e-100, 1e-200])
@pytest.mark.slow
def test_decoupled_strengths_and_times_follow_equations_6_and_9(eps0, path):
    keys = {"init": "decoupled", "eps0": eps0, "snapshots": 400}
    deep = train([problem_of(FOUR_ITEMS, t_max=5 - np.log(eps0) / 2, **keys)])
    t, s = deep.time[0][:, None], SPECTRUM
    assert_allclose(deep.strength[0], s / (1 + (s / eps0 - 1) * np.exp(-2 * s * t)), rtol=1e-6)
    assert_allclose(deep.crossing[0, :, 1], np.log(s / eps0 - 1) / (2 * s), rtol=1e-8)

    shallow = train([problem_of(FOUR_ITEMS, depth=1, t_max=8.0, **keys)])
    t = shallow.time[0][:, None]
    assert_allclose(shallow.strength[0], -s * np.expm1(-t) + eps0 * np.exp(-t), rtol=1e-7)


@pytest.mark.slow
def test_a_tiny_gaussian_start_follows_equation_6_from_its_effective_start(path):
    problems = [
        problem_of(FOUR_ITEMS, eps0=1e-100, t_max=125.0, hidden=8, seed=s) for s in range(4)
    ]
    start = np.array([problem.effective_start for problem in problems])
    expected = np.log(SPECTRUM / start - 1) / (2 * SPECTRUM)
    assert_allclose(train(problems).crossing[:, :, 1], expected, rtol=1e-8)


@pytest.mark.slow
def test_the_gap_to_equation_6_shrinks_with_the_start(path):
    gaps = []
    for std in (1e-2, 1e-4, 1e-6):
        keys = {"init_std": std, "hidden": 16, "t_max": 8.0, "snapshots": 400}
        problems = [problem_of(FOUR_ITEMS, seed=seed, **keys) for seed in range(40)]
        outcome, s = train(problems), SPECTRUM[0]
        start = np.array([problem.effective_start[:1] for problem in problems])
        theory = s / (1 + (s / start - 1) * np.exp(-2 * s * outcome.time))
        gaps.append(np.median(np.abs(outcome.strength[:, :, 0] - theory).max(1)) / s)
    assert np.all(np.array(gaps) < [6e-3, 2e-4, 9e-6])
    # Mode 2 has reached the strength ε₀^(1 − s₂/s₁) when mode 1 rises, and disturbs it that much.
    assert np.log10(gaps[1] / gaps[2]) / 2 == pytest.approx(2 * (1 - (3 / 7) ** 0.5), abs=0.03)


def test_null_modes_and_modes_that_do_not_fit_have_no_times(path):
    centred = train([problem_of(FOUR_ITEMS - FOUR_ITEMS.mean(0), t_max=20.0)]).crossing[0]
    narrow = train([problem_of(FOUR_ITEMS, hidden=2, t_max=20.0)]).crossing[0]
    assert np.isnan(centred).any(1).tolist() == [False, False, False, True]
    assert np.isnan(narrow[:, 1]).tolist() == [False, False, True, True]


def test_a_tied_block_is_computed_whole_where_modes_cuts_it(path):
    cut, whole = (train([problem_of(FOUR_ITEMS, modes=m, t_max=12.0)]).strength[0] for m in (3, 4))
    assert_allclose(cut, whole[:, :3], rtol=1e-12)


def test_a_start_above_a_level_has_crossed_it_at_time_zero(path):
    crossing = train([problem_of(FOUR_ITEMS, init="decoupled", eps0=0.6, t_max=5.0)]).crossing[0]
    assert (crossing == 0).tolist() == [[True, False, False]] * 2 + [[True, True, False]] * 2
