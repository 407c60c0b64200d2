"""Descent in JAX: `jit(vmap(scan))` with gradients written by hand."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from common import Timer, timer
from peers import Form, Given, Pair, forms

jax.config.update("jax_enable_x64", True)
Way = TypeVar("Way")


def _trainer(given: Given, form: Form) -> Callable[..., Pair]:
    settings = given.settings
    rate, linear = settings.tick, settings.network.linear

    def train(tall: Any, wide: Any, first: Any, second: Any, order: Any) -> Pair:
        def full_batch(weights: Pair, _: None) -> tuple[Pair, None]:
            first, second = weights
            hidden = first if linear else jnp.tanh(first)
            back, up = form.direction(tall, wide, hidden, second)
            back = back if linear else back * (1 - hidden * hidden)
            return (first + rate * back, second + rate * up), None

        def online(weights: Pair, item: Any) -> tuple[Pair, None]:
            first, second = weights
            wanted, hidden = wide[item], first[:, item][:, None]
            back, up = form.direction(wanted[:, None], wanted[None], hidden, second)
            return (first.at[:, item].add(rate * back[:, 0]), second + rate * up), None

        step, items = (online, order) if order.size else (full_batch, None)
        final: Pair = jax.lax.scan(step, (first, second), items, order.size or int(settings.end))[0]
        return final

    return train


def fastest(
    ways: Mapping[Way, tuple[Callable[..., Any], Sequence[Any]]],
    batches: Sequence[int],
    device: Any = None,
) -> tuple[Timer, Way, Any]:
    """The timer of the fastest way and batch, that way, and its result.

    A way is a function that trains one run, and its arguments, each with a leading axis of runs.
    Compiling is not timed.
    """
    clock = time.process_time if device is None else time.perf_counter

    def prepared(way: Way, count: int) -> Callable[[], Any]:
        train, arguments = ways[way]
        placed = jax.tree.map(lambda array: jax.device_put(array[:count], device), arguments)
        compiled = jax.jit(jax.vmap(train)).lower(*placed).compile()
        return lambda: jax.block_until_ready(compiled(*placed))

    options = [(way, count, prepared(way, count)) for way in ways for count in batches]
    timers = [timer(work, count, clock) for _, count, work in options]
    best = int(np.argmin(np.min([[each() for each in timers] for _ in range(2)], axis=0)))
    way, _, work = options[best]
    return timers[best], way, work()


def descend(given: Given, batches: Sequence[int], device: Any = None) -> tuple[Timer, Pair]:
    """The timer, and final weights, for the fastest form and batch."""
    ways = {f: (_trainer(given, f), (*f.arguments(given), given.order)) for f in forms(given)}
    again, form, (first, second) = fastest(ways, batches, device)
    return again, (np.asarray(first), form.arranged(second))
