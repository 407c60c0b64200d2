"""A built-in module can bring a basis and a gradient of its own, with no case in the engine."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_modules import FLOW, GD, begun, continued, named

from semdyn.data import Table
from semdyn.engine.dynamics.evaluation import Evaluation
from semdyn.engine.dynamics.network import Network
from semdyn.engine.networks.builtin import ARCHITECTURES
from semdyn.engine.networks.module import ModuleArchitecture, ModuleNetwork
from semdyn.engine.networks.probe import probe
from semdyn.engine.training.basis import Basis
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, train
from semdyn.usercode import BoundFunction, InstalledFunction


class WrittenOut(Evaluation):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        [embedding] = self.weights
        self._predictions = self.xp.evaluated(embedding @ embedding.mT)
        self._error = self.xp.evaluated(self.constants["targets"] - self._predictions)

    @property
    def predictions(self):
        return self._predictions

    def loss(self):
        return 0.5 * self.xp.sum(self._error * self._error)

    def negative_gradients(self):
        return self.backward(self._error)

    def backward(self, delta):
        return [self.xp.evaluated(2.0 * (delta @ self.weights[0]))]


@dataclass(frozen=True)
class Rotated(ModuleNetwork):
    traced, on_torch = Network.traced, Network.on_torch

    def evaluate(self, *arguments):
        return WrittenOut(*arguments)


class Eigenbasis(Basis):
    def rotate_back(self, index, matrix):
        return self.task.modes.v @ matrix


class TiedArchitecture(ModuleArchitecture):
    shares_tables = True

    def network(self, shape, settings, *rest):
        return Rotated(settings.module, "linear")

    def basis(self, layout, task):
        return Eigenbasis(layout, task)

    def rotate(self, layout, task, groups):
        return [[task.modes.v.T @ part for part in groups[0]]], self.basis(layout, task)

    def tables(self, layout, per_task, watched):
        return {"targets": per_task(lambda task: np.diag(task.modes.s))}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "rotated", f"{__name__}:TiedArchitecture")


def phase_of(module, keys, seed):
    factor = np.random.default_rng(seed).normal(size=(5, 5)) / 2
    task, code = Task(Table(factor @ factor.T)), BoundFunction(InstalledFunction("zoo:Tied"))
    settings = Settings.of(keys | {"module": module}, {"module": code})
    facts = {"module": probe(code, task, settings.train).to_json()}
    return Phase(task, replace(settings, facts=facts))


def test_a_basis_and_a_written_out_gradient_change_no_result(monkeypatch):
    results = []
    for module, compiled in ("plain", "0"), ("rotated", "0"), ("rotated", "1"):
        monkeypatch.setenv("SEMDYN_COMPILED", compiled)
        [problem] = begun(phase_of(module, GD | {"momentum": 0.5}, 0), 1)
        first = train([problem])
        keys = GD | {"momentum": 0.5, "weight_noise": 0.1}
        problem = continued(problem, first, phase_of(module, keys, 1))
        second = train([problem])
        parts = named(problem, second.final[0])["embedding"], first.strength, second.loss
        results.append(np.concatenate([part.ravel() for part in parts]))
    assert_allclose(results[1:], [results[0]] * 2, atol=1e-12)


@pytest.mark.parametrize("keys", [GD, FLOW])
def test_runs_share_their_table_on_torch(monkeypatch, keys):
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    problems = begun(phase_of("rotated", keys, 0), 1, 2, 3)
    assert begin(problems).constants["targets"].untyped_storage().nbytes() == 8 * 5 * 5
    assert_allclose(train(problems).final[2], train(problems[2:]).final[0], atol=1e-14)
