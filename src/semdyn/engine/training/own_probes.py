"""Tries out the user's objective and optimiser while a sweep is planned, to learn their paths.

Calling a function for one run after another is always right. A faster path must give the same
numbers, and whatever speaks against it is the reason that the plan shows.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.network import Work
from semdyn.engine.dynamics.own import Facts, OwnObjective, OwnOptimizer
from semdyn.engine.dynamics.own_calls import (
    WrongResult,
    composed,
    examples,
    for_all_runs,
    graph_of,
)
from semdyn.engine.eager.trainer import TORCH
from semdyn.engine.graph import Unsupported
from semdyn.engine.graph.nodes import MAX_LOOPS
from semdyn.engine.networks.probe import agree, vmap_fault
from semdyn.engine.paths import MAX_MULTIPLICATIONS
from semdyn.engine.sandbox import reseed, sandbox
from semdyn.engine.training.phase import architecture_of, frozen_of
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import TaskShape
from semdyn.errors import InputError, last_line
from semdyn.usercode import BoundFunction, quote_of, quote_of_return

Shapes = Sequence[tuple[int, ...]]
# For prices: torch's operations in one call, with vmap's own; and a graph's loops in a dense layer.
CALLS, LOOPS_PER_LAYER = 60, 15


def with_facts(settings: Settings, task: TaskShape, known: dict[Hashable, Any]) -> Settings:
    """Return the settings with the facts about their own objective and optimiser.

    The network's sizes must be resolved. `known` holds what earlier calls have found. Raises
    `InputError` if a function cannot be trained with.
    """
    train, code, facts = settings.train, settings.code, dict(settings.facts)
    network = architecture_of(settings).network(task, settings, False, None, False)
    small = network.work(train.algorithm).multiplications <= MAX_MULTIPLICATIONS
    compiles = small and network.path[0] == "compiled"  # otherwise no graph is worth tracing
    probes: dict[str, tuple[Any, ...]] = {}
    if "objective" in code:
        counts = [task.n_items]
        if train.algorithm == "sgd":
            size = train.batch_size if task.weighted else min(train.batch_size, task.n_items)
            counts += sorted({size, 1 if task.weighted else task.n_items % size} - {0, *counts})
        flows = train.algorithm == "flow" and train.t_max != 0
        output = settings.network.output_activation if flows else None
        padded = train.algorithm == "sgd" and task.weighted and train.batch_size > 1
        probes["objective"] = _probe_objective, task, tuple(counts), padded, output
    if "optimizer" in code:
        still = frozen_of(network, settings)
        shapes = tuple(each.shape for n, each in enumerate(network.parameters) if n not in still)
        probes["optimizer"] = _probe_optimizer, shapes
    for key, (probe, *details) in probes.items():
        label = key, code[key], train.dtype, compiles, *details
        if label not in known:
            attempt = partial(probe, code[key], train.dtype, compiles, *details)
            known[label] = _refusing(code[key], key, train.dtype, attempt).to_json()
        facts[key] = known[label]
    return replace(settings, facts=facts)


def _probe_objective(
    function: BoundFunction,
    dtype: str,
    compiles: bool,
    task: TaskShape,
    counts: Sequence[int],
    padded: bool,
    flow_through: str | None,
) -> Facts:
    """Return the facts about an objective.

    `counts` are the numbers of items that it is shown at once, the whole table's first.
    `padded` says whether a minibatch may have spare columns. `flow_through` is the output
    activation if the algorithm is the flow.
    """
    shapes = [(task.n_features, count) for count in counts]
    for shape in shapes:
        if _is_noisy(function, "gradient", shape, dtype):
            raise WrongResult("draws random numbers. Put noise in a module or an optimiser.")
    *_, weight = examples(function, "gradient", shapes[0], dtype)
    per_item = len(weight) == 1
    if per_item and task.entrywise and task.n_features > 1:
        raise WrongResult(
            "gives each item's loss, and this table leaves out or weights single entries. "
            "Return each entry's loss."
        )
    if task.weighted and _mixes_items(function, shapes[0], dtype):
        raise WrongResult(
            "makes one item's loss depend on the others, so it cannot follow frequencies, "
            "blocks or test items. Remove those, or compute each row by itself."
        )
    if padded and _counts_items(function, shapes, dtype):
        raise WrongResult(
            "makes an item's loss depend on the number of items, which with frequencies, blocks or "
            "test items includes a minibatch's spare rows. Divide by a constant."
        )
    if flow_through and _has_kink(function, shapes[0], dtype, flow_through):
        raise WrongResult(
            "has a kink, along which the flow would slide, and where no step meets a "
            "tolerance. Use algorithm: gd or sgd."
        )
    facts = _facts(function, OwnObjective.calls, shapes, shapes[:1], dtype, compiles)
    return facts._replace(per_item=per_item)


def _probe_optimizer(function: BoundFunction, dtype: str, compiles: bool, shapes: Shapes) -> Facts:
    """Return the facts about an optimiser, given the shapes of the parameters that learn."""
    distinct = list(dict.fromkeys(shapes))
    noisy = any(_is_noisy(function, "direction", shape, dtype) for shape in distinct)
    facts = _facts(function, OwnOptimizer.calls, distinct, shapes, dtype, compiles and not noisy)
    if noisy:
        facts = facts._replace(path="loop", reason="it draws random numbers", batches=False)
    return facts._replace(keeps_slots=function.takes("slots"))


def _refusing(function: BoundFunction, key: str, dtype: str, probe: Callable[[], Facts]) -> Facts:
    """Run a probe, and turn any failure of the function into an `InputError`."""
    try:
        with sandbox(dtype):
            return function.run(probe)
    except WrongResult as error:
        code = getattr(function.function, "__code__", None)
        place = quote_of_return(code) if code else ""
        raise InputError(f"{function.reference}{place} {error}", key=key) from None
    except (Exception, SystemExit) as error:
        fix = "Its outputs and targets are torch tensors, (item, feature)."
        if key == "optimizer":
            fix = "It is given torch tensors, for each matrix and also each vector that learns."
        fault = f"{function.reference} failed{quote_of(error)}: {last_line(error).rstrip('.')}."
        raise InputError(f"{fault} {fix}", key=key) from None


def _is_noisy(function: BoundFunction, call: str, shape: tuple[int, ...], dtype: str) -> bool:
    """Return whether a call's result depends on the global generators. It may on nothing else."""
    inputs, results = examples(function, call, shape, dtype), []
    for seed in 0, 0, 1:
        reseed(seed)
        results.append(composed(function, call, shape)(*inputs))
    if not agree(results[1], results[0], dtype):
        raise WrongResult(
            "gives two results for the same arguments, which no checkpoint could repeat. Keep an "
            "optimiser's state in slots, and draw its noise from torch's global generator."
        )
    return not agree(results[2], results[0], dtype)


def _facts(
    function: BoundFunction,
    calls: Sequence[str],
    shapes: Shapes,
    priced: Shapes,
    dtype: str,
    compiles: bool,
) -> Facts:
    """Find the fastest path for all calls on all `shapes`, and the work of those on `priced`."""
    pairs = [(call, shape) for shape in shapes for call in calls]
    faults = (_against_vmap(function, *pair, dtype) for pair in pairs)
    fault = next(filter(None, faults), "")
    made = [(call, shape) for shape in priced for call in calls]
    entries = sum(math.prod(shape) for _, shape in made)
    work = Work(0, 50 * entries, entries, 0, CALLS * len(made), 0, 10 * entries)
    reason = "the network is not compiled"
    if compiles:
        try:
            graphs = {pair: graph_of(function, *pair, dtype)[0] for pair in pairs}
            loops = sum(graphs[pair].loops for pair in made)
            if loops > 2 * MAX_LOOPS:
                raise Unsupported("with a copy for each parameter, it would compile too slowly")
        except Unsupported as error:
            reason = str(error)
        else:
            work = work._replace(
                multiplications=sum(graphs[pair].multiplications for pair in made),
                effort=sum(graphs[pair].effort for pair in made),
                temporaries=sum(graphs[pair].temporaries for pair in made),
                layers=loops / LOOPS_PER_LAYER,
            )
            return Facts("compiled", fault, not fault, work)
    return Facts("loop" if fault else "torch", fault or reason, not fault, work)


def _against_vmap(function: BoundFunction, call: str, shape: tuple[int, ...], dtype: str) -> str:
    """Return why `vmap` cannot take a call, if it cannot."""
    runs = [examples(function, call, shape, dtype, seed) for seed in (0, 1)]
    inputs = [torch.stack(tensors) for tensors in zip(*runs, strict=True)]
    for_both = partial(for_all_runs, function, call, shape, inputs)
    wanted = for_both(batches=False)
    try:
        found = for_both(batches=True)
    except Exception as error:
        return vmap_fault(error)
    return "" if agree(found, wanted, dtype) else "under vmap it gives other numbers"


def _mixes_items(function: BoundFunction, shape: tuple[int, ...], dtype: str) -> bool:
    """Return whether the first item's loss changes with the other items."""
    ours, others = (examples(function, "losses", shape, dtype, seed) for seed in (0, 1))
    for own, other in zip(ours, others, strict=True):
        other[:, 0] = own[:, 0]
    first, second = (composed(function, "losses", shape)(*x)[0][:, 0] for x in (ours, others))
    return not agree([first], [second], dtype)


def _counts_items(function: BoundFunction, shapes: Shapes, dtype: str) -> bool:
    """Return whether the first item's loss changes with how many are shown, as a mean's does."""
    whole = examples(function, "losses", max(shapes), dtype)
    firsts = [
        composed(function, "losses", shape)(*(part[:, : shape[1]] for part in whole))[0][:, 0]
        for shape in shapes
    ]
    return not agree(firsts[1:], firsts[:-1], dtype)


def _has_kink(function: BoundFunction, shape: tuple[int, ...], dtype: str, output: str) -> bool:
    """Return whether the gradient jumps while the outputs move through and past their targets.

    The interval in which it changes most is halved again and again. A smooth gradient's change
    shrinks with the interval, and one at a pole grows. Only a jump stays.
    """
    spread, targets, weight = examples(function, "gradient", shape, dtype)

    def at(place: float, call: str = "gradient") -> Tensor:
        drive = targets + place * (1 + spread)
        outputs = ACTIVATIONS[output].forward(TORCH, drive)
        inputs = [outputs, targets, weight] if call == "gradient" else [outputs, targets]
        return composed(function, call, shape)(*inputs)[0]

    def change(ends: tuple[float, float]) -> float:
        return float((at(ends[1]) - at(ends[0])).abs().max())

    low, high = -2.9, 3.2
    if not all(at(end, "losses").isfinite().all() for end in (low, high)):
        return False  # the network must keep its outputs within a domain that is not known
    changes = []
    for _ in range(40 if dtype == "float64" else 18):
        middle = (low + high) / 2
        low, high = max((low, middle), (middle, high), key=change)
        changes.append(change((low, high)))
    return changes[-1] > 1e-3 * changes[0] and 0.5 < changes[-1] / changes[-4] < 2
