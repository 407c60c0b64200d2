"""What a GPU needs of the torch path, as far as it can be shown without one."""

from dataclasses import fields

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, pose

import semdyn
from semdyn.engine.batch import STEPPERS
from semdyn.engine.network import assemble
from semdyn.engine.training import train
from semdyn.sweep.guards import SMALLEST_START


@pytest.mark.parametrize("algorithm", STEPPERS)
def test_a_chunk_of_steps_never_reads_from_the_device(algorithm, monkeypatch):
    monkeypatch.setattr("semdyn.engine.layout.Layout.chunk", 1)
    # A tensor on the meta device has no values, so whatever would wait for them raises.
    problems = [pose(np.eye(2), algorithm=algorithm, learning_rate=0.1, t_max=5.0)]
    cpu, meta = torch.device("cpu"), torch.device("meta")
    (fed := STEPPERS[algorithm](assemble(problems, cpu), problems, cpu)).feed()
    stepper = STEPPERS[algorithm](assemble(problems, meta), problems, meta)
    stepper.runs = {name: part.to(meta) for name, part in fed.runs.items()}
    assert stepper.advance().states.is_meta


def overwriting(chunk, device):
    """Keeps a CUDA graph's terms: the results of every call lie in the same tensors."""
    path, runs = chunk()

    def replay():
        new_path, new_runs = chunk()
        for field in fields(path):
            if torch.is_tensor(part := getattr(path, field.name)):
                part.copy_(getattr(new_path, field.name))
        for name, part in runs.items():
            part.copy_(new_runs[name])
        return path, runs

    return replay


@pytest.mark.parametrize("algorithm", STEPPERS)
def test_replayed_chunks_change_no_bit(algorithm, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    problems = [pose(FOUR_ITEMS, algorithm=algorithm, learning_rate=0.1, t_max=t) for t in (4, 12)]
    plain = train(problems)
    monkeypatch.setattr("semdyn.engine.batch.replays", lambda *_: True)
    monkeypatch.setattr("semdyn.engine.replay.capture", overwriting)
    for name, part in vars(train(problems)).items():
        assert_array_equal(part, getattr(plain, name))


def test_drawing_the_next_batch_in_a_thread_changes_no_bit(monkeypatch):
    monkeypatch.setattr("semdyn.planning.cost.COMPILED_BATCH_RUNS", 2)
    sweep = {"data": {"model": "tree", "n_features": 20, "flip": [0.1, 0.2]}, "seeds": 5}
    plain = semdyn.simulate(sweep, device="cpu")
    monkeypatch.setattr("semdyn.job.work.draws_ahead", lambda _: True)
    assert np.isfinite(plain.strength).all()
    assert semdyn.simulate(sweep, device="cpu").equals(plain)


def test_float32_keeps_three_digits_at_its_smallest_start_outside_the_two_sided_basis():
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=(3, 9)), full_matrices=False)
    keys = {"algorithm": "sgd", "learning_rate": 0.1, "t_max": 40.0, "hidden": 8}
    single, double = (
        train([pose(u * [3, 1, 0.5] @ vt, dtype=d, eps0=SMALLEST_START["float32"][1], **keys)])
        for d in ("float32", "float64")
    )
    assert_allclose(single.crossing, double.crossing, rtol=1e-3, equal_nan=False)
