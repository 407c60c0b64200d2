"""Corrections reach stored sweeps, and no dataset mixes versions."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import random_sweeps
import xarray as xr
import yaml
from driving import CHECKOUT, fill, fill_in_rounds, flip_a_byte, opened, planned, results, write

import semdyn
from semdyn.cli import main
from semdyn.cli.plan import preflight
from semdyn.controller.recovery import freeze
from semdyn.engine.training.settings import ALGORITHM_VERSIONS
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.measures import EXTRAS, core
from semdyn.planning.options import JobOptions
from semdyn.planning.reasons import reasons
from semdyn.planning.refinement import latest_round
from semdyn.planning.updating import resumable
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.sweep import auto, versions
from semdyn.sweep.expansion import load

KINDS = {kind.name: kind for kind in versions.MEASURES}
GD = """
data: {model: four_items}
network: {hidden: 4, eps0: 1e-3}
train: {algorithm: gd, learning_rate: 0.05, epochs: 150}
record: {snapshots: 4}
seeds: 2
"""
OWN = """
import numpy as np
from semdyn.data import Table
def low_rank(sign=1.0):
    return sign * np.outer([1, 2, 3], [1, 0.5, 2])
def tied(sign=1.0):
    return sign * np.eye(3)
def noisy(rng):
    return Table(np.eye(3) + rng.normal(size=(3, 3)) / 9, test_values=np.eye(3))
def line(rng, x):
    return [[1 + x + 0.1 * rng.normal()]]
def total(predictions):
    return predictions.sum()
"""


@contextmanager
def release(step, *names):
    """A release in which some measures or ways of training are a version behind, or ahead.

    Those measures give other numbers there.
    """

    def other(function, kept=()):
        return lambda *arguments: {
            name: value if name in kept else np.add(value, 1.0)
            for name, value in function(*arguments).items()
        }

    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            if name == versions.CORE:
                trained = ("time", "strength", "loss", "t_half", "t_trans", "t_tot")
                patch.setattr(core, "VERSION", core.VERSION + step)
                patch.setattr(
                    core, "measure_batch", other(core.measure_batch, (*trained, "singular_value"))
                )
            elif name in KINDS:
                kind = KINDS[name]
                patch.setattr(kind, "version", kind.version + step)
                patch.setattr(kind, "measure", other(kind.measure))
            elif name in ALGORITHM_VERSIONS:
                patch.setitem(ALGORITHM_VERSIONS, name, ALGORITHM_VERSIONS[name] + step)
            else:
                ways = [
                    w._replace(version=w.version + step * (w.name == name)) for w in versions.WAYS
                ]
                patch.setattr(versions, "WAYS", ways)
        yield


def earlier(*names):
    return release(-1, *names)


@pytest.fixture
def path(tmp_path):
    write(tmp_path, OWN, "own.py")
    return write(tmp_path, GD)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "results" / "sweep"


def files(root):
    return {path: path.read_bytes() for path in (root / "shards").iterdir()}


def why(path, root, *settings):
    return reasons(planned(path, root, settings)[1].ledger)


def assert_as_fresh(path, root, *settings):
    fill_in_rounds(path, root.with_name("fresh"), settings)
    xr.testing.assert_equal(results(root), results(root.with_name("fresh")))
    shutil.rmtree(root.with_name("fresh"))


def retaken(path, root, names, *settings):
    """Store a sweep under an earlier release, and run it now. Gives the trainings and reasons."""
    with earlier(*names):
        fill_in_rounds(path, root, settings)
        then = results(root)
    stored = files(root)
    xr.testing.assert_equal(results(root), then)
    lines, (trainings, _) = why(path, root, *settings), fill_in_rounds(path, root, settings)
    assert stored.items() <= files(root).items()
    assert fill(path, root, settings) == 0
    assert_as_fresh(path, root, *settings)
    return trainings, " | ".join(lines)


def test_names_of_measures_and_ways_are_distinct():
    ways = [way.name for way in versions.WAYS]
    names = [versions.CORE, *(kind.name for kind in versions.MEASURES), *ALGORITHM_VERSIONS, *ways]
    assert len(names) == len(set(names))
    assert all(kind.name == name for name, kind in EXTRAS.items())


def test_no_version_is_part_of_an_id(path):
    now = load(path, ["extra=[typicality]"])
    with release(1, "core", "typicality", "gd"):
        later = load(path, ["extra=[typicality]"])
    assert later.versions != now.versions
    assert later.points[0].id == now.points[0].id


def test_a_flag_that_two_releases_gave_differently_is_taken_again(tmp_path, capsys):
    folder = shutil.copytree(CHECKOUT / "tests/pipeline/format3/saddle", tmp_path / "saddle")
    path, root = folder / "tiny.yaml", folder / "results/tiny"
    before = results(root)
    assert before.converged.values.tolist() == [True, True, False, False]
    assert set(json.loads(semdyn.open_summary(root).attrs["versions"]).values()) == {1}
    main(["status", str(root), "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["done"], facts["outdated"]) == (4, 4)

    assert main(["plan", str(path), "--results", str(root.parent), "--device=cpu", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [facts[n] for n in ("done", "todo", "outdated", "trainings")] == [0, 4, 4, 0]
    assert facts["reasons"][0].startswith("4 runs are outdated, and are measured again")
    said = []
    preflight([(Store(root), load(path))], JobOptions(), said.append)
    assert said == [f"tiny: {facts['reasons'][0]}."]

    assert fill_in_rounds(path, root, ["seeds=5"])[0] == 1
    after = results(root)
    # The second mode would leave a loss of 0.52, and the first leaves 4.52.
    np.testing.assert_allclose(after.final_loss, 4.52, atol=1e-3)
    assert not after.converged.any()
    assert json.loads(semdyn.open_trajectories(root).attrs["versions"])["core"] == core.VERSION
    xr.testing.assert_equal(after.strength.sel(seed=before.seed), before.strength)


@pytest.mark.parametrize(
    ("names", "settings", "trainings", "reason"),
    [
        (["core"], ["extra=[weight_norm]"], 0, "2 runs are outdated, and are measured again"),
        (["core"], ["weight_decay=0.1"], 2, "converged needs the final weights"),
        (["core"], ["weight_decay=0.1", "keep=final"], 0, "the core measures"),
        (["typicality"], ["extra=[typicality, weight_norm]", "keep=final"], 0, "typicality"),
        (["typicality"], ["extra=[typicality]"], 2, "`keep: final` would have saved"),
        (["weight_norm"], ["extra=[weight_norm]", "keep=final"], 2, "at every snapshot"),
        (["core", "weight_norm"], ["extra=[weight_norm]", "keep=snapshots"], 0, "and weight_norm"),
        (["function"], ["extra=[own.py:total]", "keep=final"], 0, "your own measures"),
        (["generalisation"], ["model=own.py:noisy", "keep=snapshots"], 2, "during training"),
        (["gd"], ["algorithm=[gd, sgd]", "keep=final"], 2, "`gd` has been corrected"),
        (["masked_tables"], ["holdout=[0, 0.2]"], 2, "only the entries that are trained on"),
        (["sgd_frequencies"], ["algorithm=[gd, sgd]", "zipf=1"], 2, "how often"),
    ],
)
def test_outdated_results_are_taken_again_and_trained_only_if_need_be(
    names, settings, trainings, reason, path, root
):
    found, lines = retaken(path, root, names, *settings)
    assert found == trainings
    assert "outdated" in lines
    assert reason in lines


def test_an_automatic_measure_is_taken_again_only_where_it_applies(tmp_path, root):
    data = "data: {model: [four_items, planted], n_items: 12, n_features: 16, coherence: 3}"
    path = write(tmp_path, GD.replace("data: {model: four_items}", data))
    trainings, lines = retaken(path, root, ["overlap"], "keep=snapshots")
    assert trainings == 0
    assert lines.startswith("2 runs are outdated")


def test_a_measure_that_is_added_copies_nothing_outdated(path, root):
    with earlier("core", "typicality"):
        fill(path, root, ["keep=final", "extra=[typicality]"])
    more = "extra=[typicality, own.py:total]"
    assert "outdated" in why(path, root, more)[0]
    assert fill_in_rounds(path, root, [more])[0] == 0
    assert_as_fresh(path, root, more)


def test_a_change_that_touches_no_run_outdates_none(path, root):
    with earlier("levels", "overlap", "sgd", "masked_tables"):
        fill(path, root)
    assert why(path, root) == []
    assert fill(path, root, ["seeds=3"]) == 1
    assert_as_fresh(path, root, "seeds=3")


@pytest.mark.parametrize(
    ("settings", "outdated"),
    [
        ([], []),
        (["init=balanced"], [0]),
        (["init=decoupled"], []),
        (["phases={first: {weight_noise: 0.1}}"], [0]),
        (["phases={first: {lesion_units: 0.5}}"], []),  # no side is rotated
        (["phases={first: {}, b: {epochs: 9}}"], []),  # the basis is kept
        (["phases={first: {}, b: {sign: -1}, c: {sign: -1, epochs: 9}}"], [1, 2]),
        (["model=four_items", "hidden=1", "init=balanced"], []),  # filled, and compressed
        (["model=four_items", "init=balanced"], [0]),
    ],
)
def test_which_runs_a_change_of_basis_could_harm(settings, outdated, tmp_path, path):
    text = GD.replace("four_items", "own.py:low_rank")
    points = load(write(tmp_path, text), settings).points
    changes = versions.Changes.between({}, {"change_of_basis": 2})
    assert [n for n, point in enumerate(points) if changes.to_training(point)] == outdated


def test_phases_go_on_from_sound_weights_and_never_from_outdated_ones(path, root):
    phases = "phases={first: {}, b: {algorithm: sgd, zipf: 1, epochs: 9}, c: {epochs: 9}}"
    trainings, lines = retaken(path, root, ["core", "sgd_frequencies"], phases)
    assert trainings == 4
    assert "4 phases of runs are outdated, and are trained again" in lines
    assert "2 phases of runs are outdated, and are measured again" in lines
    # The first phase's weights are still those of the earlier release's shard.
    assert fill_in_rounds(path, root, ["phases={first: {}, d: {epochs: 5}}"])[0] == 2


def test_only_tied_modes_that_start_high_need_training_for_their_times(tmp_path, root, path):
    text = GD.replace("four_items", "[own.py:tied, own.py:low_rank]")
    settings = ["phases={first: {}, b: {epochs: 9}}"]
    with release(1 - core.VERSION, "core"):
        fill(write(tmp_path, text), root, [*settings, "modes=3"])
    assert "2 phases of runs are outdated, and are trained again: tied" in " ".join(
        why(path, root, *settings, "modes=3")
    )
    assert fill_in_rounds(path, root, [*settings, "modes=3"])[0] == 2
    assert_as_fresh(path, root, *settings, "modes=3")


def test_auto_values_are_kept_unless_their_training_is_outdated(tmp_path, root, monkeypatch):
    path, resolve = write(tmp_path, GD.replace("hidden: 4, ", "")), auto.resolve
    with earlier("core", "masked_tables"), monkeypatch.context() as patch:
        patch.setattr(auto, "resolve", lambda *a, **k: resolve(*a, **k).having(hidden=3))
        fill(path, root, ["holdout=[0, 0.2]"])
    sweep = load(path, ["holdout=[0, 0.2]"])
    freeze(Store(root), sweep, JobOptions())
    plain, masked = (point.network["hidden"] for point in Store(root).sweep().points)
    assert plain == 3 != sweep.points[0].network["hidden"]
    assert masked == sweep.points[1].network["hidden"] != 3


def test_a_shorter_training_neither_serves_nor_pins_one_for_the_whole_table(path, root):
    with earlier("core"):
        fill(path, root, ["keep=snapshots"])
    sweep = load(path)
    longer = replace(sweep.points[0], whole_table=True)
    longer = replace(longer, id=longer.hashed([]))
    ledger = Ledger.read(Store(root), replace(sweep, points=[longer]))
    assert longer.training_id not in ledger.trainings
    assert reasons(ledger)[0].startswith("2 runs are outdated, and are trained again: `t_max")


def test_no_summary_mixes_versions_while_seeds_are_added_and_jobs_stop_or_fail(
    path, root, monkeypatch
):
    with earlier("core"):
        fill(path, root, ["seeds=3"])
    fill(path, root.with_name("fresh"), ["seeds=4"])
    right = results(root.with_name("fresh")).final_loss
    round_, jobs = opened(path, root, ["seeds=4"], runs_per_job=1)
    for number, job in enumerate(jobs):
        with monkeypatch.context() as patch:
            patch.setattr(work, "read_stored", None)
            patch.setattr(work, "begin", None)
            with pytest.raises(TypeError):
                run_shard(round_, job.name)
        summary = results(root)
        assert (summary.status == 0).sum() == number
        xr.testing.assert_equal(summary.final_loss, right.where(summary.status == 0))
        assert run_shard(round_, job.name)
    xr.testing.assert_equal(results(root).final_loss, right)


@pytest.mark.parametrize("skipped", [0, 4096])
def test_scattered_runs_of_a_shard_are_taken_again(skipped, path, root, monkeypatch):
    monkeypatch.setattr("semdyn.store.trainings.SKIPPED_NUMBERS", skipped)
    with earlier("core"):
        fill(path, root, ["seeds=12"])
    assert fill_in_rounds(path, root, ["seeds=[11, 1, 2, 7, 5]"])[0] == 0
    assert_as_fresh(path, root, "seeds=[11, 1, 2, 7, 5]")


def test_a_damaged_outdated_shard_is_trained_again(path, root):
    with release(1 - core.VERSION, "core"):
        fill(path, root)
    flip_a_byte(next(root.glob("shards/*.nc")), 0)
    assert fill_in_rounds(path, root)[0] == 2
    assert_as_fresh(path, root)


def test_an_earlier_release_s_manifest_and_checkpoint_are_not_taken_up(path, root):
    with earlier("core"):
        round_, [job] = opened(path, root)
        begun = work.ShardWork(job, "cpu")
        while not begun.finished:
            begun.step()
        begun.checkpoint(0).write(round_.store, job.name)
    assert run_shard(round_, job.name)  # as a job would that was queued during the upgrade
    assert (results(root).status == 3).all()
    assert fill_in_rounds(path, root)[0] == 2
    assert round_.store.checkpoint(job.name).exists()
    assert_as_fresh(path, root)


def frozen(root):
    return Ledger.read(Store(root), Store(root).sweep())


def test_resume_leaves_a_complete_folder_and_updates_an_unfinished_one(path, root, monkeypatch):
    settings = ["extra=[weight_norm]"]
    with earlier("core", "weight_norm"), monkeypatch.context() as patch:
        patch.setattr(EXTRAS["weight_norm"], "needs_states", False)
        patch.setattr(EXTRAS["weight_norm"], "measure", lambda self, run: {})
        fill(path, root.with_name("whole"), settings)
        fill(path, root, settings, jobs=1, runs_per_job=1)
    complete = frozen(root.with_name("whole"))
    assert resumable(complete) is complete.sweep
    updated, expected = resumable(frozen(root)), load(path, settings)
    assert (updated.versions, updated.points) == (expected.versions, expected.points)


def test_resume_asks_for_the_sweep_file_where_auto_is_outdated(path, root, capsys):
    with earlier("masked_tables"):
        fill(path, root, ["holdout=0.2"], jobs=1, runs_per_job=1)
    before = results(root)
    assert main(["resume", str(root)]) == 2
    assert "Run or submit the sweep file" in capsys.readouterr().err
    xr.testing.assert_equal(results(root), before)


REFINED = """
data: {model: own.py:line, x: [0, 0.5, 1]}
train: {t_max: 0.01}
record: {snapshots: 2}
refine: {measure: final_loss, axis: x, precision: 0.04, max_runs: 60}
"""


def test_refinement_starts_over_and_ends_as_in_a_new_folder(tmp_path, path, root, monkeypatch):
    def refine(root):
        while fill(path, root):
            pass
        return results(root)

    def with_a_third_of_the_loss(*arguments):
        values = measure(*arguments)
        return values | {"final_loss": values["final_loss"] / 3}

    write(tmp_path, REFINED)
    measure = core.measure_batch
    with earlier("core"), monkeypatch.context() as patch:
        patch.setattr(core, "measure_batch", with_a_third_of_the_loss)
        then = refine(root)
        fill(path, root.with_name("begun"))
    with pytest.raises(semdyn.InputError, match="refinement"):
        resumable(frozen(root.with_name("begun")))
    xr.testing.assert_equal(results(root), then)
    assert latest_round(Store(root), load(path)).refinement["round"] == 1
    now = refine(root)
    xr.testing.assert_equal(now, refine(root.with_name("fresh")))
    assert (now.status == 0).sum() > (then.status == 0).sum()


@pytest.mark.parametrize("name", ["core", "unknown_way"])
def test_a_later_release_s_folder_opens_and_is_not_added_to(name, path, root, monkeypatch):
    with release(1, name), monkeypatch.context() as patch:
        unknown = versions.Way("unknown_way", 2, "", lambda point: True)
        patch.setattr(versions, "WAYS", [*versions.WAYS, *[unknown] * (name != "core")])
        fill(path, root, jobs=1, runs_per_job=1)
        then = results(root)
    xr.testing.assert_equal(results(root), then)
    for attempt in (lambda: planned(path, root), lambda: resumable(frozen(root))):
        with pytest.raises(semdyn.InputError, match=f"later semdyn: it has {name} at"):
            attempt()


def test_a_folder_of_format_4_opens_whole_without_its_outdated_shard(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/pipeline/format4", tmp_path / "format4")
    xr.testing.assert_equal(
        results(folder / "results/tiny"), xr.load_dataset(folder / "expected.nc")
    )


@pytest.mark.slow
def test_random_sweeps_are_taken_again_as_a_new_folder_would_have_them(tmp_path):
    random_sweeps.write_inputs(tmp_path)
    spared = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        sweep = random_sweeps.draw(rng)
        sweep["record"] |= {"extra": ["best_rank", "weight_norm"], "snapshots": 4}
        sweep["record"]["keep"] = ["none", "final", "snapshots"][seed % 3]
        path, root = write(tmp_path, yaml.safe_dump(sweep)), tmp_path / str(seed)
        names = ["core", *(name for name in ("best_rank", "weight_norm") if rng.random() < 0.3)]
        try:
            load(path)
        except semdyn.InputError:
            continue
        spared += retaken(path, root, names)[0] == 0
    assert spared >= 3
