import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.distance import pdist

import semdyn.analysis.learning
import semdyn.data.modes
from semdyn import InputError
from semdyn.analysis import analyze, describe, draw, to_record
from semdyn.data import Table

FOUR = pd.DataFrame(
    [[1, 1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0, 0], [1, 0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 0, 1]],
    index=["canary", "salmon", "oak", "rose"],
    columns=["grow", "move", "roots", "fly", "swim", "leaves", "petals"],
)


def groups(rng, n_items=60, n_features=90):
    """Three groups of items, each with a third of the features, in noise."""
    same = np.arange(n_items)[:, None] % 3 == np.arange(n_features) % 3
    return (rng.random(same.shape) < np.where(same, 0.7, 0.2)).astype(float)


def test_the_papers_example_has_its_modes():
    analysis = analyze(FOUR)
    first, second, third, _ = analysis.modes
    np.testing.assert_allclose(analysis.singular_values, np.sqrt([7, 3, 1, 1]))
    assert [mode.is_mean for mode in analysis.modes] == [True, False, False, False]
    assert (first.share, second.tied, third.tied) == (pytest.approx(7 / 12), False, True)
    assert second.positive.items == pytest.approx({"canary": 0.5, "salmon": 0.5})
    assert list(second.negative.features) == ["roots", "leaves", "petals"]
    assert second.t_half == pytest.approx(np.log(3**0.5 / 1e-6 - 1) / (2 * 3**0.5))


def test_salmon_can_fly_for_a_while():
    illusions = {(one.item, one.feature): one for one in analyze(FOUR).illusions}
    flying = illusions["salmon", "fly"]
    assert flying.peak == pytest.approx(0.47809, abs=1e-5)
    assert flying.time == pytest.approx(5.13, abs=0.01)
    assert all(FOUR.loc[pair] == 0 for pair in illusions)


def test_illusions_and_times_are_those_of_an_integrated_network():
    table = groups(np.random.default_rng(1), 9, 12)
    analysis = analyze(table, eps0=1e-4, illusions=5)
    u, s, vt = np.linalg.svd(table.T, full_matrices=False)

    def layers(weights):
        return weights[:81].reshape(9, 9), weights[81:].reshape(12, 9)

    def flow(_, weights):
        first, second = layers(weights)
        error = table.T - second @ first
        return np.append(second.T @ error, error @ first.T)

    time = np.linspace(0, 25, 10001)
    states = solve_ivp(flow, (0, 25), np.append(vt, u) / 100, t_eval=time, rtol=1e-9, atol=1e-12).y
    outputs = np.array([(second @ first).T for first, second in map(layers, states.T)])
    peaks = np.where(table == 0, outputs.max(axis=0), 0)
    expected = np.sort(peaks.max(axis=0))[::-1][:5]  # one for each feature
    np.testing.assert_allclose([one.size for one in analysis.illusions], expected, atol=1e-4)
    largest = analysis.illusions[0]
    trace = outputs[:, int(largest.item) - 1, int(largest.feature) - 1]
    assert largest.duration == pytest.approx(np.ptp(time[trace > trace.max() / 2]), abs=0.005)
    strength = np.einsum("tif,f,i->t", outputs, u[:, 1], vt[1])
    assert analysis.modes[1].t_half == pytest.approx(np.interp(s[1] / 2, strength, time), rel=1e-4)


def test_a_features_second_illusion_waits_for_every_other_features_first():
    table = groups(np.random.default_rng(1), 9, 12)
    every = analyze(table, illusions=1000).illusions
    features = {one.feature for one in every}
    assert len({one.feature for one in every[: len(features)]}) < len(features)
    listed = analyze(table, illusions=len(features) + 1).illusions
    assert {one.feature for one in listed} == features
    assert [one.size for one in listed] == sorted((one.size for one in listed), reverse=True)


def test_the_starts_own_offset_is_no_illusion():
    # Centred, every lacking feature is below 0, where predictions start. They only fall.
    assert analyze(np.kron(np.eye(2), np.ones((3, 4))), center="features").illusions == []


def test_a_bounded_search_finds_the_largest_illusion(monkeypatch):
    table = np.zeros((60, 60))
    table[40:50, 30:40], table[44, 33] = 1, 0
    table[:20, :20] = 0.1 * np.eye(20)
    monkeypatch.setattr(semdyn.analysis.learning, "MAX_PAIRS", 225)
    largest = analyze(table).illusions[0]
    assert (largest.item, largest.feature) == ("45", "34")


@pytest.mark.parametrize("center", ["none", "features", "items"])
def test_three_groups_give_two_modes_above_the_floor(center):
    analysis = analyze(groups(np.random.default_rng(0)), center=center, shuffles=39)
    assert (analysis.above_floor & ~analysis.is_mean).sum() == 2


@pytest.mark.slow
def test_noise_clears_the_floor_one_time_in_twenty():
    rng = np.random.default_rng(0)
    tables = rng.random((300, 12, 15)) < rng.uniform(0.1, 0.9, 15)
    cleared = sum(
        analyze(table, center="features", shuffles=19, seed=seed).above_floor[0]
        for seed, table in enumerate(tables)
    )
    assert 5 <= cleared <= 28  # 99.9% of a binomial with mean 15


def test_the_floor_follows_the_seed_and_the_scale():
    table = groups(np.random.default_rng(0), 12, 15)
    floor = analyze(table).floor.values
    np.testing.assert_array_equal(floor, analyze(table).floor.values)
    assert not np.allclose(floor, analyze(table, seed=1).floor.values)
    np.testing.assert_allclose(analyze(table, scale="per_item").floor.values, floor / 12)
    assert analyze(table, shuffles=0).modes[0].above_floor is None


def test_similarities_are_shuffled_by_pair(tmp_path):
    table = groups(np.random.default_rng(0), 24)
    np.save(tmp_path / "s.npy", table @ table.T)
    analysis = analyze(tmp_path / "s.npy", content="similarity", shuffles=19)
    np.testing.assert_allclose(analysis.singular_values, np.linalg.svd(table, compute_uv=False))
    assert (analysis.above_floor & ~analysis.is_mean).sum() == 2
    assert analysis.illusions is None and not analysis.modes[1].positive.features
    assert analysis.floor.null.startswith("the similarities are shuffled")


def test_a_large_table_gets_its_leading_modes(monkeypatch):
    monkeypatch.setattr(semdyn.data.modes, "FULL_SVD_WORK", 1e6)
    table = groups(np.random.default_rng(0), 420, 600)
    analysis, exact = analyze(table, shuffles=3), np.linalg.svd(table, compute_uv=False)
    np.testing.assert_allclose(analysis.singular_values[:3], exact[:3], rtol=1e-9)
    np.testing.assert_allclose(analysis.singular_values, exact[:32], rtol=0.01)
    assert (analysis.above_floor & ~analysis.is_mean).sum() == 2
    assert "only its first 32 modes" in describe(analysis, width=200)


def test_correlated_inputs_are_exact_only_where_they_leave_the_modes_uncoupled():
    aligned = analyze(FOUR, input_correlation=0.5)
    assert aligned.learning.exact
    np.testing.assert_allclose(aligned.learning.predictions(100), FOUR, atol=1e-12)
    inputs = np.eye(4) + np.triu(np.ones((4, 4)), 1)
    coupled = analyze(Table(FOUR.to_numpy(), inputs=inputs))
    assert (coupled.illusions, coupled.paths) == (None, None) and "no times" in coupled.notes[0]
    assert np.isnan([coupled.modes[0].t_half, *coupled.learning.strength(1.0)]).all()
    assert to_record(coupled)["hidden_paths"] is None and [*draw(coupled)] == ["spectrum", "modes"]


def test_times_with_correlated_inputs_are_near_a_networks_or_absent():
    def flow(_, weights, inputs, targets):
        first, second = weights[:16].reshape(4, 4), weights[16:].reshape(4, 6)
        pull = inputs.T @ (targets - inputs @ first @ second)
        return np.append(pull @ second.T, first.T @ pull)

    timed = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        targets, inputs = rng.normal(size=(12, 6)), np.linalg.qr(rng.normal(size=(12, 4)))[0]
        inputs += rng.uniform(0, 0.1) * rng.normal(size=(12, 4))
        found = analyze(Table(targets, inputs=inputs))
        timed.append(found.learning.timed)
        if not timed[-1]:
            continue
        v, _, u = np.linalg.svd(inputs.T @ targets, full_matrices=False)
        time, start = np.linspace(0, 2 * found.modes[-1].t_tot, 2000), 1e-3 * np.append(v, u)
        path = solve_ivp(
            flow, time[[0, -1]], start, "LSODA", time, args=(inputs, targets), rtol=1e-8, atol=1e-12
        ).y.T
        maps = path[:, :16].reshape(-1, 4, 4) @ path[:, 16:].reshape(-1, 4, 6)
        strength = np.einsum("im,tif,mf->tm", v, maps, u)
        halves = time[np.argmax(strength > strength[-1] / 2, axis=0)]
        np.testing.assert_allclose([mode.t_half for mode in found.modes], halves, rtol=0.05)
    assert 10 < sum(timed) < 35


def test_paths_keep_the_distances_that_fit_in_a_plane():
    paths = analyze(FOUR, modes=2).paths
    ends = paths.points[-1][[paths.items.index(name) for name in FOUR.index]]
    apart = 3**0.25  # √s₂ times the gap between v = ½ and v = −½
    np.testing.assert_allclose(pdist(ends), [0, apart, apart, apart, apart, 0], atol=2e-3)
    assert np.abs(paths.points[0]).max() < 1e-3 and paths.stress < 1e-3


def test_paths_show_the_splits_of_later_modes():
    assert pdist(analyze(FOUR).paths.points[-1]).min() > 0.7


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (np.zeros((3, 3)), {}, "all zeros"),
        (np.ones((3, 3)), {"center": "features"}, "all zeros"),
        ([[1, np.nan]], {}, "row 1, column 2"),
        ([1, 2], {}, "shape"),
        (FOUR.reset_index(), {}, "make the names its index"),
        (pd.concat([FOUR, FOUR]), {}, "'canary' occurs twice"),
        (FOUR * 1e-9, {}, "eps0: 1e-06 is no small start"),
        (FOUR * 1e200, {}, "larger units"),
        (FOUR, {"centre": "items"}, "Did you mean center"),
        (FOUR, {"layout": "long"}, "in memory"),
        (FOUR, {"modes": 0}, "modes: 0 is out of range"),
    ],
)
def test_bad_input_is_refused(table, keys, message):
    with pytest.raises(InputError, match=message):
        analyze(table, **keys)
