"""The keys of a module and of the user's training functions, and what planning makes of them."""

import pytest
from driving import write

import semdyn
from semdyn import InputError
from semdyn.engine.networks import builtin, probe
from semdyn.engine.networks.module import ModuleArchitecture
from semdyn.planning.cutting import cut
from semdyn.planning.options import JobOptions
from semdyn.sweep.expansion import load
from semdyn.usercode import InstalledFunction, UserFunction

# Its noise keeps it on the loop path, whose probe is the quickest.
CODE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, n_inputs, n_features, hidden=2, depth=None, bias=True, widths=(1,), gain=1.):
        super().__init__()
        self.first, self.last = nn.Linear(n_inputs, 3), nn.Linear(3, n_features)
    def forward(self, x):
        return self.last(nn.functional.dropout(self.first(x), 0.1, self.training))

class Bare(Net):
    def __init__(self, n_inputs, n_features):
        super().__init__(n_inputs, n_features)

def smooth(outputs, targets, scale=1.0, power=2):
    return scale * (outputs - targets) ** power

def heavy(gradient, momentum=0.5, power=1):
    return gradient * (1 + momentum) + 0 * torch.randn_like(gradient)
"""
FOUR = "data: {model: four_items}\n"
GD = "train: {algorithm: gd, learning_rate: 0.05, epochs: 2}\n"
NET = FOUR + GD + "network: {module: mine.py:Net}\n"


@pytest.fixture
def sweep(tmp_path):
    write(tmp_path, CODE, "mine.py")
    return lambda text, *settings: load(write(tmp_path, text), settings)


def arguments(sweep, key="module"):
    codes = (point.settings.code for point in sweep.points)
    return [code[key].arguments if key in code else None for code in codes]


def test_a_parameter_takes_whatever_yaml_gives_even_under_a_dense_keys_name(sweep):
    settings = ["hidden=[4, [2, 3], null]", "depth={1: gelu}", "bias=false", "widths=[5, 1e-3]"]
    made = sweep(NET + "exclude: [{hidden: null}]", *settings)
    fixed = {"depth": {1: "gelu"}, "bias": False, "widths": [5, 0.001]}
    assert arguments(made) == [fixed | {"hidden": 4}, fixed | {"hidden": [2, 3]}]
    assert made.dimensions == [{"hidden": (4, "[2, 3]", "null")}]
    assert all(point.network == {"module": "mine.py:Net"} for point in made.points)


def test_parameters_are_zipped_sampled_and_refined(sweep):
    zipped = sweep(NET + "zip: [[hidden, widths]]", "hidden=[3, 4]", "widths=[[1, 2], [3]]")
    assert arguments(zipped) == [{"hidden": 3, "widths": [1, 2]}, {"hidden": 4, "widths": [3]}]
    drawn = sweep(NET + "sample: 2", "gain={uniform: [2, 3]}")
    assert [2 < given["gain"] < 3 for given in arguments(drawn)] == [True, True]
    refine = "refine: {measure: final_loss, axis: hidden, precision: 1, max_runs: 99}"
    candidates = sweep(NET + refine, "hidden=[3, 4, 6]").candidates
    assert [given["hidden"] for given in arguments(candidates)] == [3, 4, 5, 6]


def test_a_default_that_is_written_out_keeps_the_id(sweep):
    assert sweep(NET, "gain=1", "hidden=2").points[0].id == sweep(NET).points[0].id


def test_each_network_on_an_axis_gets_the_keys_that_it_takes(sweep):
    network = "{module: [dense, mine.py:Net, mine.py:Bare], hidden: [3, 4], activation: tanh}"
    made = sweep(FOUR + GD + f"network: {network}")
    assert arguments(made) == [None, None, {"hidden": 3}, {"hidden": 4}, {}]
    assert made.cells == [0, 1, 2, 3, 4, 4]
    assert [point.network.get("activation") for point in made.points] == ["tanh"] * 2 + [None] * 3
    dense = sweep(FOUR + GD + "network: {hidden: 3, activation: tanh}")
    assert made.points[0].id == dense.points[0].id


def test_a_summary_has_no_coordinate_of_the_dense_network(sweep, tmp_path):
    result = semdyn.simulate(write(tmp_path, NET), network={"hidden": 5, "widths": [1, 2]})
    assert not {"depth", "init", "eps0"} & result.coords.keys()
    assert (result.hidden, result.widths, result.module) == (5, "[1, 2]", "mine.py:Net")
    assert "description" not in result.hidden.attrs
    mixed = semdyn.simulate(write(tmp_path, NET), network={"module": ["dense", "mine.py:Net"]})
    assert mixed.depth.fillna(0).values.tolist() == [2, 0]
    assert mixed.init.values.tolist() == ["gaussian", ""]


def test_a_phase_is_labelled_with_the_users_value_even_at_its_default(sweep, tmp_path):
    train, phases = {"optimizer": "mine.py:heavy", "momentum": 0.5}, {"a": {}, "b": {"momentum": 2}}
    result = semdyn.simulate(write(tmp_path, NET), train=train, phases=phases)
    assert result.momentum.values.tolist() == [0.5, 2]


def test_a_phase_changes_a_function_or_one_of_its_parameters(sweep):
    phases = "{a: {}, b: {momentum: 0.1}, c: {optimizer: plain}, d: {objective: mine.py:smooth}}"
    settings = ["optimizer=mine.py:heavy", "momentum=0.2", "d_scale=3"]
    made = sweep(NET + f"phases: {phases}", *settings)
    assert arguments(made, "optimizer") == [
        {"momentum": m} if m else None for m in (0.2, 0.1, None, 0.2)
    ]
    assert arguments(made, "objective") == [None, None, None, {"scale": 3}]
    assert {point.settings.train.momentum for point in made.points} == {0}
    assert len({point.data_id for point in made.points}) == 1  # `scale` is also a key of data


def test_a_key_of_both_goes_to_the_built_in_optimiser_and_to_the_users(sweep):
    made = sweep(NET, "optimizer=[plain, mine.py:heavy]", "momentum=0.2")
    assert arguments(made, "optimizer") == [None, {"momentum": 0.2}]
    assert [point.settings.train.momentum for point in made.points] == [0.2, 0]


def test_a_module_is_probed_once_for_a_thousand_rates(sweep, monkeypatch):
    calls, real = [], probe.probe
    monkeypatch.setattr(probe, "probe", lambda *given: calls.append(given) or real(*given))
    assert len(sweep(NET, "learning_rate={geomspace: [0.001, 0.1, 1000]}").points) == 1000
    assert len(calls) == 1


class Knowing(ModuleArchitecture):
    def auto(self, task, settings):
        return {"learning_rate": 0.1234, "t_max": task.shape.n_items + 0.01}

    def largest_step(self, task, settings):
        return 0.5


def test_a_built_in_modules_hooks_choose_auto_and_limit_the_step(sweep, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "Net", UserFunction.read("mine.py:Net", tmp_path).function)
    monkeypatch.setitem(builtin.MODULES, "net", InstalledFunction(f"{__name__}:Net"))
    monkeypatch.setitem(builtin.ARCHITECTURES, "net", f"{__name__}:Knowing")
    text = FOUR + "network: {module: net, gain: 2}\ntrain: {algorithm: gd}"
    [point] = sweep(text).points
    assert (point.train["learning_rate"], point.train["t_max"]) == (0.12, 4.1)
    assert point.settings.code["module"].arguments == {"gain": 2}
    assert sweep(text, "learning_rate=0.7", "momentum=0.5").points
    with pytest.raises(InputError, match=r"unstable step .* learning_rate < 0\.5"):
        sweep(text, "learning_rate=0.5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOUR + "network: {module: net, gain: 2}", r"network.module: 'net' is not known.*Name\."),
        (FOUR + "network: {module: mine.py:Nett}", "no class Nett. Did you mean Net"),
        (NET.replace("Net}", "Net, gian: 2}"), "network.gian: .*Did you mean gain"),
        (NET.replace("Net}", "Bare, hidden: 2}"), "network.hidden: applies to no point"),
        (NET.replace("Net}", "Net, eps0: 0.1}"), "network.eps0: .*a module has init_std"),
        (NET.replace("Net}", "Net, init: balanced}"), "network.init: .*A module starts itself"),
        (NET.replace("Net}", "Net, init: none.pt}"), "network.init: .*No such file"),
        (
            FOUR + "network: {module: mine.py:Net}\ntrain: {algorithm: sgd}",
            "Give learning_rate and epochs or t_max under train",
        ),
        (FOUR + "network: {module: mine.py:Net}\ntrain: {t_max: 1}", "algorithm: .*has no flow"),
        (NET + "phases: {a: {frozen: [frist]}}", "phases.a.frozen: .*Did you mean first"),
        (NET + "phases: {a: {frozen: [first, 2]}}", "phases.a.frozen: nothing would learn"),
        (NET + "phases: {a: {weight_noise: 1, lesion_layer: 3}}", "a.lesion_layer: .*no layer 3"),
        (NET + "phases: {a: {gain: 2}}", "phases.a.gain: all phases share it"),
        (NET + "phases: {a: {optimizer: adma}}", "phases.a.optimizer: .*Did you mean adam"),
        (
            NET + "phases: {a: {objective: mine.py:smooth, optimizer: mine.py:heavy, power: 2}}",
            "phases.a.power: the objective and the optimizer both have",
        ),
    ],
)
def test_mistakes_are_refused(sweep, text, message):
    with pytest.raises(InputError, match=message):
        sweep(text)


def test_a_loop_stays_on_the_cpu_however_long_it_is(sweep):
    profile = {"jobs": 100, "set-resources": {"train": {"gpu": 1}, "train_cpu": {}}}
    made = sweep(NET + "seeds: 2000", "module=[dense, mine.py:Net]", "epochs=10000000")
    jobs = cut([(p, made.seeds) for p in made.points], JobOptions(device="auto", profile=profile))
    devices = {(p.settings.network.module, job.device) for job in jobs for p in job.points}
    assert devices == {("dense", "cuda"), ("mine.py:Net", "cpu")}
