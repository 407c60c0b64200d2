"""Modules that answer at several ticks, and the lesion of units that would not fall silent."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plain_modules import GD, PATHS, begun, named, on_path, phase_for, task_with
from torch import nn

import semdyn
from semdyn.engine.training.train import train
from semdyn.errors import InputError


class Settling(nn.Module):
    def __init__(self, n_inputs, n_features, moody=False):
        super().__init__()
        self.encode, self.decode = nn.Linear(n_inputs, 4), nn.Linear(4, n_features)
        self.moody = moody

    def forward(self, x):
        hidden = self.encode(x).sigmoid()
        outputs = [self.decode(hidden * tick) for tick in (1, 2, 3)]
        return outputs[-1] if self.moody and not self.training else outputs


class Skipping(Settling):
    def forward(self, x):
        return self.decode(self.encode(x).sigmoid() + x[:, :1])


def plain_loss(module, table):
    targets, weights = torch.tensor(table.values), torch.tensor(table.frequencies)[:, None]
    drives = torch.stack(module(torch.tensor(table.inputs)))
    return (weights * (nn.functional.softplus(drives) - targets * drives)).mean(0).sum()


@pytest.mark.parametrize("path", PATHS)
def test_the_loss_is_the_mean_over_the_ticks(float64, path):
    task = task_with("inputs", "frequencies")
    keys = GD | {"objective": "cross_entropy", "output_activation": "sigmoid"}
    phase = phase_for(f"{__name__}:Settling", task, keys)
    assert phase.settings.module.path == "compiled"
    (problem,) = begun(on_path(phase, path), 3)
    outcome = train([problem])

    torch.manual_seed(3)
    module = Settling(3, 5)
    optimizer = torch.optim.SGD(module.parameters(), GD["learning_rate"])
    for _ in range(GD["epochs"]):
        optimizer.zero_grad()
        plain_loss(module, task.table).backward()
        optimizer.step()
    for name, found in named(problem, outcome.final[0]).items():
        assert_allclose(found, module.get_parameter(name).detach(), rtol=0, atol=1e-12)
    assert outcome.loss[0, -1] == pytest.approx(plain_loss(module, task.table).item(), rel=1e-12)
    weights = problem.state.basis.restore(outcome.final[0])
    predictions = problem.layout.network.respond(weights, task.patterns, 3).predictions
    assert_allclose(predictions.T, module(torch.tensor(task.table.inputs))[-1].sigmoid().detach())


def test_the_sharpness_counts_every_tick(tmp_path):
    (tmp_path / "ramp.py").write_text(
        "from torch import nn\n"
        "class Ramp(nn.Linear):\n"
        "    def __init__(self, n_inputs, n_features):\n"
        "        super().__init__(n_inputs, n_features, bias=False)\n"
        "    def forward(self, x):\n"
        "        return [x @ self.weight.T, 3 * x @ self.weight.T]\n"
    )
    run = semdyn.simulate(
        data={"model": "four_items"},
        network={"module": f"{tmp_path}/ramp.py:Ramp"},
        train={"t_max": 0},
        record={"extra": ["sharpness"], "snapshots": 2},
        seeds=1,
    )
    assert_allclose(run.sharpness, (1 + 9) / 2)


def test_the_ticks_may_not_depend_on_the_mode():
    with pytest.raises(InputError, match="depends on its mode"):
        phase_for(f"{__name__}:Settling", task_with(), GD, moody=True)


@pytest.mark.parametrize(("name", "cut"), [("Settling", True), ("Skipping", False)])
def test_a_removed_sigmoid_unit_reaches_nothing_unless_its_column_carries_more(name, cut):
    phase = phase_for(f"{__name__}:{name}", task_with("inputs"), GD | {"lesion_units": 0.5})
    (problem,) = begun(on_path(phase, "torch"), 0)
    weights = named(problem, train([problem]).final[0])
    removed = ~weights["encode.weight"].any(axis=1)
    assert removed.sum() == 2
    assert np.array_equal(~weights["decode.weight"].any(axis=0), removed & cut)
