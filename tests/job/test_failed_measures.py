"""A measure that raises costs only its own variables, and only for those runs."""

import numpy as np
import pytest
import xarray as xr
from driving import fill, fill_in_rounds, opened, planned, results, write

import semdyn
from semdyn.cli.status import describe
from semdyn.controller.status import SweepStatus
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.measures import AUTOMATIC, EXTRAS
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import make_plan
from semdyn.planning.reasons import reasons
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.pruning import Unused, free
from semdyn.summary.seed_means import reduced

CODE = """
import os
def size(predictions, loss, seed):
    if str(seed) in os.environ.get("FAILING", ""):
        raise KeyError("no such seed")
    return {"all": predictions.sum(), "course": ("snapshot", loss)}
"""
SWEEP = """
data: {model: four_items}
record: {snapshots: 4, keep: final, extra: [mine.py:size, other.py:last, weight_norm]}
seeds: 4
"""
OWN = ["size_all", "size_course"]


@pytest.fixture
def sweep(tmp_path):
    write(tmp_path, CODE, "mine.py")
    write(tmp_path, "def last(loss): return loss[-1]", "other.py")
    return write(tmp_path, SWEEP)


@pytest.fixture
def sound(sweep, tmp_path):
    fill(sweep, tmp_path / "sound")
    return results(tmp_path / "sound")


@pytest.fixture
def out(sweep, sound, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILING", "13")
    fill(sweep, tmp_path / "out")
    return tmp_path / "out"


def test_all_other_results_stay(out, sound):
    found = results(out)
    xr.testing.assert_equal(found.drop_vars(OWN), sound.drop_vars(OWN))
    xr.testing.assert_equal(found[OWN], sound[OWN].where(sound.seed % 2 == 0))


def test_status_and_the_datasets_name_the_measure_and_its_error(out, sweep):
    state = SweepStatus.read(Store(out))
    facts, error = state.to_json(), "KeyError: 'no such seed' (mine.py, line 5)"
    assert (facts["done"], facts["failed"], facts["failures"]) == (4, 0, [])
    [failure] = facts["failed_measures"]
    assert (failure["measure"], failure["runs"], failure["error"]) == ("mine.py:size", 2, error)
    assert failure["log"].startswith(str(out / "logs"))
    assert not state.ledger.complete
    line = f"mine.py:size failed for 2 runs: {error}"
    assert line in describe(state)
    assert line in semdyn.open_summary(out).attrs["remarks"]
    assert line in reasons(state.ledger)[0]


def test_fixing_it_trains_nothing(out, sweep, sound):
    write(sweep.parent, CODE.replace("str(seed) in", "False and"), "mine.py")
    assert fill_in_rounds(sweep, out) == (0, [1])
    xr.testing.assert_equal(results(out), sound)
    assert planned(sweep, out)[1].ledger.complete


@pytest.mark.parametrize(("keep", "trained"), [("final", 0), ("none", 1)])
def test_each_start_tries_it_once_more(sweep, sound, tmp_path, monkeypatch, keep, trained):
    store, settings = Store(tmp_path / "again"), [f"keep={keep}"]
    sweep.write_text(SWEEP.replace(", weight_norm", ""))
    for failing, runs in ("13", 4), ("13", 2), ("3", 2):
        monkeypatch.setenv("FAILING", failing)
        store.tidy()
        assert planned(sweep, store.root, settings)[1].todo == runs
        assert fill(sweep, store.root, settings) == runs
        ledger = Ledger.read(store, store.sweep())
        assert [each.runs for each in ledger.failed_measures] == [len(failing)]
        assert not make_plan(store, ledger, JobOptions(), retry=False).jobs
    monkeypatch.delenv("FAILING")
    assert fill_in_rounds(sweep, store.root, settings) == (trained, [1])
    found = results(store.root)
    xr.testing.assert_equal(found.drop_vars("keep"), sound[list(found)].drop_vars("keep"))
    assert "remarks" not in semdyn.open_summary(store.root).attrs


def test_no_mean_of_the_survivors_passes_for_plain(out, sound):
    for dataset, name in zip((semdyn.open_summary, semdyn.open_trajectories), OWN, strict=True):
        means = reduced(dataset(out))
        assert means[name].isnull().all()
        np.testing.assert_allclose(means[f"{name}_partial"], sound[name][::2].mean("seed"))
        assert [n for n in means if n in ("loss_partial", "last_partial")] == []


def test_a_failed_run_makes_every_mean_incomplete(tmp_path):
    write(tmp_path, "def f(seed, size=1): return [[size / (seed != 1), 0], [0, 0.5]]", "mine.py")
    sweep = write(tmp_path, "data: {model: mine.py:f, size: [1, 2]}\nseeds: 3")
    out = tmp_path / "out"
    fill(sweep, out)
    for dataset, name in (semdyn.open_summary, "t_half"), (semdyn.open_trajectories, "loss"):
        means = reduced(dataset(out))
        assert means[name].isnull().all()
        assert means[f"{name}_partial"].notnull().all()
    table = semdyn.plot(out, show="final_loss", x="size").table
    assert table["mean"].isna().all()
    assert table["partial"].notna().all()


BUILT_IN = """
data: {model: planted, n_items: 9, n_features: 9, category_items: 3, category_features: 3, p: 0.9}
record: {snapshots: 4, keep: snapshots, extra: [similarity_structure, illusions]}
phases: {first: {}, second: {t_max: 1}}
seeds: 2
"""


@pytest.mark.parametrize("name", ["overlap", "similarity_structure", "illusions"])
def test_a_built_in_measure_fails_alone_and_is_taken_again_from_the_weights(
    tmp_path, monkeypatch, name
):
    kind = ({m.name: type(m) for m in AUTOMATIC} | EXTRAS)[name]
    sweep, out = write(tmp_path, BUILT_IN), tmp_path / "out"
    fill(sweep, tmp_path / "sound")
    sound = results(tmp_path / "sound")
    with monkeypatch.context() as patch:
        patch.setattr(kind, "measure", lambda *_: 1 / 0)
        fill(sweep, out)
    found, own = results(out), {*kind.variables, *kind.occasional}
    assert all(found[variable].isnull().all() for variable in own & {*found})
    for variable in {*sound} - own:
        np.testing.assert_array_equal(found[variable], sound[variable])
    [failure] = planned(sweep, out)[1].ledger.failed_measures
    assert (failure.measure, failure.runs) == (name, 2)
    assert fill_in_rounds(sweep, out)[0] == 0
    xr.testing.assert_equal(results(out), sound)


def test_a_checkpoint_keeps_the_error(sweep, out, tmp_path, monkeypatch):
    monkeypatch.setattr(work, "MEASURING_SECONDS", 0)
    round_, [job] = opened(sweep, tmp_path / "stopped", checkpoint_seconds=1e-9)
    step = work.ShardWork.step

    def dying(self):
        if self.unmeasured == 1:
            raise KeyboardInterrupt
        step(self)

    with monkeypatch.context() as patch:
        patch.setattr(work.ShardWork, "step", dying)
        patch.setattr("semdyn.job.runner.CHECKPOINT_SHARE", np.inf)
        with pytest.raises(KeyboardInterrupt):
            run_shard(round_, job.name)
    monkeypatch.setenv("FAILING", "3")  # so seed 1 can have its error only from the checkpoint
    run_shard(round_, job.name)
    xr.testing.assert_equal(results(round_.store.root), results(out))


def test_refinement_waits_only_for_the_measure_that_it_follows(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILING", "1")
    text = SWEEP + "network: {eps0: [1e-2, 1e-4, 1e-6]}\n"
    text += "refine: {axis: eps0, measure: %s, precision: 0.01, max_runs: 99}"
    for measure, goes_on in ("size_all", False), ("last", True):
        sweep.write_text(text % measure)
        fill(sweep, tmp_path / measure)
        state = planned(sweep, tmp_path / measure)[1].ledger.sweep.refinement
        assert (state["round"] > 1 or bool(state["outcome"])) == goes_on


def test_prune_keeps_the_weights_and_the_error(out, sweep, sound, monkeypatch):
    monkeypatch.setenv("FAILING", "3")
    fill(sweep, out)
    before = results(out)
    free(Unused.find(Ledger.read(Store(out), Store(out).sweep())))
    xr.testing.assert_equal(results(out), before)
    assert [each.runs for each in planned(sweep, out)[1].ledger.failed_measures] == [1]
    write(sweep.parent, CODE.replace("str(seed) in", "False and"), "mine.py")
    assert fill_in_rounds(sweep, out) == (0, [1])
    xr.testing.assert_equal(results(out), sound)
