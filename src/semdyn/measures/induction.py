"""Inductive projection (Eqs. 16–17): how far one new fact spreads in a frozen network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.data.modes import RESOLUTION
from semdyn.engine.dynamics.dense import backward, forward
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.measure import Measure, check_indices, find_indices, with_theory
from semdyn.measures.net import DenseNet
from semdyn.measures.run import Run
from semdyn.measures.twins import ExactTwin, Twin

# Descent has reached its fixed point when the error is this share of the target.
SETTLED = 1e-12
MAX_STEPS = 2000
# The longest step in front of a unit that saturates, which keeps descent close to the flow.
STRIDE = 0.02
# A projection has a twin only if the taught vector is this many times as long as the twin's error.
CLEAR = 10


@dataclass(frozen=True, kw_only=True)
class Induction(Measure):
    """The spread of one fact that a new unit alone is trained on, from zero, at each snapshot."""

    name = "induction"
    version = 2
    whole_table = True
    needs_states = True
    needs = "a hidden layer, and outputs other than softmax"
    variables = {
        **with_theory(
            "new_feature_projection", ("snapshot", "item"), "a new feature's value for each item"
        ),
        **with_theory(
            "new_item_projection", ("snapshot", "feature"), "each feature's value for a new item"
        ),
    }

    item: str = key("1", "The item that is taught a new feature, by name or by position from 1.")
    feature: str = key("1", "The feature that a new item is taught, by name or by position from 1.")
    target: float = key(1.0, "The value taught. A sigmoid output needs one below 1.", gt=0)

    def applies(self, model: Model, settings: Settings) -> bool:
        return settings.network.depth > 1 and settings.network.output_activation != "softmax"

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        check_indices(model, "item", [self.item])
        check_indices(model, "feature", [self.feature])
        return self

    @np.errstate(divide="ignore", invalid="ignore")
    def measure(self, run: Run) -> dict[str, Array]:
        (item,) = find_indices(run.table, "item", [self.item])
        (feature,) = find_indices(run.table, "feature", [self.feature])
        nets = (run.at(chunk).dense for chunk in run.chunks())
        chunks = [
            (_new_feature(net, item, self.target), _new_item(net, feature, self.target))
            for net in nets
        ]
        over_items, over_features = map(np.concatenate, zip(*chunks, strict=True))
        values = {"new_feature_projection": over_items, "new_item_projection": over_features}
        twin = Twin.of(run)
        # Ratios show the directions of a random start, of which a decoupled twin knows nothing.
        if twin and (run.settings.network.init != "gaussian" or isinstance(twin, ExactTwin)):
            items, features = _closed_forms(twin, item, feature)
            values["new_feature_projection_theory"] = self.target * items
            values["new_item_projection_theory"] = self.target * features
        return values


def _descend(
    respond: Callable[[Array], tuple[Array, Array]],
    start: Array,
    target: float,
    possible: Array,
    stride: float = np.inf,
) -> Array:
    """Run gradient descent on ½(target − output)², at all snapshots at once.

    `respond` takes (snapshot, unit, 1) weights, and gives the output, (snapshot, 1, 1), and its
    gradient. The result is the weights at the fixed point. It is NaN at snapshots where the target
    is not `possible`, or descent does not reach it.
    """
    weights = start.copy()
    for _ in range(MAX_STEPS):
        output, gradient = respond(weights)
        error, slope = target - output, np.linalg.norm(gradient, axis=1, keepdims=True)
        settled = np.abs(error) <= SETTLED * target
        moving = possible & ~settled & (slope > 0)
        if not moving.any():
            break
        # The rate is half the inverse curvature, so that tiny early weights take no longer.
        step = np.clip(error / (2 * slope), -stride, stride)
        weights += np.where(moving, step * (gradient / slope), 0)
    return np.where(settled & possible, weights, np.nan)


def _is_represented(vectors: Array, index: int) -> Array:
    """Return whether one row of (snapshot, row, unit) exceeds rounding, (snapshot, 1, 1)."""
    sizes = np.abs(vectors).max(axis=2, keepdims=True)
    return np.asarray(sizes[:, [index]] > RESOLUTION * sizes.max(axis=1, keepdims=True))


def _new_feature(net: DenseNet, item: int, target: float) -> Array:
    """Train a new linear output unit on one item. Returns its output, (snapshot, item)."""
    hidden = net.activities[-1].mT
    taught = hidden[:, [item]]
    weights = _descend(
        lambda weights: (taught @ weights, taught.mT),
        np.zeros_like(taught.mT),
        target,
        _is_represented(hidden, item),
    )
    return np.asarray(hidden @ weights)[..., 0]


def _new_item(net: DenseNet, feature: int, target: float) -> Array:
    """Train a new input unit on one feature. Returns the outputs it causes, (snapshot, feature)."""
    inner, outer = net.functions[0], net.functions[-1]
    layers, units = net.layers[1:], net.layers[0].shape[1]
    layers[0] = layers[0][..., :units]  # the new item has no context
    biases = net.biases
    if not biases:
        biases = [np.zeros((1, layer.shape[1], 1)) for layer in net.layers]
    row, offset = layers[-1][:, [feature]], biases[-1][:, [feature]]

    def respond(weights: Array) -> tuple[Array, Array]:
        taught = [weights, *layers[:-1], row, *biases[:-1], offset]
        # Slopes are taken from the right: a relu at 0 counts as on, or zero weights would stay.
        seen = [
            layer._replace(drive=np.nextafter(layer.drive, np.inf))
            for layer in forward(NUMPY, net.functions, taught, {})
        ]
        _, drive, output = seen[-1]
        slope = outer.backward(NUMPY, np.ones_like(output), drive, output)
        return output, backward(NUMPY, net.functions, taught, seen, slope)[0]

    possible = _is_represented(layers[-1], feature) & (not outer.limits or target < outer.limits[1])
    if inner.limits:  # saves the steps towards a target that saturated units cannot reach
        ends = np.stack([row * end for end in inner.limits])
        least, most = (
            outer.forward(NUMPY, part.sum(axis=2, keepdims=True) + offset)
            for part in (ends.min(axis=0), ends.max(axis=0))
        )
        possible &= (least < target) & (target < most)
    start = np.zeros((len(row), units, 1))
    weights = _descend(respond, start, target, possible, STRIDE if inner.limits else np.inf)
    return DenseNet([weights, *layers, *biases], None, None, net.functions).predictions[..., 0]


def _closed_forms(twin: Twin, item: int, feature: int) -> tuple[Array, Array]:
    """Return the twin's projections hⱼᵀhᵢ/‖hᵢ‖², over items and over features.

    An item's h is its activity in the last hidden layer. A feature's h is its weights from the
    first hidden layer.
    """
    run, floor = twin.run, CLEAR * twin.error
    chunks = [
        (
            _projection(net.activities[-1].mT, item, floor),
            _projection(reduce(np.matmul, net.layers[:0:-1]), feature, floor),
        )
        for net in map(twin.at, run.chunks())
    ]
    items, features = map(np.concatenate, zip(*chunks, strict=True))
    return items, features


def _projection(vectors: Array, taught: int, floor: float) -> Array:
    """Project (snapshot, row, unit) vectors on the taught one; NaN while that is too short."""
    overlaps = (vectors @ vectors[:, taught, :, None])[..., 0]
    own = overlaps[:, [taught]]
    known = _is_represented(vectors, taught)[..., 0] & (
        own > floor**2 * np.sum(vectors**2, axis=2).max(axis=1, keepdims=True)
    )
    return np.where(known, overlaps / own, np.nan)
