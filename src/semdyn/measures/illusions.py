"""Illusory correlations: predictions that move away from the truth and come back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn.keys import key
from semdyn.measures import selection
from semdyn.measures.measure import Array, Measure, Model, Run, Settings, Variable, with_theory
from semdyn.measures.net import Net
from semdyn.measures.resolution import alone, bends, resolved
from semdyn.measures.times import seeded_by_error
from semdyn.measures.twins import SHARP, Twin, over_time, sharp_time, trajectories

_EACH = ("illusion",)
_TRAITS = ("illusion_size", "illusion_prediction", "illusion_time", "illusion_duration")


@dataclass(frozen=True, kw_only=True)
class Illusions(Measure):
    """Illusions, each as large as the most by which a pair's error grows and later shrinks."""

    name = "illusions"
    version = 2
    needs_states = True
    whole_table = True
    variables = {
        **with_theory("illusion_count", (), "number of pairs with an illusion"),
        **with_theory("largest_illusion", (), "size of the largest illusion"),
        "illusion_item": Variable(_EACH, "position of the illusion's item"),
        "illusion_feature": Variable(_EACH, "position of the illusion's feature"),
        **with_theory("illusion_size", _EACH, "size of the illusion"),
        **with_theory("illusion_prediction", _EACH, "prediction at the illusion's peak"),
        **with_theory("illusion_time", _EACH, "time of the illusion's peak", "tau"),
        **with_theory(
            "illusion_duration", _EACH, "duration of the illusion at half its size", "tau"
        ),
    }

    strongest: int = key(8, "How many illusions to describe, largest first.", ge=1, le=10_000)
    threshold: float = key(
        0.05, "Least size that counts, as a share of the table's largest absolute entry.", gt=0
    )

    ignore_offset: bool | Literal["auto"] = key(
        "auto",
        "Pass over a prediction's first fall from its starting value towards 0. `auto` does, "
        "unless the weights are your own and the outputs linear. Later phases always count it.",
    )

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        # Sigmoid outputs always have an offset. Saying so keeps them apart from stored results
        # that counted it.
        sure = self.ignore_offset == "auto" and settings.network.output_activation == "sigmoid"
        return replace(self, ignore_offset=True) if sure else self

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"illusion": self.strongest}

    def measure(self, run: Run) -> dict[str, Array]:
        truth, known = run.table.values, ~np.isnan(selection.truth(run.table))
        unit = np.abs(truth).max()

        def coarse(run: Run) -> Array:
            return bends(run.time, _each_snapshot(map(run.at, run.pieces())), unit)

        run, whole = resolved(run, coarse)
        if not whole:
            return {}
        twin = Twin.of(run)
        errors = {"": 0.0, "_theory": twin.error if twin else 0.0}
        begins = dict.fromkeys(("", "_theory"), np.zeros(truth.T.shape, dtype=int))
        own_start = run.problem.phase.own_start is not None
        ignored = not own_start if self.ignore_offset == "auto" else self.ignore_offset
        if ignored and not run.problem.state.phases:
            for end, nets in trajectories(run).items():
                begins[end] = _offset_shed(nets, truth.T, self.threshold * unit)
        sizes = {
            end: known * _sizes(nets, truth.T, begins[end]).T / unit
            for end, nets in trajectories(run).items()
        }
        found = np.flatnonzero(sizes[""] >= self.threshold)
        # Rounded, so that pairs which are equal by symmetry come in the table's order.
        order = np.argsort(-sizes[""].flat[found].round(9), kind="stable")[: self.strongest]
        items, features = np.unravel_index(found[order], truth.shape)

        values = {"illusion_item": items + 1.0, "illusion_feature": features + 1.0}
        for suffix, traces in over_time(run, lambda net: net.entries(features, items)).items():
            pairs = traces.T, truth[items, features], begins[suffix][features, items]
            traits = [
                _traits(run.time[begin:], trace[begin:], true, errors[suffix] * unit)
                for trace, true, begin in zip(*pairs, strict=True)
            ]
            for name, column in zip(_TRAITS, np.reshape(traits, (-1, len(_TRAITS))).T, strict=True):
                values[name + suffix] = column
        if seeded_by_error([run.problem], alone(run), np.array(twin is None)).any():
            for name in ("illusion_time", "illusion_duration"):
                values[name] = np.full(len(items), np.nan)
        spare = np.full(self.strongest - len(items), np.nan)
        values = {name: np.append(value, spare) for name, value in values.items()}
        for suffix, size in sizes.items():
            count = np.sum(size >= self.threshold)
            doubtful = np.sum(np.abs(size - self.threshold) < errors[suffix] / 10)
            values[f"illusion_count{suffix}"] = np.where(doubtful > SHARP * count, np.nan, count)
            values[f"largest_illusion{suffix}"] = size.max() * unit
        return values


def _each_snapshot(nets: Iterable[Net]) -> Iterator[Array]:
    return chain.from_iterable(net.predictions for net in nets)


def _offset_shed(nets: Iterable[Net], truth: Array, least: float) -> Array:
    """The snapshot from which each pair, (feature, item), owes nothing to its start.

    A start of at least `least` on the truth's side of 0 is right by luck, as a sigmoid's ½ is. That
    is over when the prediction reaches 0, or at its lowest before it first recovers by `least`.
    """
    side, snapshots = np.sign(truth), _each_snapshot(nets)
    lowest = side * next(snapshots)
    falling, begins = lowest >= least, np.zeros(truth.shape, dtype=int)
    for snapshot, predictions in enumerate(snapshots, 1):
        if not falling.any():
            break
        height = side * predictions
        lower = falling & (height < lowest)
        begins[lower], lowest[lower] = snapshot, height[lower]
        falling &= (height > 0) & (height < lowest + least)
    return begins


def _sizes(nets: Iterable[Net], truth: Array, begins: Array) -> Array:
    """Every pair's illusion from a snapshot on, (feature, item), in one pass without a history."""
    truth = np.ascontiguousarray(truth)
    low = np.full(truth.shape, np.inf)  # the least error so far
    high, size = np.zeros(truth.shape), np.zeros(truth.shape)  # `high`: the most since then
    was_above, latest = None, begins.max()
    for snapshot, predictions in enumerate(_each_snapshot(nets)):
        error = predictions - truth
        above = error > 0
        np.abs(error, out=error)
        # An error that changes sign has been zero between the two snapshots.
        dip = error if was_above is None else error * (above == was_above)
        np.maximum(size, high - np.maximum(low, dip), out=size)
        high *= dip > low
        np.maximum(high, error, out=high)
        np.minimum(low, dip, out=low)
        was_above = above
        if snapshot <= latest:
            early = snapshot <= begins
            low[early], high[early], size[early] = error[early], error[early], 0
    return size


def _traits(time: Array, trace: Array, truth: float, error: float) -> tuple[float, ...]:
    """`_TRAITS` of one pair's predictions over time. Those that an error could upset are NaN."""
    errors = np.stack([trace - truth, truth - trace])  # too high, and too low
    before = np.minimum.accumulate(errors, axis=1)
    after = np.minimum.accumulate(errors[:, ::-1], axis=1)[:, ::-1]
    excess = errors - np.maximum(np.maximum(before, after), 0)
    side, peak = np.unravel_index(excess.argmax(), excess.shape)
    size = excess[side, peak]
    # A small peak is lost in the error, and one on the other side may be the larger.
    if size <= 5 * error or (error and size - excess[1 - side].max() <= error):
        return max(size, 0), np.nan, np.nan, np.nan
    height = errors[side] - (errors[side, peak] - size / 2)
    outside = np.flatnonzero(height < 0)
    first, last = outside[outside < peak][-1], outside[outside > peak][0]
    begin, end = (
        np.interp(0, height[ends], time[ends]) for ends in ([first, first + 1], [last, last - 1])
    )
    when = sharp_time(time, -excess[side, :, None], error / 10)[0] if error else time[peak]
    return size, trace[peak], when, end - begin
