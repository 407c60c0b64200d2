"""Nothing is trained twice: not a shared phase, and not a run whose measures change."""

import shutil

import numpy as np
import pytest
import xarray as xr
from driving import CHECKOUT, fill_in_rounds, flip_a_byte, opened, planned, results, write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.planning.reasons import reasons
from semdyn.store.block import merge
from semdyn.store.checkpoint import Checkpoint

GD = """
data: {model: four_items}
network: {hidden: 8, eps0: 1e-3}
train: {algorithm: gd, learning_rate: 0.05, epochs: 150}
record: {snapshots: 4}
seeds: 2
"""
LESIONS = GD + "phases: {first: {}, damage: {lesion_weights: {linspace: [0.02, 1, 50]}, epochs: 0}}"
RELEARNING = (
    GD + "phases: {first: {}, more: {epochs: 9}, relearn: {lesion_units: [0.25, 0.5, 0.75]}}"
)
MEASURES = """
def last(loss):
    return loss[-1]
def total(predictions):
    return predictions.sum()
def size(w1):
    return (w1**2).sum()
"""


@pytest.fixture
def finish(tmp_path):
    """`fill_in_rounds` for the text of a sweep."""
    write(tmp_path, MEASURES, "mine.py")

    def run(text, *settings, root="out", **options):
        return fill_in_rounds(write(tmp_path, text), tmp_path / root, settings, **options)

    return run


def why(tmp_path, text, *settings):
    return reasons(planned(write(tmp_path, text), tmp_path / "out", settings)[1].ledger)


def assert_same(folder, other):
    ours, theirs = results(folder), results(other)
    assert (ours.status == 0).all()
    xr.testing.assert_equal(ours, theirs)


def test_fifty_lesions_of_one_network_cost_one_training(finish, tmp_path):
    plan = planned(write(tmp_path, LESIONS), tmp_path / "out", ["seeds=1"])[1]
    assert (plan.ledger.sweep.n_runs, plan.todo, plan.trainings) == (50, 50, 1)
    assert finish(LESIONS, "seeds=1") == (1, [1])
    loss = results(tmp_path / "out").final_loss.isel(seed=0)
    assert loss.dims == ("damage_lesion_weights", "phase")
    assert np.ptp(loss.sel(phase="first").values) == 0
    assert loss.sel(phase="damage")[-1] == pytest.approx(6)  # ½‖O‖²: nothing is left


def test_shared_phases_are_trained_once_across_jobs_and_give_the_same_bits(finish, tmp_path):
    assert finish(RELEARNING, root="whole") == (2 * 5, [1])
    assert finish(RELEARNING, runs_per_job=1) == (2 * 5, [2, 6])
    assert_same(tmp_path / "out", tmp_path / "whole")
    assert_allclose(results(tmp_path / "out").phase_start, [0, 7.5, 7.95])


def test_with_nothing_kept_a_family_stays_in_one_job(finish, tmp_path):
    assert finish(RELEARNING, "keep=none", runs_per_job=1) == (2 * 5, [2])


def test_branches_wait_for_a_first_phase_that_was_cut_before(finish, tmp_path):
    opened(write(tmp_path, RELEARNING), tmp_path / "out", runs_per_job=1)
    assert finish(RELEARNING, runs_per_job=1) == (2 * 5, [2, 6])


@pytest.mark.parametrize("first", [GD + "phases: {first: {}}", GD.replace("4}", "4, keep: final}")])
def test_a_finished_sweep_goes_on_by_a_further_phase(first, finish, tmp_path):
    longer = GD + "phases: {first: {}, more: {frequency: {rose: 3}, momentum: 0.5}}"
    finish(first)
    assert why(tmp_path, longer) == ["2 phases of runs go on from a phase that is stored"]
    assert finish(longer)[0] == 2
    finish(longer, root="fresh")
    assert_same(tmp_path / "out", tmp_path / "fresh")


def test_a_phase_that_was_stored_without_weights_is_trained_only_once_more(finish, tmp_path):
    finish(GD, runs_per_job=1)  # the very shards that are cut again
    before = results(tmp_path / "out").loss
    assert "`keep: final` would have saved" in " ".join(why(tmp_path, RELEARNING))
    assert finish(RELEARNING, runs_per_job=1) == (2 * 5, [2, 6])
    assert finish(RELEARNING, "relearn_lesion_units=[0.1]")[0] == 2
    assert_array_equal(results(tmp_path / "out").loss.sel(phase="first")[0], before)


def test_more_seeds_and_more_lesions_train_only_what_is_new(finish):
    finish(RELEARNING)
    assert finish(RELEARNING, "seeds=3", "phases.relearn.lesion_units=[0.5, 0.6]")[0] == 4 + 2


@pytest.mark.parametrize(
    ("keep", "measure", "needed"),
    [
        ("none", "mine.py:last", None),
        ("none", "typicality", "final"),
        ("final", "typicality", None),
        ("final", "mine.py:total", None),
        ("final", "mine.py:size", "snapshots"),
        ("snapshots", "mine.py:size", None),
        ("snapshots", "weights", None),
    ],
)
def test_a_new_measure_trains_nothing_if_the_kept_weights_suffice(
    keep, measure, needed, finish, tmp_path
):
    # The measure that is there already would need every snapshot, and is copied.
    finish(GD, f"keep={keep}", "extra=[weight_norm]")
    more = f"extra=[weight_norm, {measure}]"
    (reason,) = why(tmp_path, GD, more)
    assert f"`keep: {needed}` would have saved" in reason if needed else "only measured" in reason
    assert finish(GD, more)[0] == (2 if needed else 0)
    finish(GD, more, root="fresh")
    assert_same(tmp_path / "out", tmp_path / "fresh")


def test_an_edited_or_a_dropped_measure_leaves_none_of_its_old_results(finish, tmp_path):
    finish(GD, "keep=final", "extra=[mine.py:total, typicality]")
    before = results(tmp_path / "out").total
    write(tmp_path, MEASURES.replace("predictions.sum", "2 * predictions.sum"), "mine.py")
    assert finish(GD, "extra=[mine.py:total]")[0] == 0
    assert_array_equal(results(tmp_path / "out").total, 2 * before)
    assert "typicality" not in results(tmp_path / "out")
    assert finish(GD)[0] == 0


def test_values_of_a_measure_s_option_share_their_training(finish):
    assert finish(GD, "extra=[{representations: {dimensions: [1, 2, 3]}}]")[0] == 2


def test_auto_keeps_the_weights_of_long_runs_only(finish):
    finish(GD, "epochs=[10, 200000]")
    assert finish(GD, "epochs=[10, 200000]", "extra=[typicality]")[0] == 2


def test_kept_weights_that_are_damaged_are_trained_again(finish, tmp_path):
    finish(GD + "phases: {first: {}}")
    round_, (job,) = opened(write(tmp_path, RELEARNING), tmp_path / "out")
    (shard,) = round_.store.shards.glob("*.nc")
    sound = shard.read_bytes()
    flip_a_byte(shard)
    assert run_shard(round_, job.name)
    shard.write_bytes(sound)
    finish(RELEARNING, root="fresh")
    assert_same(tmp_path / "out", tmp_path / "fresh")


def test_a_phase_that_fails_takes_only_its_own_followers_with_it(tmp_path):
    code = "import numpy as np\ndef table(seed, bad=False):\n    assert not (bad and seed)\n"
    write(tmp_path, code + "    return np.eye(3)\n", "model.py")
    phases = "phases: {a: {}, b: {bad: [false, true]}, c: {}}"
    result = semdyn.simulate(write(tmp_path, GD.replace("four_items", "model.py:table") + phases))
    assert result.status.values.tolist() == [[[0, 0]] * 3, [[0, 0], [0, 3], [0, 3]]]


def test_a_folder_of_format_1_is_measured_again_and_extended(finish, tmp_path):
    shutil.copytree(CHECKOUT / "tests/pipeline/format1", tmp_path, dirs_exist_ok=True)
    write(tmp_path, MEASURES, "more.py")
    text, root = (tmp_path / "tiny.yaml").read_text(), "results/tiny"
    before = results(tmp_path / root)
    assert finish(text, root=root)[0] == (before.status != 0).sum()
    assert finish(text, "extra=[more.py:last]", root=root)[0] == 0
    assert finish(text, "phases={a: {}, b: {t_max: 1}}", root=root)[0] > 0
    after, done = results(tmp_path / root).sel(phase="a"), before.status == 0
    assert_array_equal(after.loss.where(done), before.loss.where(done))


@pytest.mark.parametrize("compiled", ["1", "0"])
@pytest.mark.slow
def test_a_checkpoint_after_every_step_of_every_phase_changes_no_bit(
    compiled, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEMDYN_COMPILED", compiled)
    monkeypatch.setattr("semdyn.engine.compiler.trainer.BUDGET", 3e5)
    monkeypatch.setattr("semdyn.planning.cost.COMPILED_BATCH_RUNS", 4)
    phases = """phases:
      first: {algorithm: sgd, optimizer: adam, epochs: 70}
      noise: {algorithm: sgd, optimizer: adam, epochs: 70, weight_noise: [0.1, 0.2]}
      cut: {lesion_units: 0.5, epochs: 0}
      rest: {algorithm: flow, t_max: 3, holdout: 0.2}
    """
    round_, (job,) = opened(write(tmp_path, GD + phases), tmp_path / "out", ["seeds=3"])
    straight = work.ShardWork(job, "cpu")
    while not straight.finished:
        straight.step()
    saved, restarts = None, 0
    resumed = work.ShardWork(job, "cpu")
    while not resumed.finished:
        # Earlier phases are started again first, which takes steps and no training.
        progress = saved.progress if saved else 0
        while not resumed.finished and resumed.progress <= progress:
            resumed.step()
        resumed.checkpoint(0).write(round_.store, job.name)
        saved, restarts = Checkpoint.read(round_.store, job.name), restarts + 1
        resumed = work.ShardWork(job, "cpu", saved)
    assert restarts > 12
    blocks = [
        sorted(merge(each.blocks), key=lambda b: b.header.runs) for each in (resumed, straight)
    ]
    for ours, theirs in zip(*blocks, strict=True):
        assert ours.header.runs == theirs.header.runs
        for name, values in theirs.values.items():
            assert_array_equal(ours.values[name], values)


def test_a_checkpoint_of_another_engine_keeps_none_of_its_training(tmp_path, monkeypatch):
    round_, (job,) = opened(write(tmp_path, GD), tmp_path / "out")
    begun = work.ShardWork(job, "cpu")
    begun.step()
    begun.checkpoint(0).write(round_.store, job.name)
    assert Checkpoint.read(round_.store, job.name).state
    monkeypatch.setattr("semdyn.store.checkpoint.ENGINE_STATE", 0)
    saved = Checkpoint.read(round_.store, job.name)
    assert (saved.training, saved.state) == ([], {})
