"""What planning learns of a module, how it starts, and what is refused."""

import pickle
import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from driving import write
from numpy.testing import assert_allclose, assert_array_equal
from plain_modules import GD, SGD, Plain, begun, named, on_path, phase_of, task_with
from torch import nn

from semdyn.engine.dynamics.network import Parameter, check_selection, select
from semdyn.engine.networks.probe import probe
from semdyn.engine.networks.unfused import unfused
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.train import train
from semdyn.errors import InputError
from semdyn.usercode import BoundFunction, UserFunction

MODULE = """import torch
from torch import nn
SHARED, TABLE = nn.Linear(6, 5), torch.ones(5, 6, dtype=torch.float64)
class Net({base}):
    def __init__(self, n_inputs, n_features):
        super().__init__()
        self.layer = nn.Linear(n_inputs, n_features)
        {setup}
    def forward(self, x):
        {first}
        return {result}
"""


def probed(folder, keys=GD, base="nn.Module", setup="pass", first="pass", result="self.layer(x)"):
    write(folder, MODULE.format(base=base, setup=setup, first=first, result=result), "net.py")
    code = BoundFunction.of(UserFunction.read("net.py:Net", folder), {})
    return probe(code, task_with(), Settings.of(keys).train)


def phase_from(spec, keys=GD):
    code, facts = {"module": spec.blueprint.code}, {"module": spec.to_json()}
    return Phase(task_with(), Settings.of(keys | {"module": "net.py:Net"}, code, facts))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"first": "y = 1 / 0"}, r"failed \(net.py, line 10: y = 1 / 0\): ZeroDivisionError"),
        ({"setup": "raise SystemExit"}, r"line 8: raise SystemExit"),
        ({"result": "self.layer(x).T"}, r"line 11: return self.layer\(x\).T.*\(5, 6\).*\(6, 5\)"),
        ({"result": "self.layer(x), x"}, "line 11: .* returns a tuple"),
        ({"result": "self.layer(x).long()"}, "returns a torch.int64"),
        ({"result": "self.layer(x.float())"}, "line 11: .*Leave out casts"),
        ({"result": "self.layer(x).detach()"}, "no gradient leads"),
        ({"result": "self.layer(x).squeeze()", "keys": SGD | {"batch_size": 5}}, r"shape \(5,\)"),
        ({"base": "object"}, "gives a Net, which is no torch.nn.Module"),
        ({"setup": "self.layer.requires_grad_(False)"}, "no parameter that learns"),
        (
            {"setup": "self.layer.bias.requires_grad_(False)", "first": "self.requires_grad_()"},
            "sets requires_grad of layer.bias in forward",
        ),
        (  # which would thaw in the next phase
            {
                "setup": "self.n = 0",
                "first": "self.n += 1; self.n == 1 and self.layer.bias.requires_grad_(False)",
            },
            "sets requires_grad of layer.bias in forward",
        ),
        ({"setup": "self.layer = SHARED"}, "all runs would share layer.weight"),
        ({"setup": "self.back = nn.Parameter(self.layer.weight.T)"}, "in the same memory"),
        ({"setup": "self.key = __import__('os').urandom(8)"}, "two values of key for one seed"),
        (
            {"setup": "self.w = nn.Parameter(torch.ones(torch.randint(1, 9, ())))"},
            "the shape of w depends on the seed",
        ),
        (
            {
                "setup": "self.past = []",
                "first": "self.past.append(0)",
                "result": "self.layer(x) / len(self.past)",
            },
            "what it keeps in past",
        ),
        (  # which shows only after many passes
            {
                "setup": "self.past = []",
                "first": "self.past.append(0)",
                "result": "self.layer(x) * (1 + (len(self.past) > 500))",
            },
            "what it keeps in past",
        ),
        (  # which shows only once the weights have moved
            {
                "setup": "self.register_buffer('old', None)",
                "first": "self.old = self.layer(x).detach() if self.old is None else self.old",
                "result": "self.layer(x) + self.old",
            },
            "what it keeps in old",
        ),
        (  # which would be drawn anew in each phase
            {
                "setup": "self.mask = None",
                "first": "self.mask = torch.rand(5) if self.mask is None else self.mask",
                "result": "self.layer(x) * self.mask",
            },
            "what it keeps in mask",
        ),
    ],
)
def test_refusals(tmp_path, parts, message):
    with pytest.raises(InputError, match=message) as refusal:
        probed(tmp_path, **parts)
    assert refusal.value.key == "module"


@pytest.mark.parametrize(
    ("first", "path", "reason", "no_flow"),
    [
        ("self.seen = x = self.layer.bias.sum() * x", "compiled", "", ""),
        ("vars(self).setdefault('log', []).append(len(x))", "compiled", "", ""),
        ("x = x.relu()", "compiled", "", ""),
        ("x = (x + self.layer.weight[0]).relu()", "compiled", "", "kinks of its relu"),
        ("x = (x + self.layer.weight[0]).cumprod(1)", "torch", "cumprod", ""),
        ("x = torch.eye(6).to_sparse() @ x", "torch", "sparse", ""),
        ("x = x if self.layer(x).sum() > 0 else -x", "loop", "numbers (net.py, line 10)", ""),
        ("x = x + torch.randn_like(x)", "loop", "random numbers", "random numbers"),
        ("x = x * __import__('random').random()", "loop", "random numbers", "random numbers"),
        ("y = self.layer(x); y.requires_grad and y.register_hook(abs)", "loop", "hooks", ""),
        ("x = x * (2 if self.training else 3)", "loop", "evaluation mode", ""),
        ("x = x * torch.tensor(2.0 + self.training)", "loop", "evaluation mode", ""),
    ],
)
def test_the_path_and_its_reason(tmp_path, first, path, reason, no_flow):
    spec = probed(tmp_path, first=first)
    assert spec.path == path
    assert reason in spec.reason and bool(reason) == bool(spec.reason)
    assert no_flow in spec.no_flow and bool(no_flow) == bool(spec.no_flow)
    assert pickle.loads(pickle.dumps(spec)) == spec == phase_from(spec).settings.module


def test_a_minibatch_of_all_items_is_probed_as_a_minibatch(tmp_path):
    result = "self.layer.weight.T[x.nonzero()[:, 1]]"
    assert probed(tmp_path, result=result).path == "torch"
    assert probed(tmp_path, SGD | {"batch_size": 6}, result=result).path == "loop"


def test_noise_in_the_backward_pass_is_new_at_each_step_and_each_runs_own(tmp_path):
    spec = probed(tmp_path, setup="self.layer.weight.register_hook(torch.randn_like)")
    assert "random numbers" in spec.no_flow
    problems = begun(phase_from(spec, GD | {"epochs": 16, "learning_rate": 1e-4}), 0, 1, 2)
    together, alone = train(problems).final, train(problems[2:]).final
    assert_array_equal(together[2], alone[0])
    moved = (together - [problem.state.values for problem in problems])[:, :30]
    assert moved.std() == pytest.approx(1e-4 * 4, rel=0.25)  # sixteen independent steps


@pytest.mark.usefixtures("float64")
def test_a_view_that_each_pass_replaces_trains_as_in_torch(tmp_path):
    spec = probed(tmp_path, setup="nn.utils.spectral_norm(self.layer)")
    [problem] = begun(phase_from(spec), 3)
    torch.manual_seed(3)
    module, targets = spec.blueprint.construct(), torch.tensor(task_with().table.values)
    for _ in range(GD["epochs"]):
        module.zero_grad()
        ((module(torch.eye(6)) - targets).square().sum() / 2).backward()
        for parameter in module.parameters():
            parameter.data -= GD["learning_rate"] * parameter.grad
    found = named(problem, train([problem]).final[0])
    for name, tensor in module.state_dict().items():
        assert_allclose(found[name], tensor, rtol=0, atol=1e-12)


def test_a_seed_that_the_probe_has_not_seen_is_not_trained_as_another(tmp_path):
    spec = probed(tmp_path, setup="self.late = torch.initial_seed() == 1000")
    begun(phase_from(spec), 999)
    with pytest.raises(InputError, match="late is the same for the first seeds, but not for"):
        begun(phase_from(spec), 1000)


@pytest.mark.parametrize("count", ["2**24 - 3", "torch.tensor(2**24 - 3)"])
def test_a_modules_own_count_does_not_silently_stop_in_float32(tmp_path, count):
    keys = GD | {"dtype": "float32"}
    spec = probed(tmp_path, keys, setup=f"self.count = {count}", first="self.count += 1")
    with pytest.raises(InputError, match=r"count has reached 16,777,217.*float64"):
        train(begun(phase_from(spec, keys), 0))


def test_training_leaves_the_callers_state_and_the_users_globals_alone(tmp_path):
    def state():
        numpy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy, random.getstate(), torch.get_default_dtype()

    code = probed(tmp_path, setup="self.layer.weight = nn.Parameter(TABLE)").blueprint.code
    before = state()  # after the file's top level, which draws numbers itself
    spec = probe(code, task_with(), Settings.of(GD).train)
    with torch.no_grad():
        train(begun(on_path(phase_from(spec), "loop"), 0, 1))
    assert state() == before
    [problem] = begun(phase_from(spec), 2)
    assert_array_equal(named(problem, problem.state.values)["layer.weight"], 1)


def test_names_and_numbers_find_parameters():
    [problem] = begun(phase_of(task_with(), GD, "shared reservoir"), 0)
    network = problem.layout.network

    def found(which):
        return [network.parameters[n].name.removeprefix("blocks.") for n in network.select(which)]

    assert found(1) == found("encode") == ["encode.weight", "encode.bias"]
    assert found("blocks.0.second") == ["0.first.weight", "0.second.bias"]
    assert found("blocks.1") == ["1.loop"]
    assert found("blocks.1.mask") == ["1.mask"]
    with pytest.raises(InputError, match="Did you mean encode"):
        network.select("encoder")
    with pytest.raises(InputError, match="no layer 6 among 5"):
        network.select(6)


def test_a_number_is_a_sequentials_name_only_if_it_is_no_layers():
    def sequential(*names):
        return [Parameter(f"{name}.weight", (2, 2), n) for n, name in enumerate(names, 1)]

    spaced, adjacent = sequential(0, 2, 4), sequential(0, 1, 2)
    for numbers in ["0", 2, 4], [1, "2", 3]:
        check_selection(spaced, numbers)
        assert [select(spaced, number) for number in numbers] == [(0,), (1,), (2,)]
    assert select(adjacent, 1) == select(adjacent, "0") == (0,)
    with pytest.raises(InputError, match=r"0 is a submodule's name, but 1 .* such as 1\.weight"):
        check_selection(adjacent, ["0", 1])


@pytest.mark.usefixtures("float64")
def test_init_std_draws_all_that_learns():
    task = task_with()
    [problem] = begun(phase_of(task, GD | {"init_std": 0.01}, "reservoir", width=30), 7)
    start, own = named(problem, problem.state.values), Plain(task.table, 7, "reservoir", width=30)
    assert_array_equal(start["blocks.0.loop"], own.module.blocks[0].loop)
    for name in ("encode.weight", "encode.bias", "decode.weight"):
        assert np.sqrt(np.mean(start[name] ** 2)) == pytest.approx(0.01, rel=0.3)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", ["start.pt", "start.npz"])
def test_a_file_sets_the_start_by_the_names_of_the_state_dict(tmp_path, name):
    task, blocks = task_with(), "shared reservoir"
    given, plain = (Plain(task.table, seed, blocks) for seed in (99, 1))
    given.module.blocks[1].ramp *= 2
    torch.save(given.module.state_dict(), tmp_path / "start.pt")
    np.savez(tmp_path / "start.npz", **given.module.state_dict())
    phase = phase_of(task, GD, blocks, OwnStart.read(name, {}, tmp_path))
    [problem] = begun(on_path(phase, "torch"), 1)
    plain.module.load_state_dict(given.module.state_dict())
    plain.train(GD).assert_equals(named(problem, train([problem]).final[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder.bias": np.zeros(4)}, "no place for encoder.bias. Did you mean encode.bias"),
        ({"encode.bias": np.zeros(3)}, r"shape \(3,\), and the module needs \(4,\)"),
        ({"encode.bias": np.full(4, np.inf)}, "not finite"),
        ({"encode.bias": None}, "it has no encode.bias"),
        ({"blocks.0.second.weight": np.ones((4, 4))}, "are one parameter"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(change, message):
    task = task_with()
    arrays = {n: t.numpy() for n, t in Plain(task.table, 0, "shared").module.state_dict().items()}
    arrays = {name: array for name, array in (arrays | change).items() if array is not None}
    with pytest.raises(InputError, match=message) as refusal:
        phase_of(task, GD, "shared", OwnStart(attachment=arrays))
    assert refusal.value.key == "init"


def test_a_pickled_object_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"w1": Marker()}, tmp_path / "code.pt")
    torch.save({"epoch": 3, "model": {}}, tmp_path / "checkpoint.pt")
    write(tmp_path, "no tensors", "text.pt")
    for name in ("code.pt", "checkpoint.pt", "text.pt"):
        with pytest.raises(InputError, match=r"torch.save\(module.state_dict"):
            OwnStart.read(name, {}, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.RNN, {"nonlinearity": "relu", "bias": False}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"num_layers": 2, "proj_size": 2}),
        (nn.RNNCell, {}),
        (nn.GRUCell, {"bias": False}),
        (nn.LSTMCell, {}),
    ],
)
def test_unfused_layers_equal_torchs_own(kind, options):
    torch.manual_seed(0)
    layer = kind(3, 4, **options)
    inputs, results = torch.randn((5, 3) if "Cell" in kind.__name__ else (2, 5, 3)), []
    for context in nullcontext, unfused:
        with context():
            results.append(layer(inputs))
    torch.testing.assert_close(*results, rtol=0, atol=1e-14)
    with unfused():
        tensors = {name: torch.stack([p, p]) for name, p in layer.named_parameters()}
        both = torch.vmap(lambda own: torch.func.functional_call(layer, own, (inputs,))[0])(tensors)
    assert_allclose(both[1].detach(), results[0][0].detach(), atol=1e-14)
