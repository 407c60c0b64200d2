"""Tries a module out while a sweep is planned, to learn its parameters and its path.

The probe runs the module forward and backward on a table's own inputs. A run's own module, called
as in plain torch, is always right: that is the loop path. A faster path must show that it gives the
same, and whatever speaks against it is the reason that the plan shows.
"""

import random
from collections.abc import Collection, Hashable, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from semdyn.engine.dynamics.network import Work
from semdyn.engine.graph import Unsupported
from semdyn.engine.networks.eager import Batched, Loop
from semdyn.engine.networks.instance import NUDGE, Instance, differences, sandboxed
from semdyn.engine.networks.inventory import Inventory
from semdyn.engine.networks.module import start_shapes
from semdyn.engine.networks.readers import find_readers
from semdyn.engine.networks.spec import STEPS, Blueprint, ModuleSpec, names_of
from semdyn.engine.networks.tracing import graphs_of
from semdyn.engine.networks.unfused import unfused
from semdyn.engine.sandbox import reseed
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import TrainKeys
from semdyn.engine.training.task import Task
from semdyn.errors import InputError, last_line
from semdyn.usercode import BoundFunction, place_of, quote_of

# How far a faster path may be from the loop, relative to the largest entry.
TOLERANCES = {"float64": 1e-11, "float32": 1e-4}
# A graph with this many loops takes as long to compile as a dense layer.
LOOPS_PER_LAYER = 5
# Some of torch's operations, by name: the matrix products, and those on whose kinks a flow slides.
# Others, such as `abs` or `clamp`, often do no harm, and are left to `flow.crawling`.
PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution"})
KINKS = frozenset(
    {"relu", "leaky_relu", "hardtanh", "threshold", "_prelu_kernel", "max_pool2d_with_indices"}
    | {"sort", "topk"}
)
# A list that grows with each pass may matter only once it is long. So its module is tried for this
# many passes, or until they have taken this many operations on numbers.
PATIENT_PASSES, PATIENT_WORK = 1000, 10**9
TWO_MODES = "it computes something else in evaluation mode"


def probe(
    code: BoundFunction, task: Task, train: TrainKeys, start: OwnStart | None = None
) -> ModuleSpec:
    """Return what training must know of a module. Raises `InputError` if it cannot be trained.

    Of `train`, only `dtype`, whether the algorithm is `sgd`, and `batch_size` count. Of the task,
    only its shape should.
    """
    n_items, n_features, n_inputs, n_context = task.shape[:4]
    blueprint = Blueprint(code, (n_items, n_features, n_inputs or n_items, n_context))
    try:
        return sandboxed(blueprint, train.dtype, lambda: _Probe(blueprint, task, train).spec(start))
    except InputError as error:
        raise InputError(error.message, key=error.key or "module") from None
    except (Exception, SystemExit) as error:
        fault = last_line(error).rstrip(".")
        message = f"{code.reference} failed{quote_of(error)}: {fault}. {_fix(fault, task, train)}"
        raise InputError(message, key="module") from None


def _fix(fault: str, task: Task, train: TrainKeys) -> str:
    """Return the advice for an exception from a module."""
    if "float" in fault.lower() and "double" in fault.lower():
        return f"Training is in {train.dtype}. Leave out casts such as .float(), or set dtype."
    if "positional argument" in fault and "forward" in fault:
        wanted = "the inputs and the context" if task.shape.n_context else "the inputs alone"
        return f"On this table, forward is given {wanted}."
    if "more than 1 value per channel" in fault:
        return "Choose a batch_size that leaves no step with a single item."
    return "Fix it."


class _Log(TorchDispatchMode):
    """Lists torch's operations, and counts their work."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[str, str]] = []  # each one's name, and its plain numbers
        self.kinks: set[str] = set()  # those of `KINKS` that a gradient passes through
        self.multiplications = self.products = self.elements = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which saves the second that it takes to import

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        self.calls.append((name, repr([a for a in args if isinstance(a, int | float)])))
        if name in KINKS and args[0].requires_grad:
            self.kinks.add(name)
        first = result[0] if isinstance(result, tuple | list) and result else result
        if isinstance(first, Tensor) and not func.is_view:
            self.elements += first.numel()
            if name in PRODUCTS:
                left, right = args[1:3] if "add" in name else args[:2]
                inner = right[0].numel() if name == "convolution" else left.shape[-1]
                self.multiplications += first.numel() * inner
                self.products += 1
        return result


class _HookWatch(TorchFunctionMode):
    """Notices a pass that registers a hook on a gradient."""

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= func is Tensor.register_hook
        return func(*args, **(kwargs or {}))


class _Trial(NamedTuple):
    """What the first pass of a new module has shown."""

    instance: Instance
    outputs: Tensor
    log: _Log
    noisy: bool
    hooked: bool
    changed: set[str]  # the members


class _Probe:
    """The trials of one module."""

    def __init__(self, blueprint: Blueprint, task: Task, train: TrainKeys) -> None:
        self.blueprint, self.task, self.train = blueprint, task, train
        self.name, self.n_items = blueprint.reference, task.shape.n_items
        self.inventory = Inventory(blueprint)
        self.training, self.evaluation = self._trial(training=True), self._trial(training=False)
        self.inventory.refuse_shared_memory(self.training.instance)
        # The members that a step changes, and that a state can hold.
        changed, after = self.training.changed, self.training.instance
        self.changing = {name for name in changed if self.inventory.keeps_form(name, after)}

    def spec(self, start: OwnStart | None) -> ModuleSpec:
        inventory, one_hot = self.inventory, self.task.table.inputs is None
        names = {*filter(inventory.can_hold, inventory.varying), *self.changing}
        names.update(self._set_by(start) if start else ())
        spec = ModuleSpec(self.blueprint, self.train.dtype, inventory.held(names), one_hot)
        self._refuse_hidden_state(spec)
        readers = find_readers(self.blueprint, spec.dtype, spec.parameters, self._patterns())
        inventory.parameters = tuple(
            each._replace(reads=readers.get(each.name, 0)) for each in inventory.parameters
        )
        generators = _generators()
        work = self._backward_work()
        if _generators() != generators:  # as a hook that adds noise to a gradient does
            self.training = self.training._replace(noisy=True)
        spec = replace(
            spec,
            parameters=inventory.held(names),
            ticks=self._ticks(),
            activities=self._activities(),
            work=work,
            unused=self._unused(spec),
            fused=self._fused(),
            no_flow=self._no_flow(),
        )
        reason = self._needs_own_module(spec) or self._against_vmap(spec, None)
        if reason:
            # A branch that was not taken here may draw noise too, or change any buffer.
            names.update(filter(inventory.can_hold, inventory.buffers))
            spec = replace(spec, parameters=(*inventory.held(names), STEPS))
        return self._on_path(spec, reason)

    def _on_path(self, spec: ModuleSpec, reason: str) -> ModuleSpec:
        """Choose the path, given any reason against `vmap` on the whole table.

        Only this depends on how a phase shows its items. So all phases have the same parameters.
        """
        shape, minibatches = self.task.shape, self._minibatches()
        mixes = (shape.weighted or shape.masked) and self._mixes_items(spec)
        if mixes and not reason:
            reason = "an item's output depends on the other items, and not all are trained on"
        for count in minibatches:
            reason = reason or self._against_vmap(spec, count)
        if reason:
            hides = bool(minibatches or mixes)
            spec = replace(spec, path="loop", reason=reason, unused=(), hides_items=hides)
            for shown in None, *minibatches:  # so that it fails here, and not in a job
                self._gradients(Loop(spec, [0]), self._weights(spec, [0], 0), shown)
            return spec
        try:
            graph, *steps = (graph for graph, _ in graphs_of(spec, minibatches).values())
        except Unsupported as refusal:
            return replace(spec, path="torch", reason=str(refusal).rstrip("."))
        temporaries = graph.temporaries
        if steps:  # the whole table then gets only a forward pass
            temporaries = temporaries // 2 + sum(step.temporaries for step in steps)
        entries = self.n_items * self.task.shape.n_features * spec.ticks
        temporaries += 2 * entries  # the error and its derivative
        work = spec.work._replace(
            multiplications=graph.multiplications,
            effort=graph.effort,
            temporaries=temporaries,
            layers=graph.loops / LOOPS_PER_LAYER,
        )
        return replace(spec, path="compiled", work=work)

    def _minibatches(self) -> list[int]:
        """Return the numbers of items that a step of `sgd` is shown."""
        if self.train.algorithm != "sgd":
            return []
        if self.task.shape.weighted:
            return [self.train.batch_size]
        size = min(self.train.batch_size, self.n_items)
        return sorted({size, self.n_items % size} - {0})

    def _set_by(self, start: OwnStart) -> Collection[str]:
        try:
            shapes = start_shapes(self.inventory.parameters)
            return self.inventory.set_by(start.given(shapes, self.task.table, 0))
        except InputError as error:
            raise InputError(error.message, key="init") from None
        except (Exception, SystemExit) as error:
            message = f"{start.function} failed{quote_of(error)}: {last_line(error)}. Fix it."
            raise InputError(message, key="init") from None

    def _patterns(self, count: int | None = None) -> list[Tensor]:
        """Return the inputs, and any context, of `count` items or of the whole table."""
        table, items = self.task.table, np.arange(count or self.n_items) % self.n_items
        inputs = np.eye(self.n_items) if table.inputs is None else table.inputs
        given = [inputs] if table.context is None else [inputs, table.context]
        return [torch.tensor(part[items], dtype=torch.get_default_dtype()) for part in given]

    def _trial(self, training: bool) -> _Trial:
        instance = Instance(self.blueprint, 0, self.train.dtype)
        instance.module.train(training)
        patterns, before = self._patterns(), instance.description()
        tensors = instance.tensors()
        versions = {name: tensor._version for name, tensor in tensors.items()}
        reseed(0)
        generators = _generators()
        with unfused(), _HookWatch() as hooks, _Log() as log:
            outputs = instance.call(patterns)
        noisy = _generators() != generators
        # A write counts even if it left the numbers as they were, as a clamp may at the start.
        instance.find_members()
        changed = differences(before, instance.description())
        changed |= {name for name in tensors if tensors[name]._version != versions[name]}
        return _Trial(instance, outputs, log, noisy, hooks.seen, changed)

    def _refuse_hidden_state(self, spec: ModuleSpec) -> None:
        """Refuse a module that remembers earlier passes in something that no state holds.

        A new module must give what one gives that has been through passes with other weights and
        other noise. Notes that no output depends on, such as the last activity, do no harm.
        """
        new, used = (Instance(self.blueprint, 0, spec.dtype) for _ in range(2))
        weights = [new.read(parameter) for parameter in spec.parameters]
        others = [matrices[0] for matrices in self._weights(spec, [0], NUDGE)]

        def outputs(instance: Instance, weights: Sequence[Tensor], seed: int) -> Tensor:
            instance.load(spec.parameters, weights)
            reseed(seed)
            return instance.call(self._patterns())

        wanted = outputs(new, weights, 0)
        unheld = self.training.changed - names_of(spec.parameters)
        with suppress(Exception):  # it need not take weights that training might never reach
            outputs(used, others, 1)
            outputs(used, others, 2)
            if any(_has_grown(name, new, used) for name in unheld):
                log = self.training.log
                affordable = PATIENT_WORK // (1 + log.multiplications + log.elements)
                for seed in range(min(PATIENT_PASSES, affordable)):
                    outputs(used, others, seed)
        if not agree([outputs(used, weights, 0)], [wanted], spec.dtype):
            where = f"in {min(unheld)}" if unheld else "outside the module"
            raise InputError(
                f"{self.name} remembers earlier passes, in what it keeps {where}. No checkpoint "
                "could hold that. Keep state in a buffer that the constructor fills, and draw "
                "noise from torch's global generator."
            )

    def _ticks(self) -> int:
        if self.training.outputs.shape != self.evaluation.outputs.shape:
            fix = "Return as many in evaluation mode as in training."
            raise InputError(f"{self.name}: its number of outputs depends on its mode. {fix}")
        return self.training.outputs.shape[1] // self.task.shape.n_features

    def _activities(self) -> tuple[tuple[str, int], ...]:
        """Return the submodules whose output has a row for each item, and their units."""
        instance = self.evaluation.instance
        _, found = instance.call_watched(self._patterns())
        try:  # one more item shows which axes only happened to be as long as the table
            _, again = instance.call_watched(self._patterns(self.n_items + 1))
        except Exception:  # it takes only the whole table
            again = found
        units = {name: activity.shape[1] for name, activity in found.items()}
        return tuple(
            (n, size) for n, size in units.items() if n in again and again[n].shape[1] == size
        )

    def _fused(self) -> bool:
        layers = self.inventory.first.module.modules()
        recurrent = any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in layers)
        return recurrent or any("softmax" in name for name, _ in self.training.log.calls)

    def _no_flow(self) -> str:
        kinks = self.training.log.kinks
        if self.training.noisy:
            return "it draws random numbers at every step"
        if self.changing:
            return f"every step changes {min(self.changing)}"
        if kinks:
            return f"the flow would slide along the kinks of its {min(kinks).strip('_')}"
        return ""

    def _backward_work(self) -> Work:
        """Make the backward pass of the training trial, and return the work of both passes."""
        outputs, forward, backward = self.training.outputs, self.training.log, _Log()
        if not outputs.requires_grad:
            raise InputError(
                f"{self.name}: no gradient leads from its output to any parameter. Look for "
                "detach, no_grad, NumPy or a new torch.tensor in forward."
            )
        with backward:
            torch.autograd.backward(outputs.sum())
        multiplications = forward.multiplications + backward.multiplications
        elements = forward.elements + backward.elements
        return Work(
            multiplications,
            effort=multiplications + 5 * elements,
            temporaries=elements,
            layers=0,
            calls=len(forward.calls) + len(backward.calls),
            products=forward.products + backward.products,
            elements=elements,
        )

    def _unused(self, spec: ModuleSpec) -> tuple[int, ...]:
        learning = {n: each.name for n, each in enumerate(spec.parameters) if each.learns}
        return tuple(n for n, name in learning.items() if self.training.instance[name].grad is None)

    def _needs_own_module(self, spec: ModuleSpec) -> str:
        """Return why one module cannot stand in for all runs, if it cannot."""
        module = self.inventory.first.module
        varying = self.inventory.varying - names_of(spec.parameters)
        if self.training.noisy or self.evaluation.noisy:
            return "it draws random numbers, as dropout does"
        if self.changing:
            return f"a pass changes {min(self.changing)}"
        if varying:
            return f"{min(varying) or 'the module itself'} differs by seed, and is no plain tensor"
        if self.training.log.calls != self.evaluation.log.calls:
            return TWO_MODES
        hooked = [p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters()]
        hooked += [m._backward_hooks or m._backward_pre_hooks for m in module.modules()]
        if self.training.hooked or any(hooked):
            return "it has hooks on its gradients"
        if any(parameter.is_complex() for parameter in module.parameters()):
            return "it has complex parameters"
        return ""

    def _weights(self, spec: ModuleSpec, seeds: Sequence[int], nudge: float) -> list[Tensor]:
        """Return (run, row, column) matrices near the starts of some seeds."""
        instances = [Instance(self.blueprint, seed, spec.dtype) for seed in seeds]
        weights = [torch.stack([i.read(each) for i in instances]) for each in spec.parameters]
        for parameter, matrices in zip(spec.parameters, weights, strict=True):
            if parameter.learns:
                matrices += nudge * torch.randn_like(matrices)
        return weights

    def _constants(self, runs: int, count: int | None) -> dict[str, Tensor]:
        """Return the constants of a pass, with random targets.

        `count` is the size of a minibatch, whose inputs are each run's own even if they are
        one-hot. None stands for the whole table.
        """
        patterns = zip(("inputs", "context"), self._patterns(count), strict=False)
        constants = {name: part.T.expand(runs, -1, -1) for name, part in patterns}
        if self.task.table.inputs is None and count is None:
            del constants["inputs"]
        shape = runs, self.training.outputs.shape[1], count or self.n_items
        targets = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        return constants | {"targets": targets, "run": torch.arange(runs)}

    def _gradients(
        self, caller: Loop | Batched, weights: Sequence[Tensor], count: int | None
    ) -> tuple[list[Tensor], set[int]]:
        """Return a training pass's outputs and gradients, and the parameters that it left out."""
        constants = self._constants(len(weights[0]), count)
        made = caller.forward(constants, weights, training=True)
        gradients, unused = made.backward(constants["targets"])
        return [made.outputs, *gradients], set(unused)

    def _against_vmap(self, spec: ModuleSpec, count: int | None) -> str:
        """Return why `vmap` cannot take the module, if it cannot. `count` is as in `_constants`."""
        loop, batched = Loop(spec, [0, 1]), Batched(spec, [0, 1])
        weights = self._weights(spec, [0, 1], NUDGE)
        try:
            for _ in range(2):  # the second time shows what the module has cached
                weights = [matrices.flip(0) for matrices in weights]
                found, _ = self._gradients(batched, weights, count)
                wanted, unused = self._gradients(loop, weights, count)
                if unused != set(spec.still) or not agree(found, wanted, spec.dtype):
                    return "under vmap it gives other numbers"
            # Under vmap one pass serves both modes. Their operations are equal, but not always
            # the tensors that those are given.
            evaluated = loop.forward(self._constants(2, count), weights, training=False)
        except Exception as error:
            return vmap_fault(error)
        return "" if agree(found[:1], [evaluated.outputs], spec.dtype) else TWO_MODES

    def _mixes_items(self, spec: ModuleSpec) -> bool:
        """Return whether an item's output in training depends on the others that are shown."""
        instance = Instance(self.blueprint, 0, spec.dtype)
        weights = [matrices[0] for matrices in self._weights(spec, [0], NUDGE)]
        common, outputs = min(self.n_items, 2), []
        for count in self.n_items, common, self.n_items + 1:
            instance.load(spec.parameters, weights)
            reseed(0)
            try:
                outputs.append(instance.call(self._patterns(count))[:common])
            except Exception:  # it takes only the whole table, and so cannot be shown less
                return False
        return not agree(outputs[1:], outputs[:-1], spec.dtype)


def _has_grown(name: str, earlier: Instance, later: Instance) -> bool:
    """Return whether a member, such as a list, has more entries in one module than in another."""
    sizes = []
    for instance in earlier, later:
        instance.find_members()
        member = instance[name] if name in instance.homes else None
        is_scalar = getattr(member, "ndim", None) == 0
        sizes.append(len(member) if isinstance(member, Sized) and not is_scalar else 0)
    return sizes[1] > sizes[0]


def _generators() -> Hashable:
    """Return the state of the global generators."""
    _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
    of_torch = torch.get_rng_state().numpy().tobytes()
    return of_torch, np.asarray(keys).tobytes(), position, random.getstate()


def vmap_fault(error: Exception) -> str:
    """Turn an error under `vmap` into a reason for the plan."""
    text = " ".join(str(error).split())
    if "data-dependent control flow" in text or ".item()" in text:
        return f"its control flow depends on its numbers{place_of(error)}"
    sentence = text.removeprefix("vmap: ").split(". ")[0].rstrip(".")[:200]
    return f"vmap cannot take it{place_of(error)}: {sentence}"


def agree(found: Sequence[Tensor], wanted: Sequence[Tensor], dtype: str) -> bool:
    """Return whether tensors are equal but for rounding."""
    scale = max(float(tensor.detach().nan_to_num(0, 0, 0).abs().max()) for tensor in wanted)
    pairs = zip(found, wanted, strict=True)
    return all(torch.allclose(a, b, 0, TOLERANCES[dtype] * scale, True) for a, b in pairs)
