"""Tries a module out while a sweep is planned, to learn its parameters and its path.

The probe builds the module from several seeds, and runs it forward and backward on a table's own
inputs. The run's own module, called as in plain torch, is always right: that is the loop path. A
faster path must show that it gives the same, and whatever speaks against it is the reason that the
plan shows.
"""

import random
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from semdyn.engine.dynamics.network import Parameter, Work
from semdyn.engine.graph import Unsupported
from semdyn.engine.networks.eager import Batched, Loop
from semdyn.engine.networks.instance import NUDGE, Instance, real, reseed, sandboxed
from semdyn.engine.networks.module import start_shapes
from semdyn.engine.networks.spec import STEPS, Blueprint, ModuleSpec
from semdyn.engine.networks.tracing import graphs_of
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import TrainKeys
from semdyn.engine.training.task import Task
from semdyn.errors import InputError, last_line, suggest
from semdyn.usercode import BoundFunction, place_of

# The seeds that are compared: for a small module, and for one with more than `LARGE` weights.
SEEDS, FEW_SEEDS, LARGE = 32, 4, 100_000
# How far a faster path may be from the loop, relative to the largest entry.
TOLERANCES = {"float64": 1e-11, "float32": 1e-4}
PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution"})
KINKS = frozenset(
    {"relu", "leaky_relu", "hardtanh", "threshold", "_prelu_kernel", "max_pool2d_with_indices"}
)


def probe(
    code: BoundFunction, task: Task, train: TrainKeys, start: OwnStart | None = None
) -> ModuleSpec:
    """Return what training must know of a module. Raises `InputError` if it cannot be trained.

    Of `train`, only `dtype`, whether the algorithm is `sgd`, and `batch_size` count. Of the task,
    only its shape should. The `parameters` are the same for all phases of a run.
    """
    n_items, n_features, n_inputs, n_context = task.shape[:4]
    blueprint = Blueprint(code, (n_items, n_features, n_inputs or n_items, n_context))
    try:
        return sandboxed(
            blueprint, train.dtype, lambda: _Probe(blueprint, task, train, start).spec()
        )
    except InputError as error:
        raise InputError(error.message, key=error.key or "module") from None
    except (Exception, SystemExit) as error:
        fault, fix = last_line(error).rstrip("."), "Fix it."
        if "Double" in fault and "Float" in fault:
            fix = f"Training is in {train.dtype}: leave out casts such as .float(), or set dtype."
        message = f"{blueprint.reference} failed{place_of(error)}: {fault}. {fix}"
        raise InputError(message, key="module") from None


class _Log(TorchDispatchMode):
    """Lists torch's operations, and counts their work."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[str, str]] = []  # each one's name, and its arguments but the tensors
        self.multiplications = self.products = self.elements = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which saves the second that it takes to import

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        self.calls.append((name, repr([a for a in args if isinstance(a, int | float)])))
        first = result[0] if isinstance(result, tuple | list) and result else result
        if isinstance(first, Tensor) and not func.is_view:
            self.elements += first.numel()
            if name in PRODUCTS:
                left, right = args[1:3] if "add" in name else args[:2]
                inner = right[0].numel() if name == "convolution" else left.shape[-1]
                self.multiplications += first.numel() * inner
                self.products += 1
        return result


class _Trial(NamedTuple):
    """What one pass of a new module has shown."""

    outputs: Tensor
    log: _Log
    noisy: bool
    changed: set[str]  # the members
    instance: Instance


class _Probe:
    """The trials of one module."""

    def __init__(
        self, blueprint: Blueprint, task: Task, train: TrainKeys, start: OwnStart | None
    ) -> None:
        self.blueprint, self.task, self.train, self.start = blueprint, task, train, start
        self.name, self.n_items = blueprint.reference, task.shape.n_items
        self.first = Instance(blueprint, 0)
        self.trained = self._parameters()
        self.minibatches: list[int] = []  # their sizes
        if train.algorithm == "sgd":
            size = train.batch_size if task.shape.weighted else min(train.batch_size, self.n_items)
            self.minibatches = sorted(
                {size, 0 if task.shape.weighted else self.n_items % size} - {0}
            )

    def spec(self) -> ModuleSpec:
        varying = self._varying()
        training, evaluation = self._trial(training=True), self._trial(training=False)
        buffers = {name for name, _ in self.first.module.named_buffers(remove_duplicate=False)}
        changing = {name for name in training.changed if self._keeps_form(name, training.instance)}
        held = self._with_members({*filter(self._holdable, varying), *changing, *self._given()})
        spec = ModuleSpec(self.blueprint, self.train.dtype, held, self.task.table.inputs is None)
        self._refuse_shared_memory(held)
        self._refuse_hidden_state(spec, training)

        _, activities = evaluation.instance.call_watched(self._patterns(self.n_items))
        names = {name for each in held for name in (each.name, *each.aliases)}
        no_flow = self._no_flow(training, changing)
        spec = replace(spec, activities=tuple((n, a.shape[1]) for n, a in activities.items()))
        spec = replace(spec, work=self._work(training), no_flow=no_flow)
        spec = replace(spec, unused=self._unused(spec, training))
        reason = self._needs_own_module(varying - names, training, evaluation, changing)
        reason = reason or self._against_vmap(spec, self.n_items)
        if reason:
            # Whatever a branch that was not taken here may change, a checkpoint must have.
            held = self._with_members({*names, *filter(self._holdable, buffers)})
            spec = replace(spec, parameters=(*held, STEPS))

        # So far all is the same in every phase. The rest depends on how items are shown.
        shape, sgd = self.task.shape, self.train.algorithm == "sgd"
        mixes = (shape.weighted or shape.entrywise) and self._mixes_items(spec)
        if mixes and not reason:
            reason = "an item's output depends on the other items, and some are not trained on"
        for count in self.minibatches:
            reason = reason or self._against_vmap(spec, count)
        if reason:
            spec = replace(spec, reason=reason, unused=(), hides_items=sgd or mixes)
            for count in self.n_items, *self.minibatches:
                self._gradients(Loop(spec, [0]), self._weights(spec, [0], 0), count)
            return spec
        return self._compiled(replace(spec, path="torch"))

    def _compiled(self, spec: ModuleSpec) -> ModuleSpec:
        """Return the spec on the compiled path, or with the reason why it cannot take that."""
        try:
            (graph, _), *_ = graphs_of(spec, self.minibatches).values()
        except Unsupported as refusal:
            return replace(spec, reason=str(refusal).rstrip("."))
        work = spec.work._replace(effort=graph.effort, temporaries=graph.temporaries)
        work = work._replace(multiplications=graph.multiplications, layers=graph.loops / 5)
        return replace(spec, path="compiled", work=work)

    def _parameters(self) -> list[Parameter]:
        """List the module's parameters. A layer is a submodule that has some of its own."""
        module, layer = self.first.module, 0
        found: dict[int, Parameter] = {}
        for prefix, owner in module.named_modules(remove_duplicate=False):
            # Each parameter of the top module, or of a list, is a layer by itself.
            loose = owner is module or isinstance(owner, nn.ParameterList | nn.ParameterDict)
            loose = loose and not isinstance(owner, nn.Linear)
            begun = False
            for name, tensor in owner.named_parameters(prefix, False, remove_duplicate=False):
                if id(tensor) in found:
                    known = found[id(tensor)]
                    found[id(tensor)] = known._replace(aliases=(*known.aliases, name))
                elif tensor.numel():
                    if loose or not begun:
                        layer, begun = layer + 1, True
                    shape = tuple(real(tensor).shape)
                    units, axis = _units(owner, shape)
                    learns = tensor.requires_grad
                    found[id(tensor)] = Parameter(name, shape, layer, learns, (), units, axis)
        if not any(parameter.learns for parameter in found.values()):
            raise InputError(
                f"{self.name} has no parameter that learns. Keep layers in attributes or in an "
                "nn.ModuleList, and tensors in an nn.Parameter."
            )
        return list(found.values())

    def _with_members(self, names: Collection[str]) -> tuple[Parameter, ...]:
        """Return the parameters, followed by the other members that have some names."""
        known = {name for each in self.trained for name in (each.name, *each.aliases)}
        others: dict[Hashable, Parameter] = {}
        for name in self.first.homes:
            if name not in names or name in known:
                continue
            member = self.first[name]
            key = id(member) if isinstance(member, Tensor) else name
            if key in others:
                others[key] = others[key]._replace(aliases=(*others[key].aliases, name))
            else:
                shape = tuple(getattr(member, "shape", ()))
                others[key] = Parameter(name, shape, 0, False, units=shape[0] if shape else 0)
        return *self.trained, *others.values()

    def _varying(self) -> set[str]:
        """Return the names of all but parameters that differs by seed."""
        trained = {name for each in self.trained for name in (each.name, *each.aliases)}
        whole, varying = self.first.description(), set()
        if Instance(self.blueprint, 0).description() != whole:
            raise InputError(
                f"{self.name} gives two modules for one seed. Draw random numbers from the global "
                "generator of torch or NumPy, which is seeded for each run."
            )
        usual = self.first.description(trained)
        size = sum(tensor.numel() for tensor in self.first.module.parameters())
        self.irregular: set[str] = set()  # tensors whose shape differs by seed
        for seed in range(1, SEEDS if size <= LARGE else FEW_SEEDS):
            other = Instance(self.blueprint, seed)
            differing = _differences(usual, other.description(trained))
            added = {name for name, p in other.module.named_parameters() if p.numel()} - trained
            if added or differing & trained:
                raise InputError(
                    f"{self.name}: the shape of {min(added | differing & trained)} depends on the "
                    "seed. Make it the same for all, and mask what a run does not use."
                )
            varying |= differing
            self.irregular |= {name for name in differing if not self._keeps_form(name, other)}
        return varying

    def _holdable(self, name: str) -> bool:
        """Return whether a member is a tensor that a state can hold."""
        tensor = self.first[name] if name in self.first.homes else None
        if not isinstance(tensor, Tensor) or name in self.irregular:
            return False
        plain = tensor.layout == torch.strided and not (tensor.is_complex() or tensor.requires_grad)
        if not (plain and tensor.numel() and tensor.isfinite().all()):
            return False
        return tensor.is_floating_point() or bool(tensor.double().abs().max() <= 2**24)

    def _keeps_form(self, name: str, other: Instance) -> bool:
        """Return whether a member is a number in two modules, or a tensor of the same shape."""
        if name not in self.first.homes or name not in other.homes:
            return False
        ours, theirs = self.first[name], other[name]
        if isinstance(ours, int | float):
            return isinstance(theirs, int | float)
        if not (isinstance(ours, nn.Parameter) or self._holdable(name)):
            return False
        return isinstance(theirs, Tensor) and theirs.shape == ours.shape

    def _given(self) -> list[str]:
        """Return the members to which the user's start gives other values than the constructor."""
        if not self.start:
            return []
        arrays = self.start.given(start_shapes(self.trained), self.task.table, 0)
        known, names = self.first.module.state_dict(), []
        for name, array in arrays.items():
            if name not in known or name not in self.first.homes:
                fix = suggest(name, known)
                raise InputError(f"{self.name} has no place for {name}. {fix}", key="init")
            tensor = self.first[name]
            if isinstance(tensor, nn.Parameter) or np.array_equal(array, real(tensor).numpy()):
                continue
            if not self._holdable(name):
                fix = "differs from what the constructor makes, and cannot be set. Remove it."
                raise InputError(f"{name} {fix}", key="init")
            names.append(name)
        return names

    def _refuse_shared_memory(self, held: Sequence[Parameter]) -> None:
        members = {each.name: self.first[each.name] for each in held}
        arrays = {n: real(t).numpy() for n, t in members.items() if isinstance(t, Tensor)}
        trained = {each.name for each in self.trained}
        for first, second in combinations(arrays, 2):
            if first in trained and np.shares_memory(arrays[first], arrays[second]):
                raise InputError(
                    f"{self.name}: {first} and {second} are two tensors in the same memory. Use "
                    f"{first} in forward for both, or clone one."
                )

    def _patterns(self, count: int) -> list[Tensor]:
        """Return the inputs, and any context, of `count` items."""
        table, items = self.task.table, np.arange(count) % self.n_items
        inputs = np.eye(self.n_items) if table.inputs is None else table.inputs
        given = [inputs] if table.context is None else [inputs, table.context]
        return [torch.tensor(part[items], dtype=torch.get_default_dtype()) for part in given]

    def _trial(self, training: bool) -> _Trial:
        instance = Instance(self.blueprint, 0, self.train.dtype)
        instance.module.train(training)
        patterns, before = self._patterns(self.n_items), instance.description()
        tensors = {n: instance[n] for n in instance.homes if isinstance(instance[n], Tensor)}
        versions = {name: tensor._version for name, tensor in tensors.items()}
        reseed(0)
        generators = _generators()
        with _Log() as log:
            outputs = instance.call(patterns)
        noisy = _generators() != generators
        changed = _differences(before, instance.description())
        changed |= {name for name in tensors if tensors[name]._version != versions[name]}
        return _Trial(outputs, log, noisy, changed, instance)

    def _refuse_hidden_state(self, spec: ModuleSpec, trial: _Trial) -> None:
        """Refuse a module that remembers earlier passes in something that no state holds."""
        unheld = trial.changed - {
            name for each in spec.parameters for name in (each.name, *each.aliases)
        }
        instance = Instance(self.blueprint, 0, self.train.dtype)
        weights = [instance.read(parameter) for parameter in spec.parameters]
        for _ in range(3):
            instance.load(spec.parameters, weights)
            reseed(0)
            outputs = instance.call(self._patterns(self.n_items))
            if not _agree([outputs], [trial.outputs], self.train.dtype):
                where = f"in {min(unheld)}" if unheld else "outside the module"
                raise InputError(
                    f"{self.name} gives other outputs each time, because of what it keeps {where}. "
                    "No checkpoint could hold that. Keep state in a buffer, and draw noise from "
                    "torch's global generator."
                )

    def _no_flow(self, trial: _Trial, changing: Collection[str]) -> str:
        kinks = KINKS.intersection(name for name, _ in trial.log.calls)
        if trial.noisy:
            return "it draws random numbers at every step"
        if changing:
            return f"every step changes {min(changing)}"
        if kinks:
            return f"the flow would slide along the kinks of its {min(kinks).strip('_')}"
        return ""

    def _work(self, trial: _Trial) -> Work:
        """Run the trial's backward pass, and return the work of both passes."""
        log = _Log()
        if not trial.outputs.requires_grad:
            raise InputError(
                f"{self.name}: no gradient leads from its output to any parameter. Look for "
                "detach, no_grad, NumPy or a new torch.tensor in forward."
            )
        with log:
            trial.outputs.backward(torch.ones_like(trial.outputs))
        multiplications, products, elements = (
            getattr(log, name) + getattr(trial.log, name)
            for name in ("multiplications", "products", "elements")
        )
        calls = len(log.calls) + len(trial.log.calls)
        effort = multiplications + 5 * elements
        return Work(multiplications, effort, elements, 0, calls, products, elements)

    def _unused(self, spec: ModuleSpec, trial: _Trial) -> tuple[int, ...]:
        learning = {n: each.name for n, each in enumerate(spec.parameters) if each.learns}
        return tuple(n for n, name in learning.items() if trial.instance[name].grad is None)

    def _needs_own_module(
        self, varying: set[str], training: _Trial, evaluation: _Trial, changing: set[str]
    ) -> str:
        """Return why one module cannot stand in for all runs, if it cannot."""
        module = self.first.module
        if training.noisy or evaluation.noisy:
            return "it draws random numbers, as dropout does"
        if changing:
            return f"a pass changes {min(changing)}"
        if varying:
            return f"{min(varying) or 'the module itself'} differs by seed, and is no plain tensor"
        if training.log.calls != evaluation.log.calls:
            return "it computes something else in evaluation mode"
        hooked = [p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters()]
        hooked += [m._backward_hooks or m._backward_pre_hooks for m in module.modules()]
        if any(hooked):
            return "it has hooks on its gradients"
        if any(parameter.is_complex() for parameter in module.parameters()):
            return "it has complex parameters"
        return ""

    def _weights(self, spec: ModuleSpec, seeds: Sequence[int], nudge: float) -> list[Tensor]:
        """Return (run, row, column) matrices near the starts of some seeds."""
        runs = []
        for seed in seeds:
            instance = Instance(self.blueprint, seed, spec.dtype)
            runs.append(
                [torch.zeros(2, 1) if p == STEPS else instance.read(p) for p in spec.parameters]
            )
        weights = [torch.stack(matrices) for matrices in zip(*runs, strict=True)]
        for parameter, matrices in zip(spec.parameters, weights, strict=True):
            if parameter.learns:
                matrices += nudge * torch.randn_like(matrices)
        return weights

    def _constants(self, runs: int, count: int) -> dict[str, Tensor]:
        patterns = zip(("inputs", "context"), self._patterns(count), strict=False)
        constants = {name: part.T.expand(runs, -1, -1) for name, part in patterns}
        if self.task.table.inputs is None and count == self.n_items:
            del constants["inputs"]
        shape = runs, self.task.shape.n_features, count
        targets = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        return constants | {"targets": targets, "run": torch.arange(runs)}

    def _gradients(
        self, caller: Loop | Batched, weights: Sequence[Tensor], count: int
    ) -> tuple[list[Tensor], set[int]]:
        """Return a training pass's outputs and gradients, and the parameters that it left out."""
        constants = self._constants(len(weights[0]), count)
        made = caller.forward(constants, weights, training=True)
        gradients, unused = made.backward(constants["targets"])
        return [made.outputs, *gradients], set(unused)

    def _against_vmap(self, spec: ModuleSpec, count: int) -> str:
        """Return why `vmap` cannot take the module on `count` items, if it cannot."""
        loop, batched = Loop(spec, [0, 1]), Batched(spec, [0, 1])
        try:
            for _ in range(2):  # the second time shows what the module has cached
                weights = self._weights(spec, [0, 1], NUDGE)
                found, _ = self._gradients(batched, weights, count)
                wanted, unused = self._gradients(loop, weights, count)
                if unused != set(spec.still) or not _agree(found, wanted, spec.dtype):
                    return "under vmap it gives other numbers"
        except Exception as error:
            return _vmap_fault(error)
        return ""

    def _mixes_items(self, spec: ModuleSpec) -> bool:
        """Return whether an item's output in training depends on the others that are shown."""
        instance = Instance(self.blueprint, 0, spec.dtype)
        weights = [matrices[0] for matrices in self._weights(spec, [0], NUDGE)]

        def outputs(count: int) -> Tensor:
            instance.load(spec.parameters, weights)
            reseed(0)
            return instance.call(self._patterns(count))[: self.n_items]

        try:
            return not _agree([outputs(self.n_items + 1)], [outputs(self.n_items)], spec.dtype)
        except Exception:  # it takes only the whole table, and so cannot be shown less
            return False


def _units(owner: nn.Module, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return how many units a parameter feeds, and the axis of its matrix along which they lie."""
    if isinstance(owner, nn.Embedding | nn.EmbeddingBag):
        return shape[1], 1
    if isinstance(owner, nn.RNNBase | nn.RNNCellBase):
        return (0 if getattr(owner, "proj_size", 0) else owner.hidden_size), 0
    if not shape or isinstance(owner, nn.MultiheadAttention) or getattr(owner, "transposed", False):
        return 0, 0
    return shape[0], 0


def _generators() -> Hashable:
    _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
    return (
        torch.get_rng_state().numpy().tobytes(),
        np.asarray(keys).tobytes(),
        position,
        random.getstate(),
    )


def _differences(one: Mapping[str, Hashable], other: Mapping[str, Hashable]) -> set[str]:
    return {name for name in {*one, *other} if one.get(name) != other.get(name)}


def _agree(found: Sequence[Tensor], wanted: Sequence[Tensor], dtype: str) -> bool:
    scale = max(float(tensor.detach().nan_to_num(0, 0, 0).abs().max()) for tensor in wanted)
    pairs = zip(found, wanted, strict=True)
    return all(torch.allclose(a, b, 0, TOLERANCES[dtype] * scale, True) for a, b in pairs)


def _vmap_fault(error: Exception) -> str:
    text = str(error)
    if "data-dependent control flow" in text or ".item()" in text:
        return f"its control flow depends on its numbers{place_of(error)}"
    sentence = " ".join(text.split()).removeprefix("vmap: ").split(". ")[0].rstrip(".")[:200]
    return f"vmap cannot take it{place_of(error)}: {sentence}"
