"""A whole GPU job, with its helpers and the fused kernel."""

import json

import pytest
from driving import opened, write
from numpy.testing import assert_allclose

import semdyn
from semdyn.job.runner import run_shard
from semdyn.planning.gpus import Verdict

SWEEP = """
data: {model: four_items}
network: {hidden: 4}
train: {algorithm: sgd, learning_rate: 0.05, epochs: 20}
record: {snapshots: 5}
phases: {first: {}, noise: {weight_noise: [0.1, 0.2]}}
seeds: 5
"""


@pytest.mark.slow
def test_a_job_on_a_gpu_equals_the_cpu(card, tmp_path, monkeypatch):
    if card:  # the simulated one, which torch does not know
        monkeypatch.setattr("semdyn.job.device.verdict", lambda it: Verdict(it, None, None))
    path, root = write(tmp_path, SWEEP), tmp_path / "out"
    round_, (job,) = opened(path, root, device="cuda", gpus=1)
    assert run_shard(round_, job.name, cores=2)
    found = semdyn.open_trajectories(root)
    (entry,) = json.loads(found.attrs["trained_by"])
    assert (entry["path"], entry["device"]) == ("kernel", "cuda")
    assert_allclose(found.loss, semdyn.simulate(path, device="cpu").loss, rtol=1e-9)
