"""The exact flow of a gated network, where it reduces to a few equations for each mode.

It does so if every layer starts as a multiple of I, and every correlation that the gates let
through is diagonal. Each input then reaches only its own feature, and these pairs learn apart.
Both conditions are checked on the run's own weights and table.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.engine.networks.architecture import VISIBLE_ERROR
from semdyn.engine.networks.module import inputs_of
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task

# The share of a matrix's largest entry by which it may miss the form that the equations need.
ROUNDING = 1e-14
# The course is searched for a pathway's peak at so many times, besides the snapshots.
SEARCHED_TIMES = 200


def by_name(settings: Settings, weights: Sequence[Array]) -> dict[str, Array]:
    """Return (…, row, column) matrices by name, in their parameters' true shapes."""
    assert settings.module
    pairs = zip(settings.module.parameters, weights, strict=True)
    return {each.name: matrix.reshape(matrix.shape[:-2] + each.shape) for each, matrix in pairs}


def is_routed(settings: Settings) -> bool:
    return bool(settings.code["module"].arguments.get("routed"))


def gates_of(task: Task, settings: Settings) -> Array:
    """Return the (item, pathway) gates. The shared pathway is first; routes share one gate."""
    context = np.asarray(task.table.context)
    if is_routed(settings):
        source, target = np.split(context, 2, axis=1)
        return np.asarray(source.sum(axis=1) * target.sum(axis=1))[:, None]
    return np.hstack([np.ones((len(context), 1)), context])


def pathway_layers(weights: Mapping[str, Array]) -> tuple[Array, Array]:
    """Return the (…, pathway, to, from) encoders and decoders of a network that is not routed."""
    encoders, decoders = (
        np.concatenate([weights[f"shared.{layer}"], weights[f"private.{layer}"]], axis=-3)
        for layer in ("encoders", "decoders")
    )
    return encoders, decoders


def exact_maps(
    task: Task, settings: Settings, weights: Sequence[Array], time: Array
) -> Array | None:
    """Return each pathway's map, (time, pathway, feature, input), or None if none is known.

    The training must be plain. All routes have the same map, and count as one pathway. The maps
    are NaN from the time at which rounding errors may decide the course.
    """
    if settings.train.algorithm != "flow" or settings.train.weight_decay or task.shape.entrywise:
        return None
    solve = _routes if is_routed(settings) else _contexts
    strengths = solve(task, settings, by_name(settings, weights), time)
    if strengths is None or _may_be_displaced(task, strengths.shape[2]):
        return None
    maps = np.zeros((*strengths.shape[:2], task.shape.n_features, inputs_of(task).shape[1]))
    modes = np.arange(strengths.shape[2])
    maps[:, :, modes, modes] = strengths
    return maps


def _contexts(
    task: Task, settings: Settings, weights: Mapping[str, Array], time: Array
) -> Array | None:
    encoders, decoders = pathway_layers(weights)
    size, gates = _common_size([*encoders, *decoders]), gates_of(task, settings)
    if not size:
        return None
    s = _diagonals(task, gates, task.table.training_values)
    gains = [_diagonals(task, gate[:, None] * gates, inputs_of(task)) for gate in gates.T]
    if s is None or any(part is None for part in gains):
        return None
    count = min(s.shape[1], encoders.shape[1])
    searched = np.union1d(time, np.linspace(0, time[-1], SEARCHED_TIMES))
    curves = [
        theory.pathway_strengths(searched, s[:, mode], np.array(gains)[..., mode], size**2)
        for mode in range(count)
    ]
    strengths = np.stack(curves, axis=-1)
    strengths[_may_have_reversed(strengths, settings.train.dtype)] = np.nan
    return strengths[np.searchsorted(searched, time)]


def _may_have_reversed(strengths: Array, dtype: str) -> Array:
    """Return at which times a pathway may have left the saddle at 0, and changed its sign.

    Equal layers cannot make a negative map. But as a pathway fades, any difference between its
    layers grows in inverse proportion, and rounding has left one in proportion to its peak.
    """
    errors = (float(np.finfo(dtype).eps) * np.maximum.accumulate(strengths)) ** 2
    visible = errors > VISIBLE_ERROR[dtype] * strengths.max() * strengths
    return np.logical_or.accumulate(visible.any(axis=(1, 2)))


def _may_be_displaced(task: Task, held: int) -> bool:
    """Return whether rounding may seed a mode that has no unit, which could then take another's.

    It cannot if no item has an input or a target in more than one mode.
    """
    inputs, values = inputs_of(task), task.table.training_values
    if held == min(inputs.shape[1], values.shape[1]):
        return False
    shape = len(inputs), max(inputs.shape[1], values.shape[1])
    touched = (padded(inputs, shape) != 0) | (padded(values, shape) != 0)
    return bool(touched.sum(axis=1).max() > 1)


def _routes(
    task: Task, settings: Settings, weights: Mapping[str, Array], time: Array
) -> Array | None:
    size = _common_size([*weights["encoders"], weights["shared"], *weights["decoders"]])
    halves = np.stack(np.split(np.asarray(task.table.context), 2, axis=1))
    if not (size and np.isin(halves, (0, 1)).all() and (halves.sum(axis=2) == 1).all()):
        return None
    # Each encoder and each decoder must be on equally many of the routes that are trained.
    domains, routes = halves.shape[2], halves[0].argmax(1) * halves.shape[2] + halves[1].argmax(1)
    trained = np.unique(routes[task.frequencies[:, 0] > 0])
    degrees = [np.bincount(ends, minlength=domains) for ends in np.divmod(trained, domains)]
    gates = routes[:, None] == trained
    s = _diagonals(task, gates, task.table.training_values)
    gains = _diagonals(task, gates, inputs_of(task))
    if np.ptp(degrees) or s is None or gains is None or np.any(gains != 1) or np.any(s != s[0]):
        return None
    s = s[0, : len(weights["shared"])]
    if np.any(s <= 0):  # such a mode's shared weight passes through 0
        return None
    return theory.routing_strengths(time, s, size**3, domains, int(degrees[0][0]))[:, None]


def _common_size(layers: Sequence[Array]) -> float | None:
    """Return b if every layer is b·I, for one b above 0."""
    size = float(layers[0][0, 0])
    alike = all(np.array_equal(layer, size * np.eye(*layer.shape)) for layer in layers)
    return size if alike and size > 0 else None


def _diagonals(task: Task, gates: Array, values: Array) -> Array | None:
    """Return the diagonal of Σ gate · values · inputsᵀ for each gate, if nothing lies off it."""
    inputs, found = inputs_of(task), []
    for gate in (task.frequencies * gates).T:
        correlation = (gate[:, None] * values).T @ inputs
        off = correlation * (1 - np.eye(*correlation.shape))
        if np.abs(off).max() > ROUNDING * np.abs(correlation).max():
            return None
        found.append(correlation.diagonal())
    return np.array(found)
