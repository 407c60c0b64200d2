"""A sweep with a module, an objective, an optimiser and a schedule of the user's, end to end."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from multiprocessing import Pipe

import numpy as np
import pytest
import xarray as xr
from driving import ask, call_here, fill, fill_in_rounds, opened, planned, results, write

import semdyn
from semdyn import InputError
from semdyn.engine.networks import instance
from semdyn.job.helper import Helper, serve
from semdyn.job.runner import run_shard
from semdyn.job.spread import SpreadWork
from semdyn.job.work import ShardWork
from semdyn.planning.reasons import reasons
from semdyn.store.block import merge
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest

MODULE = """
import numpy as np
import torch
from torch import nn

class Hub(nn.Module):
    def __init__(self, n_inputs, n_features, dropout=0.0):
        super().__init__()
        self.into, self.out = nn.Linear(n_inputs, 4), nn.Linear(4, n_features)
        self.drop, self.gain = nn.Dropout(dropout), float(np.loadtxt("gain.txt"))
    def forward(self, x):
        from helper import squash
        return self.gain * self.out(self.drop(squash(self.into(x))))
"""
RECIPE = """
def soft(outputs, targets):
    return (1 + (outputs - targets) ** 2).sqrt()
def heavy(gradient, slots, beta=0.9):
    velocity = beta * slots[0] + gradient
    return velocity, (velocity, slots[1])
def fade(progress, floor=0.5):
    return 1 - (1 - floor) * progress
"""
SWEEP = """
data: {model: four_items}
network: {module: hub.py:Hub, dropout: [0, 0.2]}
train:
  {algorithm: gd, learning_rate: 0.01, epochs: 40, objective: recipe.py:soft,
   optimizer: recipe.py:heavy, beta: 0.8, schedule: recipe.py:fade}
record: {snapshots: 3}
phases: {first: {}, relearn: {lesion_weights: [0.25, 0.5], lesion_layer: out, beta: 0.5, epochs: 4}}
seeds: 2
"""
NOISY = """
data: {model: four_items}
network: {module: hub.py:Hub, dropout: 0.2}
train: {algorithm: gd, learning_rate: 0.01, epochs: 2}
record: {snapshots: 2}
"""


def project(folder, text):
    write(folder, MODULE, "hub.py")
    write(folder, "from torch import tanh as squash", "helper.py")
    write(folder, "1.5", "gain.txt")
    write(folder, RECIPE, "recipe.py")
    return write(folder, text)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The project's folder after its sweep has run, and the plan that it had."""
    folder = tmp_path_factory.mktemp("project")
    path = project(folder, SWEEP)
    plan = ask(folder, "plan", path)
    # Each first phase is trained once, for both of its lesions.
    assert fill_in_rounds(path, folder / "results/sweep", cores=1) == (2 * 2 * 3, [1])
    return folder, plan


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished[0] / "results/sweep", tmp_path / "sweep")


def test_the_plan_names_the_paths_that_the_job_takes(finished, root):
    plan = finished[1]
    assert plan["paths"] == {"compiled": 4, "kernel": 0, "torch": 0, "loop": 4}
    assert "dropout" in plan["path_reasons"][1]
    summary = semdyn.open_summary(root)
    assert [origin["path"] for origin in json.loads(summary.trained_by)] == ["compiled, loop"]
    assert (summary.status == 0).all()
    assert summary.beta.values.tolist() == [0.8, 0.5]


@pytest.mark.slow
def test_a_further_phase_and_a_further_measure_go_on_from_the_kept_weights(finished, root):
    write(
        finished[0], "def error(predictions, table): return abs(predictions - table).max()", "m.py"
    )
    before = results(root)
    settings = ["relearn_lesion_weights=[0.25, 0.5, 0.75]", "extra=[m.py:error]"]
    assert fill_in_rounds(finished[0] / "sweep.yaml", root, settings, cores=1)[0] == 2 * 2
    after = results(root)
    xr.testing.assert_equal(after.loss[:, :2].variable, before.loss.variable)
    assert (after.error > 0).all()


def assert_same_results(work, root):
    found = {}
    for block in merge(work.blocks):
        runs = [(point, seed) for point, seeds in block.header.runs for seed in seeds]
        found |= dict(zip(runs, block.values["loss"].tolist(), strict=True))
    wanted = results(root).loss.values
    assert set(map(tuple, found.values())) == set(map(tuple, wanted.reshape(-1, 3).tolist()))


def stored_job(root):
    store = Store(root)
    [path] = store.manifests.glob("*.json")
    return store, Manifest.read(store, path.stem)


def test_a_job_that_is_stopped_after_every_step_gives_the_same_bits(root):
    store, job = stored_job(root)
    work, before, within_training = ShardWork(job, "cpu"), 0, 0
    while not work.finished:
        while work.progress <= before and not work.finished:
            work.step()
        saved = work.checkpoint(0)
        before, within_training = saved.progress, within_training + bool(saved.state)
        saved.write(store, job.name)
        work = ShardWork(job, "cpu", Checkpoint.read(store, job.name))
    assert within_training > 2
    assert_same_results(work, root)


class ThreadHelper(Helper):
    def __init__(self):
        self.connection, theirs = Pipe()
        self._thread = threading.Thread(target=serve, args=[theirs])
        self._thread.start()

    def close(self):
        self.connection.close()
        self._thread.join()


def test_the_code_and_the_batches_pass_through_a_gpu_jobs_pipes(root):
    with closing(ThreadHelper()) as helper:
        work = SpreadWork([helper], stored_job(root)[1], "cpu", None, None, None)
        while not work.finished:
            work.step()
    assert_same_results(work, root)


@pytest.mark.slow
def test_reading_a_folder_needs_neither_torch_nor_the_code(root, tmp_path):
    shutil.rmtree(root / "inputs")
    commands = [
        ["status", "sweep", "--json"],
        ["pull", "sweep", "--to", "a.nc"],
        ["prune", "sweep"],
    ]
    program = f"""
import sys
from semdyn.cli import main
assert [main(command) for command in {commands}] == [1, 0, 0]  # there is no report yet
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    xr.testing.assert_equal(
        xr.load_dataset(tmp_path / "a.nc").final_loss, semdyn.open_summary(root).final_loss
    )


def test_a_job_runs_the_code_as_planned_and_an_edit_gives_new_runs(tmp_path):
    path, root = project(tmp_path, NOISY), tmp_path / "r"
    expected = semdyn.simulate(path)
    round_, [job] = opened(path, root)
    write(tmp_path, "from torch import sigmoid as squash", "helper.py")
    run_shard(round_, job.name)
    assert semdyn.open_summary(root).final_loss == expected.final_loss

    [reason] = reasons(planned(path, root)[1].ledger)
    assert reason.endswith("in: the code of hub.py:Hub")
    assert fill(path, root) == 1
    assert semdyn.open_summary(root).final_loss != expected.final_loss
    call_here(tmp_path, "prune", root, "--yes")
    assert len(list(root.glob("inputs/*"))) == len(list(root.glob("shards/*.nc"))) == 1
    assert fill(path, root, ["seeds=2"]) == 1


def test_runs_of_another_data_file_or_another_generator_are_never_joined(tmp_path, monkeypatch):
    path, root = project(tmp_path, NOISY), tmp_path / "r"
    fill(path, root)
    round_, [job] = opened(path, root, ["seeds=2"])

    def refusals():
        work = ShardWork(Manifest.read(round_.store, job.name), "cpu")
        work.step()
        with pytest.raises(InputError) as refusal:
            planned(path, root, ["seeds=2"])
        return [*work.errors, str(refusal.value)]

    write(tmp_path, "2.5", "gain.txt")
    assert ["gain.txt has changed" in line for line in refusals()] == [True, True]
    write(tmp_path, "1.5", "gain.txt")
    reseed = instance.reseed
    monkeypatch.setattr(instance, "reseed", lambda seed: reseed(seed + 1))
    assert ["starts otherwise" in line for line in refusals()] == [True, True]


def test_code_that_raises_in_training_fails_only_its_own_runs(tmp_path):
    path = project(tmp_path, NOISY + "seeds: 2")
    checked = "        assert self.out.bias.abs().max() < 5, 'too far'\n        return self.gain"
    write(tmp_path, MODULE.replace("        return self.gain", checked), "hub.py")
    fill(path, tmp_path / "r", ["learning_rate=[0.01, 100, 0.02]"], cores=1)
    summary = semdyn.open_summary(tmp_path / "r")
    assert np.isnan(summary.final_loss).all("seed").values.tolist() == [False, True, False]
    assert np.isfinite(summary.final_loss[::2]).all()
    status = call_here(tmp_path, "status", "r", expect=None).stdout
    assert "AssertionError: too far (hub.py, line 13)" in status
