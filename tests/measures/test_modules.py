"""The measures of torch modules, against plain torch and against the same network as `dense`."""

import runpy
from typing import ClassVar

import numpy as np
import pytest
import torch
import xarray as xr
from driving import call_here, fill, fill_in_rounds, results, write
from numpy.testing import assert_allclose

import semdyn
from semdyn.engine.networks.module import ModuleArchitecture
from semdyn.measures import EXTRAS, Measure, Variable
from semdyn.sweep.expansion import load

NETS = """
import torch
from torch import nn


def stack(n_inputs, n_features):
    return nn.Sequential(nn.Linear(n_inputs, 5), nn.Tanh(), nn.Linear(5, n_features))


class Noisy(nn.Module):
    def __init__(self, n_inputs, n_features, width=3, gain=2.0):
        super().__init__()
        self.cell = nn.GRUCell(n_inputs, width)
        self.norm = nn.BatchNorm1d(width)
        self.drop = nn.Dropout(0.5)
        self.gain = nn.Parameter(torch.tensor(gain))
        self.spare = nn.Parameter(torch.ones(2, 1, 2))
        self.register_buffer("readout", torch.randn(width, n_features))

    def forward(self, x):
        state = torch.zeros(len(x), self.cell.hidden_size)
        for _ in range(2):
            state = self.cell(x, state)
        return self.gain * self.drop(self.norm(state)) @ self.readout


class Plain(nn.Module):
    def __init__(self, n_inputs, n_features, name="w"):
        super().__init__()
        self.name = name
        self.register_parameter(name, nn.Parameter(torch.zeros(n_inputs, n_features)))

    def forward(self, x):
        return x @ getattr(self, self.name)
"""
MINE = """
import torch


def read(network, inputs, predictions, forward_over_time, keys, item_names, feature_names):
    outputs = network(torch.tensor(inputs))
    found = {"outputs": (("item", "feature"), outputs), "training": network.training}
    for parameter in network.parameters():
        parameter.data.zero_()
    found["predictions"] = ("item", "feature"), predictions
    found["blend"] = ("snapshot", "feature"), forward_over_time(inputs.mean(axis=0))
    found["gain"] = keys.get("gain", 0)
    found["named"] = item_names[1] == "salmon" and "fly" in feature_names
    return found


def norm(weights):
    return sum((matrix**2).sum() for matrix in weights)
"""
TRAIN = {"algorithm": "gd", "learning_rate": 0.02, "epochs": 20}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    write(folder, NETS, "nets.py")
    write(folder, MINE, "mine.py")
    return folder


def sweep(folder, network, extra, more=""):
    train = "train: {algorithm: gd, learning_rate: 0.02, epochs: 20}"
    record = f"record: {{snapshots: 3, extra: [{extra}]}}"
    return write(
        folder, f"data: {{model: four_items}}\nnetwork: {network}\n{train}\n{record}\n{more}"
    )


def test_a_module_is_measured_as_the_same_dense_network_is(folder):
    rng = np.random.default_rng(0)
    shapes = {"w1": (5, 4), "b1": (5,), "w2": (7, 5), "b2": (7,)}
    start = {name: 0.3 * rng.normal(size=shape) for name, shape in shapes.items()}
    names = dict(zip(shapes, ["0.weight", "0.bias", "2.weight", "2.bias"], strict=True))
    np.savez(folder / "dense.npz", **start)
    np.savez(folder / "module.npz", **{names[name]: start[name] for name in start})
    write(folder, "item,oak,rose,salmon\noak,9,5,1\nrose,5,9,2\nsalmon,1,2,9\n", "people.csv")
    write(folder, "item,kind\ncanary,a\nsalmon,a\noak,b\nrose,b\n", "kinds.csv")
    options = {
        "predictions": {"items": "salmon", "features": "fly"},
        "measured_coherence": {"items": ["oak"]},
        "rsa": {"against": str(folder / "people.csv")},
    }
    unsuited = "weights", "induction", "naming", "pathways", "population"
    extra = [{name: options.get(name, {})} for name in EXTRAS if name not in unsuited]
    shared = {
        "data": {
            "model": "four_items",
            "test_items": ["rose"],
            "groups_from": folder / "kinds.csv",
        },
        "train": TRAIN | {"learning_rate": 0.1, "epochs": 300, "frozen": [], "weight_decay": 1e-4},
        "record": {"snapshots": 12, "extra": [*extra, f"{folder}/mine.py:read"]},
    }
    dense = {"activation": "tanh", "bias": True, "init": str(folder / "dense.npz")}
    module = {"module": f"{folder}/nets.py:stack", "init": str(folder / "module.npz")}
    dense, module = (semdyn.simulate(network=keys, **shared) for keys in (dense, module))

    assert module.status == 0
    assert "remarks" not in module.attrs
    for name in ("t_half", "level_t_half", "illusion_count", "rsa", "sharpness", "mds_path"):
        assert module[name].notnull().any()
    assert module.hidden_similarity_error.isnull().all()
    for name in set(dense.data_vars) - {"hidden_similarity_error", "read_outputs"}:
        assert_allclose(module[names.get(name, name)], dense[name], atol=1e-6, err_msg=name)
    for runs in dense, module:
        assert_allclose(runs.read_outputs, runs.read_predictions, atol=1e-13)
        assert runs.read_named == 1
        assert runs.read_training == 0
    assert_allclose(dense.w1[0, 0], start["w1"], atol=1e-14)


@pytest.fixture(scope="module")
def noisy(folder):
    """A stored sweep, to which a measure has been added since it was trained."""
    extra = "parameters, sharpness, weight_norm, errors, {representations: {layer: cell}}"
    network = "{module: nets.py:Noisy, width: [2, 3], output_activation: sigmoid}"
    fill(sweep(folder, network, extra, "seeds: [5]"), folder / "r", ["keep=snapshots"])
    path = sweep(folder, network, f"{extra}, mine.py:read", "seeds: [5]")
    assert fill_in_rounds(path, folder / "r")[0] == 0  # runs that are trained
    return results(folder / "r").sel(seed=5)


def test_parameters_keep_their_names_and_shapes_along_an_axis_that_changes_them(noisy, folder):
    assert noisy["cell.weight_ih"].dims[1:] == (
        "snapshot",
        *(f"cell.weight_ih_dim{n}" for n in "12"),
    )
    assert noisy["cell.weight_ih"].count(["cell.weight_ih_dim1"])[:, 0, 0].values.tolist() == [6, 9]
    assert noisy.gain.dims == ("width", "snapshot")
    assert noisy.spare.shape == (2, 3, 2, 1, 2)
    assert "readout" not in noisy
    call_here(folder, "pull", "r", "--to", "all.nc", "--trajectories", "--where", "width=3")
    pulled = xr.load_dataset(folder / "all.nc")["norm.bias"]
    assert_allclose(pulled.squeeze(), noisy["norm.bias"].sel(width=3))


def test_a_noisy_module_is_read_in_evaluation_mode(noisy, folder):
    """The start is rebuilt in plain torch. Later snapshots must agree with the recorded loss."""
    run, table = noisy.sel(width=2), semdyn.data.MODELS["four_items"]().table(0).values
    torch.set_default_dtype(torch.float64)
    try:
        torch.manual_seed(5)
        module = runpy.run_path(str(folder / "nets.py"))["Noisy"](4, 7, 2).eval()
        named, inputs = dict(module.named_parameters()), torch.eye(4)

        def loss(*parameters):
            outputs = torch.func.functional_call(
                module, dict(zip(named, parameters, strict=True)), inputs
            )
            return ((outputs.sigmoid() - torch.tensor(table)) ** 2).sum() / 2

        blocks = torch.autograd.functional.hessian(loss, tuple(named.values()))
        rows = zip(blocks, named.values(), strict=True)
        hessian = torch.cat(
            [torch.cat([b.reshape(p.numel(), -1) for b in row], 1) for row, p in rows]
        )
        with torch.no_grad():
            state = module.cell(inputs, module.cell(inputs))
            blend = module(inputs.mean(0, keepdim=True)).sigmoid()[0]
    finally:
        torch.set_default_dtype(torch.float32)
    assert_allclose(run.sharpness[0], torch.linalg.eigvalsh(hessian)[-1], rtol=1e-9)
    assert_allclose(run.representation[0, :2], state.T, atol=1e-14)
    assert_allclose(run.read_blend[0], blend, atol=1e-14)
    weights = [p.detach() for name, p in named.items() if "bias" not in name]
    assert_allclose(run.weight_norm[0], sum(p.square().sum() for p in weights))

    assert_allclose(noisy.item_error.sum("item"), noisy.loss, rtol=1e-12)
    assert_allclose(1 / (1 + np.exp(-noisy.read_outputs)), noisy.read_predictions, rtol=1e-12)
    assert (noisy.read_gain == 2).all()
    assert noisy.sizes["unit"] == 3
    assert all(noisy[name].isnull().all() for name in ("loss_theory", "item_error_theory"))


@pytest.mark.parametrize(
    ("network", "extra", "message"),
    [
        ("nets.py:Plain", "weights", "weights fits no point: .*use the measure parameters"),
        ("nets.py:Plain", "induction", "dense layers, which nets.py:Plain is not"),
        ("nets.py:Plain", "mine.py:norm", "takes weights, .* take network"),
        ("nets.py:Plain", "representations", "if only an nn.Identity"),
        ("nets.py:Plain, name: time", "parameters", "time is taken"),
        ("[nets.py:stack, dense]", "{representations: {layer: ['0', '3x']}}", "submodule '3x'"),
        ("dense", "{representations: {layer: hub}}", "a dense network has no layer 'hub'"),
        ("dense", "weights, parameters", "two things are called w1"),
    ],
)
def test_a_measure_that_fits_no_point_is_refused(network, extra, message, folder):
    with pytest.raises(semdyn.InputError, match=message):
        load(sweep(folder, f"{{module: {network}}}", extra))


def test_a_measure_that_says_nothing_is_taken_only_of_dense_networks(folder, monkeypatch):
    class Silent(Measure):
        name = "silent"
        variables: ClassVar = {"silence": Variable((), "nothing")}

        def measure(self, run):
            return {"silence": 0}

    monkeypatch.setitem(EXTRAS, "silent", Silent)
    points = load(sweep(folder, "{module: [dense, nets.py:Plain]}", "silent")).points
    assert [len(point.extra) for point in points] == [1, 0]


def test_twins_and_the_least_loss_come_from_the_hooks(folder, monkeypatch):
    """`Plain` from zero is a shallow network, whose modes relax as s(1 − (1 − λ)^epoch)."""

    def twins(self, task, settings, weights, time):
        return {"strength": task.modes.s * (1 - 0.98 ** (time[:, None] / 0.02))}

    path = sweep(folder, "{module: nets.py:Plain}", "similarity_structure")
    train = {"epochs": [20, 400], "momentum": [0, 0.1]}
    unaided = semdyn.simulate(path, train=train).isel(seed=0)
    assert unaided.converged.values.tolist() == [[False, False], [True, True]]
    assert unaided.strength_theory.isnull().all()
    assert unaided.behavioural_similarity.notnull().all()

    least = unaided.final_loss.sel(epochs=20, momentum=0).item()
    monkeypatch.setattr(ModuleArchitecture, "twins", twins)
    monkeypatch.setattr(ModuleArchitecture, "least_loss", lambda *_: least)
    runs = semdyn.simulate(path, train=train).isel(seed=0)
    plain = runs.sel(momentum=0)
    assert_allclose(plain.strength_theory, plain.strength, atol=1e-12)
    assert plain.converged.all()
    assert runs.strength_theory.sel(momentum=0.1).isnull().all()
