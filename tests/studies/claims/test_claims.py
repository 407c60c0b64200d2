import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from semdyn.analysis.hidden_paths import unfolded
from semdyn.estimates import Interval
from semdyn.estimates.bootstrap import share_interval
from semdyn.figures import style
from semdyn.store.block import Status
from semdyn.studies.claim import Criterion, Finding
from semdyn.studies.claims import CLAIMS

RULE = Criterion(statistic="x", expected=1, tolerance=0.1, reason="", control="")


def flipped(runs, axis):
    """The control's runs under the labels of the others, and the other way round."""
    return runs.isel({axis: slice(None, None, -1)}).assign_coords({axis: runs[axis].values})


def scrambled(runs, name):
    if name not in runs:
        return runs
    order = np.random.default_rng(5).permutation(runs.sizes["item"])
    return runs.assign({name: runs[name].copy(data=runs[name].values[..., order, :][..., order])})


def all_from_the_large_start(runs):
    large = runs.sel(init="gaussian", eps0=10, drop=True)
    names = ("new_feature_projection", "new_item_projection")
    return runs.assign({name: large[name].broadcast_like(runs[name]) for name in names})


def unlearned(runs):
    return flipped(runs, "eps0").assign(behavioural_similarity_spread=runs.final_loss.max() + 1)


SPOIL = {
    "C1": lambda runs: flipped(runs, "depth"),
    "C2": lambda runs: flipped(runs, "depth"),
    "C3": lambda runs: scrambled(flipped(runs, "depth"), "behavioural_similarity"),
    "C4": lambda runs: flipped(runs, "depth"),
    "C5": lambda runs: runs.assign(table=runs.table.roll(seed=1)),
    "C6": lambda runs: flipped(runs, "coherence").assign_coords(p=runs["p"]),
    "C7": lambda runs: flipped(runs, "similarity_1"),
    "C8": lambda runs: scrambled(runs, "hidden_similarity"),
    "C9": all_from_the_large_start,
    "C10": unlearned,
    "C11": lambda runs: flipped(runs, "eps0"),
    "C12": lambda runs: flipped(runs, "model") if "model" in runs.dims else runs,
}
each_claim = pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)


def test_the_claims_are_numbered_in_order():
    assert list(CLAIMS) == [f"C{number}" for number in range(1, 13)]


@each_claim
@pytest.mark.slow
def test_trained_networks_pass_without_any_theory_variable(claim, small):
    sweeps = {
        name: runs.drop_vars([v for v in runs.data_vars if v.endswith("_theory")])
        for name, runs in small(claim).items()
    }
    finding = Finding.of(claim, sweeps)
    own = [check for check in finding.checks if not check.criterion.beyond]
    # So few seeds leave an interval undecided. Every other check must pass.
    exact = [check for check in own if check.measured.low == check.measured.high]
    assert [check for check in own if check.verdict == "fails"] == []
    assert [check for check in exact if not check.met] == []
    undecided = claim.id in ("C3", "C7", "C11", "C12")
    assert finding.verdict == ("not testable" if undecided else "holds")


@each_claim
@pytest.mark.slow
def test_every_check_fails_on_the_wrong_runs(claim, small):
    sweeps = {name: SPOIL[claim.id](runs) for name, runs in small(claim).items()}
    finding = Finding.of(claim, sweeps)
    assert finding.checks
    assert [check for check in finding.checks if check.met] == []
    assert finding.verdict == ("not testable" if claim.id == "C11" else "fails")
    json.dumps(finding.to_json(), allow_nan=False)


@each_claim
@pytest.mark.slow
def test_it_draws_trained_networks(claim, small):
    with style():
        plots = list(claim.draw(*small(claim).values()))
    assert plots
    for plot in plots:
        assert plot.name.startswith(f"c{int(claim.id[1:]):02}_")
        assert any(axes.has_data() for axes in plot.figure.axes)


def c12(small, relu=lambda times: times):
    """C12 on one orderly seed repeated 80 times, with tanh's times, changed, in place of relu's."""
    sweeps = small(CLAIMS["C12"])
    runs = sweeps["levels"].isel(seed=[0] * 80).sel(activation=["sigmoid", "tanh", "tanh"])
    runs = runs.assign_coords(seed=range(80), activation=["sigmoid", "tanh", "relu"])
    times = runs["level_t_half"]
    runs["level_t_half"] = times.where(times["activation"] != "relu", relu(times))
    return Finding.of(CLAIMS["C12"], sweeps | {"levels": runs}).to_json()


@pytest.mark.parametrize(("swapped", "verdict"), [(0, "holds"), (5, "undecided"), (20, "fails")])
@pytest.mark.slow
def test_relu_units_get_a_verdict_of_their_own(small, swapped, verdict):
    def swap(times):
        last_first = times.where(times["level"] != 3, times.sel(level=1, drop=True) / 2)
        return times.where((times["seed"] >= swapped) | (times["model"] != "tree"), last_first)

    entry = c12(small, swap)
    assert (entry["verdict"], entry["statistic"].partition(":")[0]) == ("holds", "sigmoid")
    assert entry["beyond_the_paper"]["tanh units"] == "holds"
    assert entry["beyond_the_paper"]["relu units"] == verdict
    assert ("fails for relu units" in entry["note"]) == (verdict == "fails")


@pytest.mark.slow
def test_a_claim_fails_if_its_control_does_the_same(small):
    claim = CLAIMS["C4"]
    runs = small(claim)["four_items"]
    deep_twice = runs.sel(depth=[2, 2]).assign_coords(depth=[1, 2])
    entry = Finding.of(claim, {"four_items": deep_twice}).to_json()
    assert entry["measured"] == pytest.approx(0.478, abs=0.02)
    assert (entry["verdict"], entry["control"]["differs"]) == ("fails", False)


@pytest.mark.parametrize("flag", [Status.MISSING, Status.FAILED, Status.DIVERGED])
def test_one_run_without_a_result_withholds_the_verdict(flag, small):
    claim = CLAIMS["C5"]
    runs = small(claim)["typicality"].copy(deep=True)
    runs["status"][1] = flag
    entry = Finding.of(claim, {"typicality": runs}).to_json()
    assert (entry["verdict"], entry["measured"], entry["complete"]) == ("not testable", None, False)
    assert f"1 {flag.name.lower()}" in entry["note"]


def test_a_check_takes_the_worst_case_and_the_nearest_control():
    check = RULE.judge([1.01, 0.95], [[3, 0.8], [0, 2]])
    assert (check.measured.value, check.control.value, check.passed) == (0.95, 0.8, True)


@pytest.mark.parametrize(
    ("measured", "control", "verdict"),
    [
        ([(0.95, 1.05)], [(2, 3)], "holds"),
        ([(0.95, 1.15)], [(2, 3)], "undecided"),
        ([(0.95, 1.05)], [(1.05, 3)], "undecided"),
        ([(0.5, 1.05), (1.11, 1.12)], [(2, 3)], "fails"),
        ([(0.95, 1.15)], [(0.5, 3), (1.01, 1.02)], "fails"),
    ],
)
def test_an_interval_counts_only_as_a_whole(measured, control, verdict):
    cases = ([Interval(np.mean(ends), *ends) for ends in side] for side in (measured, control))
    finding = Finding(CLAIMS["C1"], [RULE.judge(*cases)], "")
    assert finding.headline.verdict == verdict
    assert finding.verdict == verdict.replace("undecided", "not testable")
    assert ("--full" in finding.note) == (verdict == "undecided")


@pytest.mark.parametrize("kept", [0, 1, 28, 32])
def test_a_shares_interval_is_clopper_and_pearsons(kept):
    found = share_interval(np.arange(32.0) < kept)
    assert (found.low, found.high) == pytest.approx(binomtest(kept, 32).proportion_ci())


@pytest.mark.parametrize("lacking", [[], [np.nan], [1, np.nan], [5, np.inf]])
def test_a_value_that_does_not_exist_never_passes(lacking):
    assert not RULE.judge(lacking, 5).passed
    assert not RULE.judge(1, lacking).passed


def test_a_failed_claim_leads_with_the_check_that_failed():
    checks = [RULE.judge(1, 5), replace(RULE, statistic="y").judge(2, 5)]
    entry = Finding(CLAIMS["C1"], checks, "").to_json()
    assert (entry["verdict"], entry["statistic"], entry["measured"]) == ("fails", "y", 2)


def test_scaling_recovers_paths_that_lie_in_a_plane():
    corners = np.array([[2, 1], [-2, 1], [-2, -1], [2, -1]])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 2)))[0]
    activity = np.linspace(0, 1, 20)[:, None, None] * (rotation @ corners.T)
    ends = unfolded(activity, np.sign(corners))[-1]
    np.testing.assert_allclose(ends - ends.mean(axis=0), corners, atol=1e-4)
