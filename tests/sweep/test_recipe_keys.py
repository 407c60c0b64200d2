"""The keys of a training recipe, from a sweep file to its results."""

import re

import numpy as np
import pytest
from driving import CHECKOUT, write
from numpy.testing import assert_allclose

import semdyn
from semdyn.errors import InputError
from semdyn.sweep.expansion import load

GUIDE = (CHECKOUT / "docs" / "guide" / "phases.md").read_text()
CODE = """\
import random
import torch

def squared(outputs, targets, scale=0.5):
    return scale * (outputs - targets) ** 2

def summed(outputs, targets):
    return (outputs - targets).square().sum()

def misspelled(outputs, targets):
    return (outputs - targets).sqare()

def detached(outputs, targets):
    return outputs.detach() - targets

def by_item(outputs, targets):
    return (outputs - targets).square().sum(1)

def contrastive(outputs, targets):
    return -(outputs @ targets.T).log_softmax(1).diagonal()

def absolute(outputs, targets):
    return (outputs - targets).abs()

def huber(outputs, targets):
    return torch.nn.functional.huber_loss(outputs, targets, reduction="none", delta=0.01)

def noisy(outputs, targets):
    return (outputs - targets - torch.randn_like(outputs)) ** 2

def heavy_ball(gradient, slots, momentum=0.9):
    velocity = momentum * slots[0] + gradient
    return velocity, (velocity, slots[1])

def forgetful(gradient, slots):
    return gradient

def for_matrices(gradient):
    rows, columns = gradient.shape
    return gradient

def stateful(gradient, seen=[]):
    seen.append(1)
    return gradient * len(seen)

def halving(progress, after=0.5):
    return 1 if progress < after else 0.5

def negative(progress):
    return 0.5 - progress

def jittering(progress):
    return random.random()

def zero(progress):
    return 0

def mean(outputs, targets):
    return (outputs - targets) ** 2 / outputs.numel()
"""
GD = {"algorithm": "gd", "learning_rate": 0.1, "epochs": 40}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def eager(monkeypatch):
    """Spares a short run its compilation."""
    monkeypatch.setenv("SEMDYN_COMPILED", "0")


def sweep_of(train, data=None, network=None, **more):
    data, network = {"model": "four_items"} | (data or {}), {"eps0": 0.01} | (network or {})
    return {"data": data, "network": network, "train": train, **more}


def points_of(folder, *arguments, **more):
    return load(write(folder, str(sweep_of(*arguments, **more)))).points


def block_after(heading, language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE[GUIDE.index(heading) :], re.DOTALL)[1]


def test_the_guides_own_recipe_learns_and_its_axis_shares_one_program(folder):
    from semdyn.engine.compiler.trainer import _compiled

    (folder / "recipe.py").write_text(block_after("### Your own", "python"))
    before = _compiled.cache_info().misses
    result = semdyn.simulate(write(folder, block_after("### Your own", "yaml")))
    assert _compiled.cache_info().misses == before + 1
    assert result.delta.values.tolist() == [0.3, 3]
    assert (result.final_loss < 1e-4).all()
    assert result.loss.isel(snapshot=0).diff("delta") > 1
    assert result.t_half_theory.isnull().all()


def test_the_guides_long_blocks_forget_more(folder):
    result = semdyn.simulate(write(folder, block_after("## Rates and blocks", "yaml")))
    assert (result.status == 0).all()
    assert_allclose(result.time.isel(snapshot=1), 0.5, atol=0.05)
    assert_allclose(result.time.isel(snapshot=-1), 60, atol=0.05)
    assert (result.epoch.isel(snapshot=-1) == 1199).all()  # 0.1 × (E + 1)/2 = 60
    assert (result.final_loss.diff("block_epochs") > 0).all()


def test_own_functions_in_phases_give_what_the_built_in_ones_do(eager):
    phases = {"first": {}, "second": {"momentum": [0.2, 0.6]}}
    more = {"phases": phases, "record": {"extra": ["sharpness"], "snapshots": 3}}
    ours = semdyn.simulate(sweep_of(GD | {"momentum": 0.5}, **more))
    own = GD | {"objective": "mine.py:squared", "optimizer": "mine.py:heavy_ball", "momentum": 0.5}
    found = semdyn.simulate(sweep_of(own, **more))
    assert_allclose(found.sharpness, ours.sharpness, rtol=1e-6)
    for name in "loss", "t_half":
        assert_allclose(found[name], ours[name], rtol=1e-9, atol=1e-12)


def test_a_phase_begins_when_the_rates_before_it_add_up(eager):
    train = GD | {"schedule": "mine.py:halving", "after": [0.25, 0.5], "rate_factor": {1: 0.5}}
    result = semdyn.simulate(sweep_of(train, phases={"first": {}, "second": {"warmup": 4}}))
    assert_allclose(result.phase_start.sel(phase="second"), [2.5, 3])
    assert_allclose(result.time.isel(snapshot=-1).sel(after=0.5).squeeze(), [3, 3 - 0.15])


def test_a_schedule_that_reads_a_file_follows_it_from_one_plan_to_the_next(folder):
    (folder / "read.py").write_text("def f(progress):\n    return float(open('f.txt').read())\n")
    for factor in 0.5, 2:
        (folder / "f.txt").write_text(str(factor))
        phases = {"look": {"epochs": 0}, "learn": {}}
        *_, point = points_of(folder, GD | {"schedule": "read.py:f"}, phases=phases)
        assert point.settings.duration == pytest.approx(factor * 4)


def test_equal_factors_on_the_flow_rescale_its_time():
    plain = semdyn.simulate(sweep_of({}))
    factors = semdyn.simulate(sweep_of({"rate_factor": {1: 0.25, "w2": 0.25}}))
    assert_allclose(factors.t_tot, 4 * plain.t_tot, rtol=1e-6)
    assert factors.converged.all()
    assert plain.t_half_theory.notnull().any()
    assert factors.t_half_theory.isnull().all()


def test_defaults_that_are_spelled_out_keep_the_id(folder):
    spelled = {"schedule": "constant", "warmup": 0, "rate_factor": {1: 1}}
    assert points_of(folder, GD | spelled)[0].id == points_of(folder, GD)[0].id


def test_t_first_is_the_first_snapshot_of_the_flow(folder):
    record = {"spacing": "log", "t_first": 1e-5, "snapshots": 8}
    (point,) = points_of(folder, {"t_max": 10}, record=record)
    assert_allclose(point.settings.snapshot_clocks(), np.append(0, 10.0 ** np.arange(-5, 2)))


def test_a_loss_with_a_continuous_gradient_has_a_flow(folder):
    assert points_of(folder, {"objective": "mine.py:huber", "t_max": 1})


def own(key, name, **train):
    return {"train": GD | {key: f"mine.py:{name}"} | train}


SOFTMAX = {"output_activation": "softmax"}
REFUSED = [
    (own("objective", "summed"), r"line 8: return .*sum\(\)\) returned a single number"),
    (own("objective", "misspelled"), r"\(mine.py, line 11: return .*sqare"),
    (own("objective", "detached"), "has no gradient"),
    (own("objective", "noisy"), "draws random numbers"),
    (own("objective", "by_item") | {"data": {"holdout": 0.2}}, "Return each entry's loss"),
    (own("objective", "contrastive") | {"data": {"test_items": ["oak"]}}, "depend on the others"),
    (
        own("objective", "mean", algorithm="sgd", batch_size=4) | {"data": {"test_items": ["oak"]}},
        "depend on the number of items",
    ),
    ({"train": {"objective": "mine.py:absolute", "t_max": 1}}, "has a kink"),
    ({"train": {"objective": "mine.py:squared"}}, "no theory of mine.py:squared can choose t_max"),
    (own("optimizer", "heavy_ball", learning_rate="auto"), "Give learning_rate"),
    (own("optimizer", "forgetful"), "It takes slots"),
    (own("optimizer", "for_matrices") | {"network": {"bias": True}}, "line 39.*each vector"),
    (own("optimizer", "stateful"), "two results for the same arguments"),
    (own("schedule", "negative"), "gives -0.025 at progress 0.525"),
    (own("schedule", "jittering"), "two factors for one progress"),
    (own("schedule", "zero"), "0 in every epoch"),
    ({"train": GD | {"schedule": "cosin"}}, "cosine"),
    ({"train": GD | {"schedule": "linear", "epochs": 10**8}}, "limit with a schedule"),
    ({"train": {"schedule": "linear"}}, "needs algorithm: gd or sgd"),
    ({"train": {"rate_factor": {3: 1}}}, "rate_factor.*no layer 3"),
    ({"train": {"rate_factor": {"hub": 2}}}, "rate_factor.*no parameters under 'hub'"),
    ({"train": {"rate_factor": {1: 0}}}, "auto cannot wait"),
    ({"train": GD | {"rate_factor": {1: 0}, "frozen": [2]}}, "nothing would learn"),
    ({"train": {}, "data": {"blocks": ["oak", "rose"]}}, "the flow has none"),
    ({"train": {}, "record": {"t_first": 1}}, "needs spacing: log"),
    ({"train": GD, "record": {"t_first": 4, "spacing": "log"}}, "not before the end"),
    ({"train": {}, "network": {"activation": "softmax"}}, "'softmax' is not known"),
    (
        {"train": {"objective": "cross_entropy"}, "network": SOFTMAX, "data": {"center": "items"}},
        "values of 0 or more",
    ),
    ({"train": GD, "network": SOFTMAX, "record": {"extra": ["induction"]}}, "induction"),
    ({"train": {}, "network": SOFTMAX}, "softmax with the squared error.*Give t_max"),
]


@pytest.mark.parametrize(("keys", "message"), REFUSED, ids=lambda value: str(value)[:30])
def test_what_cannot_train_is_refused_by_the_plan(keys, message, folder):
    with pytest.raises(InputError, match=message):
        points_of(folder, **keys)
