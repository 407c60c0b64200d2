"""Illusory correlations: predictions that move away from the truth and come back.

`analysis.learning` predicts them from the closed forms, without training. It shares `THRESHOLD`,
`largest_first` and `peak_duration` with the measure here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.closed_forms import rises_from_error
from semdyn.measures.measure import Measure, Variable, known_values, with_theory
from semdyn.measures.net import Net
from semdyn.measures.resolution import parts_for_peaks, refine_snapshots, single_outcome
from semdyn.measures.run import Run
from semdyn.measures.twins import SHARP, Twin, over_time, time_of_minimum, trajectories

# The least size that counts by default, as a share of the table's largest absolute entry.
THRESHOLD = 0.05
_PER_ILLUSION = ("illusion",)
_TRAITS = ("illusion_size", "illusion_prediction", "illusion_time", "illusion_duration")


@dataclass(frozen=True, kw_only=True)
class Illusions(Measure):
    """Illusions, each as large as the most by which a pair's error grows and later shrinks."""

    name = "illusions"
    version = 2
    any_network = True
    needs_states = True
    whole_table = True
    variables = {
        **with_theory("illusion_count", (), "number of pairs with an illusion"),
        **with_theory("largest_illusion", (), "size of the largest illusion"),
        "illusion_item": Variable(_PER_ILLUSION, "position of the illusion's item"),
        "illusion_feature": Variable(_PER_ILLUSION, "position of the illusion's feature"),
        **with_theory("illusion_size", _PER_ILLUSION, "size of the illusion"),
        **with_theory("illusion_prediction", _PER_ILLUSION, "prediction at the illusion's peak"),
        **with_theory("illusion_time", _PER_ILLUSION, "time of the illusion's peak", "tau"),
        **with_theory(
            "illusion_duration", _PER_ILLUSION, "duration of the illusion at half its size", "tau"
        ),
    }

    strongest: int = key(8, "How many illusions to describe, largest first.", ge=1, le=10_000)
    threshold: float = key(
        THRESHOLD, "Least size that counts, as a share of the table's largest absolute entry.", gt=0
    )

    ignore_offset: bool | Literal["auto"] = key(
        "auto",
        "Pass over a prediction's first fall from its starting value towards 0. `auto` does, "
        "unless the weights are your own and the outputs linear. Later phases always count it.",
    )

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        # Sigmoid and softmax outputs always have an offset. Setting the option gives their runs
        # another id than stored ones that counted the offset.
        if self.ignore_offset == "auto" and settings.network.output_activation != "linear":
            return replace(self, ignore_offset=True)
        return self

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"illusion": self.strongest}

    def measure(self, run: Run) -> dict[str, Array]:
        truth, known = run.table.values, ~np.isnan(known_values(run.table))
        unit = np.abs(truth).max()

        def parts_needed(run: Run) -> Array:
            return parts_for_peaks(run.time, _each_snapshot(map(run.at, run.chunks())), unit)

        run, resolved_all = refine_snapshots(run, parts_needed)
        if not resolved_all:
            return {}
        twin = Twin.of(run)
        # These three are keyed by the variables' suffix, for the trained network and for its twin.
        errors = {"": 0.0, "_theory": twin.error if twin else 0.0}
        begins = self._first_snapshots(run, unit)
        sizes = {
            suffix: known * _sizes(nets, truth.T, begins[suffix]).T / unit
            for suffix, nets in trajectories(run).items()
        }
        items, features = np.nonzero(sizes[""] >= self.threshold)
        order = largest_first(sizes[""][items, features], items, features)[: self.strongest]
        items, features = items[order], features[order]

        values = {"illusion_item": items + 1.0, "illusion_feature": features + 1.0}
        for suffix, traces in over_time(run, lambda net: net.entries(features, items)).items():
            pairs = traces.T, truth[items, features], begins[suffix][features, items]
            traits = [
                _traits(run.time[begin:], trace[begin:], true, errors[suffix] * unit)
                for trace, true, begin in zip(*pairs, strict=True)
            ]
            for name, column in zip(_TRAITS, np.reshape(traits, (-1, len(_TRAITS))).T, strict=True):
                values[name + suffix] = column
        if rises_from_error([run.problem], single_outcome(run), np.array(twin is None)).any():
            for name in ("illusion_time", "illusion_duration"):
                values[name] = np.full(len(items), np.nan)
        padding = np.full(self.strongest - len(items), np.nan)
        values = {name: np.append(value, padding) for name, value in values.items()}

        for suffix, size in sizes.items():
            count = np.sum(size >= self.threshold)
            doubtful = np.sum(np.abs(size - self.threshold) < errors[suffix] / 10)
            values[f"illusion_count{suffix}"] = np.where(doubtful > SHARP * count, np.nan, count)
            values[f"largest_illusion{suffix}"] = size.max() * unit
        return values

    def _first_snapshots(self, run: Run, unit: float) -> dict[str, Array]:
        """Return the snapshot from which each pair counts, (feature, item), by suffix."""
        truth = run.table.values.T
        ignored = self.ignore_offset
        if ignored == "auto":
            ignored = run.problem.phase.own_start is None
        if not ignored or run.problem.state.phases:
            return dict.fromkeys(("", "_theory"), np.zeros(truth.shape, dtype=int))
        return {
            suffix: _offset_ends(nets, truth, self.threshold * unit)
            for suffix, nets in trajectories(run).items()
        }


def largest_first(sizes: Array, items: Array, features: Array) -> Array:
    """Return the order of some illusions, by their sizes as shares of the table's largest entry.

    The sizes are rounded, so that pairs which are equal by symmetry come in the table's order.
    """
    return np.lexsort((features, items, -sizes.round(9)))


def peak_duration(time: Array, curve: Array, peak: int, size: float) -> float:
    """Return how long a curve stays within half of `size` below its value at the index `peak`.

    This is NaN if the curve does not fall that far on both sides.
    """
    height = curve - (curve[peak] - size / 2)
    below = np.flatnonzero(height < 0)
    if not len(below) or not below[0] < peak < below[-1]:
        return np.nan
    before, after = below[below < peak][-1], below[below > peak][0]
    rise, fall = [before, before + 1], [after, after - 1]
    return float(np.interp(0, height[fall], time[fall]) - np.interp(0, height[rise], time[rise]))


def _each_snapshot(nets: Iterable[Net]) -> Iterator[Array]:
    return chain.from_iterable(net.predictions for net in nets)


def _offset_ends(nets: Iterable[Net], truth: Array, least: float) -> Array:
    """Return the snapshot from which each pair, (feature, item), owes nothing to its start.

    A prediction that starts at least `least` from 0, on the truth's side, is right by luck, as a
    sigmoid's ½ is. Losing that offset is no illusion. The fall is over when the prediction reaches
    0, or at its lowest point before it first recovers by `least`.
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
    """Return the size of every pair's illusion from the snapshot `begins` on, (feature, item).

    The size is the most by which the absolute error rises and then falls again. The predictions at
    all snapshots may not fit in memory, so this takes one pass and keeps three running values for
    each pair: the least error so far, the largest error since then, and the size so far.
    """
    truth = np.ascontiguousarray(truth)
    low = np.full(truth.shape, np.inf)
    high, size = np.zeros(truth.shape), np.zeros(truth.shape)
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
    """Return `_TRAITS` of one pair's predictions. Those that `error` could upset are NaN."""
    errors = np.stack([trace - truth, truth - trace])  # too high, and too low
    before = np.minimum.accumulate(errors, axis=1)
    after = np.minimum.accumulate(errors[:, ::-1], axis=1)[:, ::-1]
    excess = errors - np.maximum(np.maximum(before, after), 0)
    side, peak = np.unravel_index(excess.argmax(), excess.shape)
    size = excess[side, peak]
    # A small peak is lost in the error, and one on the other side may be the larger.
    if size <= 5 * error or (error and size - excess[1 - side].max() <= error):
        return max(size, 0), np.nan, np.nan, np.nan
    when = time_of_minimum(time, -excess[side, :, None], error / 10)[0] if error else time[peak]
    return size, trace[peak], when, peak_duration(time, errors[side], int(peak), size)
