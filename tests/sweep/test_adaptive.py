import json

import numpy as np
import pytest
import xarray as xr
from driving import ask, begin, call, fill, kill_all, planned, results, until, write
from scipy import stats

import semdyn
from semdyn.figures import draw
from semdyn.figures.adaptive import refinement
from semdyn.figures.results import Results
from semdyn.figures.style import style
from semdyn.planning.allocation import Curve, Proposal, propose
from semdyn.store.block import Status
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.expansion import load

FOUR = "data: {model: four_items}\n"
DRAWS = FOUR + "network: {eps0: {loguniform: [1e-9, 1e-3]}, imbalance: {uniform: [-1, 1]}}\n"


def drawn(tmp_path, text):
    [dimension] = load(write(tmp_path, text)).dimensions
    return {name: np.array(values) for name, values in dimension.items()}


@pytest.mark.parametrize("sequence", ["random", "sobol"])
def test_draws_follow_their_distribution_and_more_keep_the_earlier_ones(tmp_path, sequence):
    few, many = (
        drawn(tmp_path, DRAWS + f"sample: {{count: {n}, sequence: {sequence}}}") for n in (5, 256)
    )
    assert list(many) == ["sample", "eps0", "imbalance"]
    for name in many:
        assert few[name].tolist() == many[name][:5].tolist()
    assert stats.kstest(many["eps0"], stats.loguniform(1e-9, 1e-3).cdf).pvalue > 0.01
    assert stats.kstest(many["imbalance"], stats.uniform(-1, 2).cdf).pvalue > 0.01
    cells = np.histogram2d(np.log10(many["eps0"]), many["imbalance"], 16, [(-9, -3), (-1, 1)])[0]
    assert (cells == 1).all() == (sequence == "sobol")


def test_draws_never_change_and_whole_keys_reach_both_ends(tmp_path):
    assert drawn(tmp_path, DRAWS + "sample: 1")["eps0"].tolist() == [1.02007413264e-06]
    assert drawn(tmp_path, DRAWS + "sample: {count: 1, sequence: sobol}")["eps0"].tolist() == [
        1.02007413791e-06
    ]
    hidden = drawn(tmp_path, FOUR + "network: {hidden: {uniform: [2, 5]}}\nsample: 60")["hidden"]
    assert set(hidden) == {2, 3, 4, 5}


def test_more_samples_train_only_the_new_ones(tmp_path):
    path = write(tmp_path, DRAWS + "record: {snapshots: 2}\nsample: 2\n")
    assert [fill(path, tmp_path / "r"), fill(path, tmp_path / "r", ["sample=3"])] == [2, 1]
    stored = results(tmp_path / "r")
    assert (stored.t_half.dims, stored.eps0.dims) == (("sample", "seed", "mode"), ("sample",))


# The singular value is a known curve: flat, then rising from a kink at 0.3, and noisy only there.
CODE = """
import numpy as np
def kinked(rng, x, size=1):
    return [[1 + size * max(x - 0.3, 0) + 0.04 * np.exp(-((x - 0.3) / 0.15) ** 2) * rng.normal()]]
"""
KINKED = """
data: {model: kink.py:kinked, x: {linspace: [0, 1, 5]}}
train: {t_max: 0.01}
record: {snapshots: 2}
refine: {measure: singular_value, axis: x, precision: 0.015, max_runs: 1000}
"""


@pytest.fixture
def kinked(tmp_path):
    write(tmp_path, CODE, "kink.py")
    return write(tmp_path, KINKED)


def test_values_go_to_the_bend_and_seeds_to_the_noise_until_the_precision_is_met(kinked):
    result = semdyn.simulate(kinked, refine={"precision": 0.008}).sel(mode=1)
    seeds = (result.status == 0).sum("seed")
    assert result.refine_outcome == "precision"
    assert set(np.unique(result.status)) == {0, 4}
    added = np.setdiff1d(result.x, np.linspace(0, 1, 5))
    assert len(added)
    assert added.max() < 0.75
    assert seeds.sel(x=0.25) > 3 * seeds.sel(x=1)
    x = np.linspace(0, 1, 101)
    lines = np.interp(x, result.x, np.maximum(result.x - 0.3, 0))
    assert np.abs(lines - np.maximum(x - 0.3, 0)).max() < 0.008


@pytest.mark.slow
def test_a_precision_that_is_said_to_be_met_mostly_is():
    x, rng, gaps = np.linspace(0, 1, 65), np.random.default_rng(0), []
    truth = np.tanh((x - 0.4) / 0.15)
    for _ in range(100):
        runs = truth[:, None] + np.outer(0.3 * (1 - truth**2), rng.normal(size=2000))
        proposal = Proposal([4 * (np.arange(65) % 16 == 0)], np.inf, None)
        while not proposal.outcome:
            [seeds] = proposal.seeds
            values = np.where(
                np.arange(seeds.max()) < seeds[:, None], runs[:, : seeds.max()], np.nan
            )
            proposal = propose([Curve(x, x >= 0, seeds, values)], 0.05, lambda _: True)
        assert proposal.outcome == "precision"
        used = seeds > 0
        gaps.append(np.abs(np.nanmean(values[used], axis=1) - truth[used]).max())
    assert np.mean(np.array(gaps) < 0.05) >= 0.85


def test_a_share_of_runs_is_not_known_exactly_because_a_few_agree():
    x = np.arange(3.0)
    proposal = propose([Curve(x, x >= 0, np.full(3, 12), np.ones((3, 12)))], 0.05, lambda _: True)
    assert proposal.error == pytest.approx(1 - stats.binomtest(12, 12).proportion_ci().low)
    assert proposal.outcome is None


def test_a_mean_over_only_the_seeds_that_crossed_is_no_part_of_a_refined_curve():
    x, values = np.arange(4.0), np.full((4, 12), 2.0)
    values[3] = [*range(6), *[np.nan] * 6]
    assert propose([Curve(x, x >= 0, np.full(4, 12), values)], 0.05, lambda _: True).error == 0
    values[:, 0] = np.nan
    proposal = propose([Curve(x, x >= 0, np.full(4, 12), values)], 0.05, lambda _: True)
    assert proposal.outcome == "no values"


@pytest.mark.parametrize("budget", [20, 33, 60])
def test_the_budget_is_kept_over_all_curves(kinked, budget):
    data = {"size": [1, 2]} if budget > 40 else {}
    result = semdyn.simulate(kinked, data=data, refine={"max_runs": budget, "precision": 1e-3})
    assert result.refine_outcome == "budget"
    assert 0.7 * budget < (result.status == 0).sum() <= budget
    assert result.refine_error > 1e-3


@pytest.mark.slow
def test_an_axis_that_cannot_be_halved_says_so():
    result = semdyn.simulate(
        data={"model": "four_items"},
        network={"hidden": [1, 3, 9], "init": "decoupled"},
        record={"snapshots": 2},
        refine={"measure": "final_loss", "axis": "hidden", "precision": 1e-3, "max_runs": 500},
    )
    assert result.refine_outcome == "resolution"
    assert {1, 2, 3, 4} < set(result.hidden.values)


@pytest.mark.pipeline
@pytest.mark.usefixtures("one_figure")
def test_a_killed_refinement_resumes_to_the_same_result_and_a_larger_one_reuses_it(
    kinked, tmp_path
):
    root, expected = tmp_path / "results/sweep", semdyn.simulate(kinked)
    process = begin(tmp_path, "run", kinked)
    until(lambda: list(root.glob("shards/*.json")))
    kill_all(process)
    assert call(tmp_path, "status", root, expect=1)
    (tmp_path / "kink.py").rename(tmp_path / "away.py")

    assert "the precision is met" in call(tmp_path, "resume", root).stdout
    summary = xr.load_dataset(root / "summary.nc")
    xr.testing.assert_equal(summary.singular_value, expected.singular_value)
    assert summary.refine_rounds == expected.refine_rounds > 2
    runs = ask(tmp_path, "status", root)["runs"]
    assert runs == (expected.status == 0).sum()

    (tmp_path / "away.py").rename(tmp_path / "kink.py")
    assert planned(kinked, root)[1].todo == 0
    assert planned(kinked, root, ["refine.max_runs=5000"])[1].todo == 0
    assert planned(kinked, root, ["refine.precision=0.005"])[1].done > 0.9 * runs


def test_a_phase_is_refined_as_it_would_be_alone(kinked, tmp_path):
    alone = semdyn.simulate(kinked)
    phases = {"before": {}, "moved": {"x": {"linspace": [0, 1, 5]}}, "after": {"x": 0}}
    settings = ["x=0.9", f"phases={json.dumps(phases)}", "refine.axis=phases.moved.x"]
    settings += ["refine.phase=moved"]
    root, runs = tmp_path / "r", int((alone.status == 0).sum())
    while fill(kinked, root, settings):
        plan = planned(kinked, root, settings)[1]
        counts = [plan.ledger.count(status) for status in (Status.DONE, Status.MISSING)]
        assert [plan.done, plan.todo] == counts
        # The first phase is trained only for seeds that no earlier round had.
        new_seeds = len(plan.ledger.sweep.seeds) - semdyn.open_summary(root).sizes["seed"]
        assert plan.trainings == plan.todo * (len(phases) - 1) + new_seeds
    assert plan.done == runs
    found = semdyn.open_summary(root)
    assert found.refine_outcome == "precision"
    assert found.moved_x.values.tolist() == alone.x.values.tolist()
    np.testing.assert_array_equal(found.singular_value.sel(phase="moved"), alone.singular_value)
    with style():
        [curve] = artists(refinement(Results(found, found)), "refinement", "measured")
    assert np.ptp(curve.get_ydata()) == pytest.approx(0.7, abs=0.01)
    assert RefineKeys().phase_index(phases) == 2


REFINE = FOUR + "network: {eps0: [1e-2, 1e-4, 1e-6]}\nrefine: "


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DRAWS, "network.eps0: say how many"),
        (FOUR + "sample: 4", "no key is drawn"),
        (FOUR + "network: {eps0: {uniform: [2, 1]}}\nsample: 4", "lower first"),
        (FOUR + "network: {imbalance: {loguniform: [0, 1]}}\nsample: 4", "above 0"),
        (DRAWS + "sample: {cuont: 3}", "Did you mean count"),
        (REFINE + "{measure: t_half, axis: eps0, precision: 0.1}", "refine.max_runs: is missing"),
        (
            REFINE + "{measure: t_haf, axis: eps0, precision: 1, max_runs: 99}",
            "Did you mean t_half",
        ),
        (REFINE + "{measure: loss, axis: eps0, precision: 1, max_runs: 99}", "no number per run"),
        (REFINE + "{measure: t_half, axis: eps, precision: 1, max_runs: 99}", "Did you mean eps0"),
        (REFINE + "{measure: t_half, axis: eps0, precision: 1, max_runs: 5}", "alone has 12 runs"),
        (REFINE + "{measure: t_half, axis: eps0, precision: 1, max_runs: 99, mode: 9}", "≤ 4"),
        (REFINE + "{measure: t_half, axis: eps0, phase: b}", "refine.phase: there is no phase b"),
        (REFINE + "{measure: t_half, axis: eps0, precision: -1, max_runs: 99}", "> 0"),
    ],
)
def test_mistakes_are_refused(tmp_path, text, words):
    with pytest.raises(semdyn.InputError, match=words):
        load(write(tmp_path, text))


def artists(plots, name, gid):
    [plot] = [plot for plot in plots if plot.name == name]
    return plot.figure.findobj(lambda artist: artist.get_gid() == gid)


@pytest.mark.slow
def test_figures_show_samples_against_their_keys_and_where_the_seeds_went(tmp_path, kinked):
    result = semdyn.simulate(write(tmp_path, DRAWS + "sample: 6\nseeds: 2", "drawn.yaml"))
    plots = list(draw(result))
    dots = artists(plots, "sampled_t_half", "measured")[0].get_offsets()
    np.testing.assert_allclose(dots.T, [result.eps0, result.t_half.sel(mode=1).mean("seed")])
    assert not [plot for plot in plots if "by_sample" in plot.name]

    result = semdyn.simulate(kinked)
    [bars] = artists(draw(result), "refinement", "seeds")
    assert [top for _, (_, top) in bars.get_segments()] == (result.status == 0).sum(
        "seed"
    ).values.tolist()
