"""Damage to a network: removed units, removed weights, and noise on the weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.training.settings import DamageKeys
from semdyn.seeding import Stream

# The kinds of damage. Each has its own random stream.
UNITS, WEIGHTS, NOISE = range(3)


def count_removed(damage: DamageKeys, layout: Layout) -> tuple[int, int]:
    """Return how many units and how many weights of its layer a lesion removes."""
    rows, columns = layout.table_shapes[damage.lesion_layer - 1]
    units, weights = damage.lesion_units * rows, damage.lesion_weights * (rows * columns)
    return int(units + 0.5 + 1e-9), int(weights + 0.5 + 1e-9)


def units_left(intact: Mapping[int, Array], layout: Layout) -> dict[int, Array]:
    """Return which units still have a weight in or out, (unit, 1), by hidden layer.

    A layer is left out if it cannot have lost any unit.
    """
    left = {}
    for layer in range(layout.depth - 1):
        if layer in intact and layer + 1 in intact:
            reading = np.asarray(intact[layer].any(axis=1))
            writing = np.asarray(intact[layer + 1].any(axis=0))
            left[layer] = np.logical_or(reading, writing[: len(reading)])[:, None]
    return left


def intact_after(
    damage: DamageKeys, layout: Layout, seed: int, before: Mapping[int, Array]
) -> dict[int, Array]:
    """Return a mask of the surviving entries for each damaged matrix or bias, by its index.

    A seed ranks a layer's units, and its weights, once for the whole run. So a larger share removes
    all that a smaller one did, within a sweep and from one phase to the next.
    """
    intact, layer, shapes = dict(before), damage.lesion_layer - 1, layout.table_shapes

    def spared(kind: int, count: int) -> Array:
        return (
            _generator(seed, kind, layer).permutation(count) >= count_removed(damage, layout)[kind]
        )

    def remove(index: int, left: Array) -> None:
        intact[index] = intact.get(index, np.ones(shapes[index], dtype=bool)) & left

    rows, columns = shapes[layer]
    if damage.lesion_weights:
        remove(layer, spared(WEIGHTS, rows * columns).reshape(rows, columns))
    if damage.lesion_units:
        units = spared(UNITS, rows)
        for index in range(layer, len(shapes), layout.depth):  # their weights, and their biases
            remove(index, units[:, None])
        remove(layer + 1, np.pad(units, (0, shapes[layer + 1][1] - rows), constant_values=True))
    return intact


def damaged(
    groups: Sequence[Sequence[Array]],
    damage: DamageKeys,
    intact: Mapping[int, Array],
    seed: int,
    phase: int,
) -> list[list[Array]]:
    """Return the groups of `rotate_any` with noise added, and removed entries set to zero."""
    parts, layer = [list(group) for group in groups], damage.lesion_layer - 1
    if damage.weight_noise:
        noise = _generator(seed, NOISE, layer, phase).standard_normal(parts[layer][0].shape)
        parts[layer][0] = parts[layer][0] + damage.weight_noise * noise
    for index, left in intact.items():
        parts[index] = [part * left if part.shape == left.shape else part for part in parts[index]]
    return parts


def _generator(seed: int, *what: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence([Stream.DAMAGE, seed], spawn_key=what))
