"""Damage to a network: removed units, removed weights, and noise on the weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.settings import DamageKeys
from semdyn.seeding import Stream

# The kinds of damage. Each has its own random stream.
UNITS, WEIGHTS, NOISE = range(3)


def damaged_weights(damage: DamageKeys, layout: Layout) -> list[int]:
    """Return the indices of what `lesion_weights` and `weight_noise` act on.

    Those are the matrices of `lesion_layer`, and its vectors only if it has no matrix.
    """
    network = layout.network
    chosen = network.select(damage.lesion_layer)
    return [n for n in chosen if len(network.parameters[n].shape) > 1] or list(chosen)


def count_damageable(damage: DamageKeys, layout: Layout) -> tuple[int, int]:
    """Return how many units and weights `lesion_layer` has. Only a single layer has units."""
    shapes, network = layout.table_shapes, layout.network
    weights = sum(math.prod(shapes[index]) for index in damaged_weights(damage, layout))
    chosen = network.select(damage.lesion_layer)
    if layout.is_dense:
        return shapes[chosen[0]][0], weights
    kinds = {(network.parameters[n].layer, network.parameters[n].units) for n in chosen}
    return (kinds.pop()[1] if len(kinds) == 1 else 0), weights


def count_removed(damage: DamageKeys, layout: Layout) -> tuple[int, int]:
    """Return how many units and how many weights of its layer a lesion removes."""
    units, weights = count_damageable(damage, layout)
    return (
        int(damage.lesion_units * units + 0.5 + 1e-9),
        int(damage.lesion_weights * weights + 0.5 + 1e-9),
    )


def units_left(intact: Mapping[int, Array], layout: Layout) -> dict[int, Array]:
    """Return which units still have a weight in or out, (unit, 1), by dense hidden layer.

    A layer is left out if it cannot have lost any unit.
    """
    left = {}
    for layer in range(layout.dense.depth - 1):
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
    intact, shapes, parameters = dict(before), layout.table_shapes, layout.network.parameters
    if not damage.removes:
        return intact
    chosen = layout.network.select(damage.lesion_layer)

    def spared(kind: int) -> Array:
        ranks = _generator(seed, kind, chosen[0]).permutation(counts[kind])
        return ranks >= count_removed(damage, layout)[kind]

    def remove(index: int, left: Array) -> None:
        intact[index] = intact.get(index, np.ones(shapes[index], dtype=bool)) & left

    counts = count_damageable(damage, layout)
    if damage.lesion_weights:
        matrices = damaged_weights(damage, layout)
        masks = NUMPY.unpack(spared(WEIGHTS)[None], [shapes[index] for index in matrices])
        for index, mask in zip(matrices, masks, strict=True):
            remove(index, mask)
    if damage.lesion_units:
        units = spared(UNITS)
        for index in chosen:  # their weights, and their biases
            axis = parameters[index].unit_axis
            remove(index, np.expand_dims(np.resize(units, shapes[index][axis]), 1 - axis))
        layer = parameters[chosen[0]].layer
        readers = [n for n, each in enumerate(parameters) if each.reads and each.reads == layer]
        for above in [layer] if layout.is_dense else readers:
            remove(above, np.pad(units, (0, shapes[above][1] - len(units)), constant_values=True))
    return intact


def damaged(
    groups: Sequence[Sequence[Array]],
    damage: DamageKeys,
    layout: Layout,
    intact: Mapping[int, Array],
    seed: int,
    phase: int,
) -> list[list[Array]]:
    """Return the groups of `rotate_any` with noise added, and removed entries set to zero."""
    parts = [list(group) for group in groups]
    if damage.weight_noise:
        matrices = damaged_weights(damage, layout)
        rng = _generator(seed, NOISE, matrices[0], phase)
        for group in (parts[index] for index in matrices):
            group[0] = group[0] + damage.weight_noise * rng.standard_normal(group[0].shape)
    for index, left in intact.items():
        parts[index] = [part * left if part.shape == left.shape else part for part in parts[index]]
    return parts


def _generator(seed: int, *what: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence([Stream.DAMAGE, seed], spawn_key=what))
