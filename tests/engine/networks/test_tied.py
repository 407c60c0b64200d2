"""`module: tied`: its shortcuts against plain torch, its theory, and what it refuses."""

import re
from dataclasses import replace
from pathlib import Path

import fake_cards
import numpy as np
import pytest
import realdata
import torch
from numpy.testing import assert_allclose
from plain_phases import optimizer_for
from scipy.integrate import solve_ivp

import semdyn
from semdyn import InputError
from semdyn.cli.init import EXAMPLES
from semdyn.data import Table
from semdyn.engine.networks.builtin import MODULES
from semdyn.engine.networks.probe import probe
from semdyn.engine.networks.tied import architecture, shortcuts, task
from semdyn.engine.networks.tied.module import Tied
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.train import begin, train
from semdyn.job.work import ShardWork
from semdyn.planning.cutting import cut
from semdyn.planning.options import JobOptions, local_options
from semdyn.sweep.expansion import expand
from semdyn.usercode import BoundFunction

TIED = architecture.TiedArchitecture()
GD = {"algorithm": "gd", "learning_rate": 0.01, "epochs": 7, "modes": 3, "snapshots": 2}
# A form of training, as a network's `rotated`.
FORMS = {"eigenbasis": True, "written out": False, "plain": None}
COUNTS = np.array([[9, 4, 1, 1], [4, 1, 3, 1], [1, 3, 9, 2], [1, 1, 2, 9]])
P = COUNTS / COUNTS.sum()
Q = np.outer(P.sum(0), P.sum(0))
M = 2 * (P - Q) / (P + Q)
EIGENVALUES = [2.348384, 1.578597, -0.751030, -1.270669]
SKEWED_START = 0.1 * np.array([[1, 0], [0, 1], [1, 1], [-1, 2.0]])
OWN_TABLE = """
import numpy as np
from semdyn.data import Table

def table():
    return Table(**{name: np.array(part) for name, part in %r.items()})
"""


@pytest.fixture(autouse=True)
def on_torch(monkeypatch):
    """Spares short runs the compiler. Tests with the fixture `path` take both paths."""
    monkeypatch.setenv("SEMDYN_COMPILED", "0")


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", "1")


def symmetric(size, seed):
    values = np.random.default_rng(seed).normal(size=(size, size)) / 3
    return values + values.T


def phase_of(table, keys, **arguments):
    found = table if isinstance(table, task.EigenTask) else TIED.task(table)
    code = BoundFunction.of(MODULES["tied"], {"hidden": 4, "eps0": 0.3} | arguments)
    settings = Settings.of({"module": "tied", **keys}, {"module": code})
    spec = TIED.probed(lambda task, start: probe(code, task, settings.train), found, None)
    return Phase(found, replace(settings, facts={"module": spec.to_json()}))


class Plain:
    """One run of the module's own forward pass, by autograd and `torch.optim`."""

    def __init__(self, size, seed):
        torch.manual_seed(seed)
        self.module, self.optimizer = Tied(size, hidden=4, eps0=0.3), None
        self.weight, self.order = self.module.embed.weight, np.random.default_rng([2, seed])

    def loss(self, table, keys, items=slice(None)):
        outputs = self.module(torch.eye(len(table.values))[items])
        if "output_activation" in keys:
            outputs = outputs.sigmoid()
        losses = (outputs - torch.tensor(table.values[items])) ** 2 / 2
        for factor in table.entry_weights, table.observed:
            if factor is not None:
                losses = losses * torch.tensor(factor[items])
        return losses.sum()

    def train(self, table, keys, intact):
        size, mask = len(table.values), torch.tensor(intact.get(0, True))
        self.optimizer = optimizer_for(keys, [self.weight], self.optimizer)
        for part in self.weight.data, *self.optimizer.state[self.weight].values():
            if part.ndim:
                part *= mask
        for _ in range(keys["epochs"]):
            batches = [np.arange(size)]
            if keys["algorithm"] == "sgd":
                batches = np.argsort(self.order.random(size)).reshape(-1, keys["batch_size"])
            for items in batches:
                self.weight.grad = None
                self.loss(table, keys, items).backward()
                decay = keys.get("weight_decay", 0) * len(items) / size
                self.weight.grad = mask * (self.weight.grad + decay * self.weight.detach())
                self.optimizer.step()


def assert_trains_as_plain_torch(*steps):
    """Each step is a table, its keys, and the form of training that it must get."""
    plain, state, tasks = Plain(len(steps[0][0].values), seed=5), None, {}
    for table, keys, form in steps:
        keys = GD | keys
        phase = phase_of(tasks.setdefault(table, TIED.task(table)), keys)
        problem = continue_run(state, phase) if state else start_runs([(phase, 5)])[0]
        assert getattr(problem.layout.network, "rotated", None) is FORMS[form]
        outcome = train([problem])
        state = problem.end(outcome.final[0])
        plain.train(table, keys, state.intact)
        weights = plain.weight.detach().numpy()
        assert_allclose(state.weights[0], weights, rtol=0, atol=1e-10)
        assert_allclose(outcome.loss[0, -1], plain.loss(table, keys).item(), rtol=1e-10)
        if table.observed is None and "output_activation" not in keys:
            vectors = np.linalg.eigh(table.values)[1][:, :-4:-1]
            assert_allclose(
                outcome.strength[0, -1], np.sum((weights @ vectors) ** 2, 0), atol=1e-10
            )


def test_the_shortcuts_train_as_plain_torch_through_phases(path, float64):
    first, second = Table(symmetric(6, 0)), Table(symmetric(6, 1))
    weighted = replace(second, entry_weights=np.random.default_rng(2).random((6, 6)))
    momentum = {"momentum": 0.5, "weight_decay": 0.1}
    assert_trains_as_plain_torch(
        (first, momentum, "eigenbasis"),
        (first, momentum, "eigenbasis"),
        (second, momentum, "eigenbasis"),
        (weighted, momentum, "written out"),
        (second, {"optimizer": "adam"}, "written out"),
    )


def test_other_training_falls_back(float64):
    table = Table(symmetric(6, 0))
    weighted = replace(table, entry_weights=np.random.default_rng(2).random((6, 6)))
    assert_trains_as_plain_torch(
        (table, {"algorithm": "sgd", "batch_size": 2}, "plain"),
        (table, {}, "eigenbasis"),
        (weighted, {"algorithm": "sgd", "batch_size": 3}, "plain"),
        (replace(table, observed=symmetric(6, 3) > -0.3), {}, "written out"),
        (table, {"lesion_weights": 0.25}, "written out"),
        (weighted, {"lesion_units": 0.25, "optimizer": "adam"}, "written out"),
    )
    assert_trains_as_plain_torch((table, {"output_activation": "sigmoid"}, "plain"))


def test_a_large_table_takes_strips_and_only_leading_modes(monkeypatch, float64):
    monkeypatch.setattr(shortcuts, "STRIP", 8)
    monkeypatch.setattr(architecture, "MAX_PROBED", 8)
    for name in "FULL_SVD_LIMIT", "MAX_DENSE_ITEMS", "LEADING":
        monkeypatch.setattr(task, name, 8)
    table = Table(symmetric(30, 0))
    weighted = replace(table, entry_weights=np.random.default_rng(2).random((30, 30)))
    assert_trains_as_plain_torch(
        (weighted, {}, "written out"),
        (table, {}, "written out"),
        (table, {"algorithm": "sgd", "batch_size": 10}, "plain"),
    )
    assert TIED.task(table).lowest == pytest.approx(np.linalg.eigvalsh(table.values)[0])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_job_decomposes_once_and_a_large_table_never_whole(monkeypatch, tmp_path, weighted):
    words = np.random.default_rng(0).integers(0, 100, 5000)
    (tmp_path / "text.txt").write_text(" ".join(map(str, words)))
    data = {"model": "corpus", "path": str(tmp_path / "text.txt"), "vocabulary": 100}
    monkeypatch.setattr(task, "FULL_SVD_LIMIT", 99)
    sweep = {"data": data | {"weighted": weighted}, "network": {"module": "tied", "hidden": [2, 3]}}
    sweep |= {"train": {"algorithm": "gd", "learning_rate": 1e-3, "epochs": 2}}
    points = expand({"name": "a"} | sweep, Path()).points
    calls = []

    def count(name, function):
        def counted(matrix, *more, **options):
            calls.extend([name] if min(matrix.shape) == 100 else [])
            return function(matrix, *more, **options)

        monkeypatch.setattr(np.linalg, name, counted)

    for name in "svd", "eigh", "eigvalsh", "svdvals":
        count(name, getattr(np.linalg, name))
    [manifest] = cut([(point, range(3)) for point in points], JobOptions())
    work = ShardWork(manifest, "cpu")
    while not work.finished:
        work.step()
    assert not work.errors and calls == ([] if weighted else ["eigh"])


def test_the_plan_sends_a_weighted_sweep_of_10000_words_to_a_gpu(monkeypatch):
    """Planning from so large a text takes long, so a small point is given its shape."""
    text = {"model": "corpus", "path": "village.txt", "weighted": True}
    keys = {"algorithm": "gd", "learning_rate": 1e-6, "epochs": 1000}
    sweep = {"name": "a", "data": text, "network": {"module": "tied", "hidden": 200}, "train": keys}
    [small] = expand(sweep, EXAMPLES).points
    large = task.EigenTask(Table(np.broadcast_to(0.0, (10_000, 10_000))))
    facts = phase_of(large, keys, hidden=200).settings.facts
    point = replace(small, shape=[10_000, 10_000], facts=facts)
    assert point.layout.shapes == [(200, 10_000)]
    fake_cards.install(monkeypatch, fake_cards.A100)
    rules = {"jobs": 100, "set-resources": {"train": {"gpu": 1}, "train_cpu": {}}}
    for options in local_options(cores=2, memory_gb=32), JobOptions(device="auto", profile=rules):
        assert {job.device for job in cut([(point, range(16))], options)} == {"cuda"}


def test_weighted_runs_share_their_table():
    table = Table(symmetric(20, 0), entry_weights=np.ones((20, 20)))
    phase = phase_of(table, GD)
    constants = begin(start_runs([(phase, seed) for seed in range(5)])).constants
    assert {constants[n].untyped_storage().nbytes() for n in ("targets", "importance")} == {3200}


@pytest.fixture
def simulate(tmp_path):
    """Train on a table given as arrays, from a start W if there is one."""

    def run(values, start=None, parts=(), network=(), train=(), data=(), **sections):
        parts = {name: part.tolist() for name, part in {"values": values, **dict(parts)}.items()}
        (tmp_path / "own.py").write_text(OWN_TABLE % parts)
        network = {"module": "tied", **dict(network)}
        if start is not None:
            np.savez(tmp_path / "start.npz", **{"embed.weight": start.T})
            network |= {"hidden": start.shape[1], "init": str(tmp_path / "start.npz")}
        data = {"model": f"{tmp_path / 'own.py'}:table", **dict(data)}
        sections = {"seeds": 1, "record": {"snapshots": 5}} | sections
        found = semdyn.simulate(data=data, network=network, train=dict(train), **sections)
        return found.isel(seed=0)

    return run


def test_negative_modes_are_never_learned(compiled, simulate):
    start = 0.1 * np.linalg.eigh(M)[1]
    run = simulate(M, start, train={"t_max": [1, 8]})
    assert_allclose(run.singular_value[0], EIGENVALUES, atol=1e-6)
    assert run.singular_value_theory.isnull().all()
    for suffix in "", "_theory":
        strengths = run[f"final_strength{suffix}"][0]
        assert_allclose(strengths, [2.303536, 1.229506, 0.000490, 0.000062], atol=1e-6)
        assert_allclose(run[f"final_loss{suffix}"][1] / 2, 0.544661, atol=1e-6)
        assert run[f"t_half{suffix}"][1].notnull().values.tolist() == [True, True, False, False]
    assert run.converged.values.tolist() == [False, True]


def test_the_checked_values_from_a_skewed_start(simulate):
    record = {"snapshots": 2, "extra": ["parameters"]}
    run = simulate(M, SKEWED_START, train={"t_max": 1}, record=record)
    assert_allclose(np.sum(run["embed.weight"][-1, :, 0] ** 2), 1.177866, atol=1e-6)
    assert_allclose([run.final_loss / 2, run.final_loss_theory / 2], 0.620440, atol=1e-6)


def test_a_weighted_loss_has_its_optimum_and_no_twin(simulate):
    parts = {"entry_weights": np.outer([2, 1, 1, 0.5], [2, 1, 1, 0.5])}
    run = simulate(M, SKEWED_START[:, :1], parts, train={"t_max": [0.1, 12]})
    assert_allclose(run.final_loss[1] / 2, 0.960507, atol=1e-6)
    assert run.converged.values.tolist() == [False, True]
    assert all(run[f"{name}_theory"].isnull().all() for name in ("strength", "loss", "t_half"))


@pytest.mark.parametrize("parts", [{}, {"entry_weights": 1.2 - 0.2 * np.eye(4)}])
def test_a_saddle_has_not_converged(simulate, parts):
    values, start = np.diag([3, 2, 1, -1.0]), np.sqrt(2) * np.eye(4)[:, [1]]
    assert not simulate(values, start, parts, train={"t_max": 0}).converged
    assert simulate(values, np.sqrt(3) * np.eye(4)[:, :1], parts, train={"t_max": 0}).converged


@pytest.mark.parametrize("seed", range(4))
def test_the_twin_is_the_flow_from_any_start(seed):
    rng = np.random.default_rng(seed)
    frame = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    values = frame * [2, 1.5, 1.5, 0, 0, -3] @ frame.T  # with a tie, and with null modes
    start = rng.normal(size=(6, [1, 2, 4, 8][seed])) * [1e-3, 0.1, 1e-2, 1][seed]
    if seed == 1:
        start[:, 1] = start[:, 0]
    decay, time = 0.3 * (seed == 2), np.array([0, 0.1, 1, 3, 20])
    keys = {"t_max": 20, "weight_decay": decay, "modes": 5}
    phase = phase_of(Table(values), keys, hidden=start.shape[1])
    twins = TIED.twins(phase.task, phase.settings, [start.T @ phase.task.eigenvectors], time)

    def slope(_, flat):
        weights = flat.reshape(start.shape)
        return (2 * (values - weights @ weights.T) @ weights - decay * weights).ravel()

    flow = solve_ivp(slope, (0, 20), start.ravel(), "DOP853", dense_output=True, rtol=1e-12, atol=0)

    def strengths(time):
        rows = frame.T @ flow.sol(time).reshape(start.shape)
        tied = np.linalg.eigvalsh(rows[1:3] @ rows[1:3].T)[::-1]
        return [rows[0] @ rows[0], *tied, rows[5] @ rows[5], 0]

    assert_allclose(twins["strength"], [strengths(t) for t in time], atol=1e-8)
    final = flow.y[:, -1].reshape(start.shape)
    assert_allclose(twins["loss"][-1], np.sum((values - final @ final.T) ** 2) / 2, atol=1e-8)
    if seed < 3:
        assert_allclose(strengths(twins["crossing"][0, 1])[0], 1, atol=1e-8)


def test_the_twin_ends_where_rounding_would_decide():
    phase = phase_of(Table(M), {"t_max": 20, "modes": 2}, hidden=2)
    start = np.outer([0.3, 0.7], [0.1, 0.3, 0.7, 0.9])
    twins = TIED.twins(phase.task, phase.settings, [start], np.array([0, 5, 20.0]))
    assert_allclose(twins["strength"][1], [EIGENVALUES[0], 0], atol=1e-4)
    assert np.isnan(twins["strength"][2]).all() and np.isnan(twins["crossing"][1, 1])


@pytest.mark.parametrize(
    ("dtype", "apart", "known"),
    [("float64", 1e-6, True), ("float32", 1e-6, False), ("float64", 1e-14, False)],
)
def test_the_twin_needs_each_held_mode_to_start_above_rounding(dtype, apart, known):
    """The start has full rank, but the second mode's row is almost a multiple of the first's."""
    phase = phase_of(Table(M), {"t_max": 20, "modes": 2, "dtype": dtype}, hidden=2)
    start = np.array([[0.3, 0.7], [0.09, 0.21 + apart], [0.5, -0.1], [0.2, 0.2]])
    twins = TIED.twins(phase.task, phase.settings, [start.T], np.array([0, 1, 20.0]))
    assert np.isfinite(twins["loss"]).tolist() == [True, True, known]


def test_auto_values_suit_the_size_of_an_own_start(compiled, simulate):
    small = simulate(M, 1e-12 * SKEWED_START, train={"algorithm": "gd"})
    assert small.converged and small.final_loss_theory.notnull()
    large = simulate(M, 200 * SKEWED_START, train={"algorithm": "gd", "epochs": 100})
    assert_allclose(large.final_loss, large.final_loss_theory, rtol=0.05, equal_nan=False)


def test_auto_waits_for_a_close_race_between_unrecorded_modes(compiled, simulate):
    values = np.diag([4, 1.02, 1.01, 1, 0.99, 0.98])
    run = simulate(values, network={"hidden": 3}, record={"modes": 1, "snapshots": 2})
    assert run.converged
    assert_allclose(run.final_loss, (1 + 0.99**2 + 0.98**2) / 2, atol=1e-3)


def test_the_twin_holds_through_phases_from_a_tiny_start(compiled):
    run = semdyn.simulate(
        data={"model": "kernel", "topology": "chain"},
        network={"module": "tied", "hidden": 4, "eps0": 1e-80},
        train={"t_max": 25},
        record={"modes": 3, "snapshots": 9},
        phases={"first": {}, "second": {}},
        seeds=1,
    )
    assert run.t_half.sel(phase="second", mode=3) > 10
    assert_allclose(run.t_half, run.t_half_theory, rtol=1e-7)
    assert_allclose(run.strength, run.strength_theory, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("keys", [{"learning_rate": 0.1}, {"momentum": 0.5}, {"optimizer": "adam"}])
def test_descent_that_leaves_the_flow_has_no_twin(simulate, keys):
    run = simulate(M, train={"algorithm": "gd", "learning_rate": 1e-3, "epochs": 5} | keys)
    assert run.strength.notnull().all() and run.strength_theory.isnull().all()


@pytest.mark.parametrize(("lowest", "limit"), [(-0.5, 0.5), (-4, 0.2)])
def test_the_step_guard_knows_both_ends_of_the_spectrum(simulate, lowest, limit):
    values, network = np.diag([1, 0.5, lowest]), {"hidden": 1, "eps0": 0.01}
    keys = {"algorithm": "gd", "epochs": 400, "learning_rate": [0.97 * limit, 1.03 * limit]}
    run = simulate(values, network=network, train=keys | {"allow_unstable": True})
    assert run.converged.values.tolist() == [True, False]
    assert simulate(values, network=network, train=keys | {"learning_rate": 0.97 * limit}).converged
    with pytest.raises(InputError, match=f"Use learning_rate < {limit}"):
        simulate(values, network=network, train=keys | {"learning_rate": 1.03 * limit})


def test_auto_values_converge_and_follow_the_twin(compiled):
    run = semdyn.simulate(
        data={"model": "kernel", "n_items": 6},
        network={"module": "tied", "hidden": 4, "eps0": [1e-8, 1]},
        train={"algorithm": "gd", "weight_decay": [0, 0.5]},
        record={"modes": 3, "snapshots": 20},
        seeds=2,
    )
    assert run.converged.all()
    small = run.sel(eps0=1e-8)
    assert_allclose(small.t_half, small.t_half_theory, rtol=0.02, equal_nan=False)


def test_auto_values_serve_a_weighted_loss_with_held_out_entries(compiled, simulate):
    vectors = np.random.default_rng(0).normal(size=(8, 2))
    parts = {"entry_weights": np.exp(symmetric(8, 1))}
    keys = {"network": {"hidden": 2}, "train": {"algorithm": "gd"}, "data": {"holdout": 0.1}}
    run = simulate(vectors @ vectors.T, parts=parts, **keys)
    assert run.converged and run.final_test_loss < 1e-6 * run.test_loss[0]


@pytest.mark.parametrize("scattered", [False, True])
def test_the_test_loss_is_right_in_the_eigenbasis(scattered):
    test = np.where(scattered & (symmetric(4, 1) > 0), np.nan, symmetric(4, 0) + M / 2)
    table = Table(M, test_values=test)
    [problem] = start_runs([(phase_of(table, GD | {"snapshots": 8}), 0)])
    outcome = train([problem], keep_states=True)
    (weights,) = problem.state.basis.restore(outcome.states[0])
    losses = np.nansum((weights.mT @ weights - table.test_values) ** 2, axis=(1, 2)) / 2
    assert_allclose(outcome.least_test_loss[0, 0], losses.min(), rtol=1e-10)


def test_a_ring_gives_fourier_pairs_and_a_chain_its_open_modes(compiled):
    run = semdyn.simulate(
        data={"model": "kernel", "topology": ["ring", "chain"]},
        network={"module": "tied", "hidden": 5},
        record={"modes": 5, "snapshots": 2},
        seeds=1,
    ).isel(seed=0)
    ring, chain, places = run.sel(topology="ring"), run.sel(topology="chain"), np.arange(8)
    assert_allclose(ring.final_strength, [2.8125, 1.467830, 1.467830, 0.5625, 0.5625], atol=1e-5)
    circle = ring.item_coordinate[:, 1:3].values @ [1, 1j]
    assert_allclose(circle, np.sqrt(1.467830 / 4) * np.exp(2j * np.pi * places / 8), atol=1e-5)
    eigenvalues = np.array([2.571639, 1.769220, 1.147534])
    assert_allclose(chain.final_strength[:3], eigenvalues, atol=1e-5)
    angles = np.arccos(1.25 - 0.75 / eigenvalues)
    waves = np.cos(np.outer(places - 3.5, angles) + np.arange(3) * np.pi / 2)
    waves *= np.sqrt(eigenvalues) / np.linalg.norm(waves, axis=0) * np.sign(waves[0])
    found = chain.item_coordinate[:, :3].values
    assert_allclose(found * np.sign(found[0]), waves, atol=1e-4)
    assert_allclose(run.singular_value, run.singular_value_theory, rtol=1e-10, equal_nan=False)


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"data": {"model": "four_items"}}, "has 4 items and 7 features"),
        ({"data": {"topology": "chain", "center": ["none", "features"]}}, "opposite"),
        ({"data": {"test_items": ["1"]}}, "from its column. Use holdout"),
        ({"data": {"zipf": 1}}, "whatever the frequency"),
        ({"data": {"autoassociate": True}}, "no input patterns"),
        ({"network": {"eps0": 0.1, "init_std": 0.1}}, "Keep one"),
        ({"network": {"hidden": 0}}, "hidden must be at least 1"),
        ({"network": {"eps0": 1e-40}, "train": {"algorithm": "sgd"}}, "eps0 ≥ 1e-30"),
    ],
)
def test_what_does_not_suit_it_is_refused(sections, reason):
    sweep = {"data": {"model": "kernel"}, "network": {"module": "tied"}, "train": {}}
    sweep = {name: keys | sections.get(name, {}) for name, keys in sweep.items()}
    with pytest.raises(InputError, match=reason):
        expand({"name": "a"} | sweep, Path())


def test_a_table_that_gives_itself_away_or_has_nothing_to_learn_is_refused(simulate):
    with pytest.raises(InputError, match="mirrored pairs"):
        TIED.task(Table(M, observed=np.tri(4, dtype=bool)))
    with pytest.raises(InputError, match="only positive eigenvalues"):
        simulate(-np.eye(3))


@pytest.mark.slow
def test_wikitext_is_learned_in_the_checked_stages(compiled, tmp_path):
    """The checked values are for the letters a to z, so all others are blanked."""
    for file in realdata.path("wikitext2").iterdir():
        (tmp_path / file.name).write_text(re.sub(r"[^\0-\x7f]", " ", file.read_text("utf-8")))
    data = {"model": "corpus", "path": str(tmp_path), "vocabulary": 2000}
    data |= {"omit_words": ["<unk>"], "document_break": "^ = [^=].* = $"}
    sweep = {"data": data, "network": {"module": "tied", "hidden": 50, "init_std": 1e-4}}
    keys = {"algorithm": "gd", "learning_rate": 3.1e-4, "epochs": 400, "allow_unstable": True}
    run = semdyn.simulate(**sweep, train=keys, seeds=1).isel(seed=0)
    for name in "singular_value", "final_strength":
        assert_allclose(run[name][:3], [418.97, 314.19, 303.59], atol=0.01)
    assert (run.t_half[:3].diff("mode") > 0).all()
    places = run.item_coordinate
    for mode, one, other in (1, "troops", "film"), (5, "road", "storm"):
        ends = places.sel(mode=mode, item_name=[one, other]) / places.sel(mode=mode).std()
        assert ends.prod() < 0 and abs(ends).min() > 1
