"""Where values lie along a plot's axis: on a linear scale, a logarithmic one, or side by side."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.wording import number_text, value_texts

MAX_TICKS, MAX_NAMES = 12, 18
# Up to this many values, each gets a tick of its own.
FEW = 6


def is_numeric(values: Array) -> bool:
    """Whether the values are numbers, and not text or truth values."""
    return values.dtype.kind in "iuf"


def spans_decades(values: Array) -> bool:
    """Whether values need a logarithmic scale. Those that reach down to rounding errors do not."""
    low, high = values.min(), values.max()
    return bool(1e-9 * high < low < high / 200 and np.median(values) < 0.3 * high)


def spread(count: int, most: int) -> Array:
    """At most `most` evenly spaced positions out of `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


@dataclass(frozen=True, eq=False)
class Scale:
    """Where the values of a dimension lie along a plot's axis.

    `ranked` sets numbers side by side in order, where no continuous scale could show them all.

    Example:
        >>> Scale.of(summary.eps0.values).apply(axes.xaxis)
    """

    kind: Literal["linear", "log", "ranked", "text"]
    values: Array  # distinct; ascending if they are numbers

    @classmethod
    def of(cls, values: Array, kind: str = "auto") -> Self:
        """The scale on which the values are most evenly spread, unless `kind` names one."""
        values = np.ravel(values)
        if kind in ("linear", "log"):
            fit = values[np.isfinite(values)] if is_numeric(values) else np.empty(0)
            if not (fit := np.unique(fit[fit > 0] if kind == "log" else fit)).size:
                raise InputError(f"these values do not fit a {kind} scale. Use auto.", key="xscale")
            return cls("log" if kind == "log" else "linear", fit)
        if not is_numeric(values):
            return cls("text", np.array(list(dict.fromkeys(values.tolist()))))
        values = np.unique(values[~np.isnan(values)])
        if len(values) < 3 or not np.isfinite(values).all():
            return cls("ranked", values)
        gaps = np.diff(values.astype(float))
        if values[0] > 0 and values[-1] >= 4 * values[0]:
            steps = np.diff(np.log(values))
            if steps.max() / steps.sum() < gaps.max() / gaps.sum() - 1e-9:
                return cls("log", values)
        crowded = np.quantile(gaps, 0.25) < 0.08 * gaps.mean() and gaps.max() > 5 * np.median(gaps)
        return cls("ranked" if crowded and values[0] <= 0 else "linear", values)

    @property
    def continuous(self) -> bool:
        """Whether values between the given ones have a place."""
        return self.kind in ("linear", "log")

    def place(self, values: Array) -> Array:
        """The plot's coordinates for some of the values."""
        if self.continuous:
            return np.asarray(values, dtype=float)
        ranks = {value: rank for rank, value in enumerate(self.values.tolist())}
        return np.array([ranks.get(value, np.nan) for value in values.tolist()], dtype=float)

    def between(self, count: int = 400) -> Array:
        """A fine grid over a continuous scale, which holds the values themselves."""
        space = np.geomspace if self.kind == "log" else np.linspace
        return np.union1d(space(self.values[0], self.values[-1], count), self.values)

    def edges(self) -> Array:
        """The borders of cells around the values, for a heat map."""
        if not self.continuous:
            return np.arange(len(self.values) + 1) - 0.5
        if len(self.values) == 1:
            return np.asarray(self.values * [0.5, 1.5] + [-1, 1] * (self.values == 0))
        centres = np.log(self.values) if self.kind == "log" else self.values
        padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
        edges = (padded[1:] + padded[:-1]) / 2
        return np.asarray(np.exp(edges) if self.kind == "log" else edges)

    def apply(self, axis: Axis) -> None:
        """Give a plot's axis this scale and its ticks."""
        if self.kind == "log":
            use_log(axis)
        elif self.values.dtype.kind in "iu":
            axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if self.continuous:
            gaps = np.diff(np.log(self.values) if self.kind == "log" else self.values)
            if not 1 < len(self.values) <= FEW or gaps.min() < 0.12 * gaps.sum():
                return
            if max(map(len, value_texts(self.values))) > 7:
                return
        most = MAX_NAMES if self.kind == "text" and isinstance(axis, XAxis) else MAX_TICKS
        shown = self.values[spread(len(self.values), most)]
        texts = value_texts(shown)
        if self.kind == "log" and shown[0] < 5e-4:  # one notation along the axis
            texts = [number_text(value, power=True) for value in shown]
        axis.set_ticks(self.place(shown), texts)
        if isinstance(axis, XAxis):
            if len(texts) > MAX_TICKS:
                axis.set_tick_params(labelrotation=90, labelsize=7)
            elif len(texts) * (max(map(len, texts), default=0) + 1) > 26:
                for text in axis.get_ticklabels():
                    text.set(
                        rotation=35 if len(texts) < 9 else 60, ha="right", rotation_mode="anchor"
                    )
            if not self.continuous:
                axis.axes.set_xlim(-0.5, max(len(self.values), 1) - 0.5)


def use_log(axis: Axis) -> None:
    """Make a plot's axis logarithmic, with a few ticks in plain text.

    Args:
        axis: A panel's `xaxis` or `yaxis`.

    Example:
        >>> use_log(axes.xaxis)
    """
    if isinstance(axis, XAxis):
        axis.axes.set_xscale("log")
    else:
        axis.axes.set_yscale("log")
    axis.set_major_locator(_Decades())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(log_formatter(axis))


def log_formatter(axis: Axis) -> FuncFormatter:
    """Writes all of a logarithmic axis's ticks as decimals, or all as powers of ten."""

    def text(value: float, _: int) -> str:
        low, high = sorted(axis.get_view_interval())
        return number_text(float(value), power=bool(low < 5e-4 or high > 2e4))

    return FuncFormatter(text)


class _Decades(Locator):
    """Round powers of ten, or 1, 2 and 5 times them where there are few."""

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        first, last = math.log10(max(low, 1e-307)), math.log10(min(high, 1e307))
        if last - first < 0.7:
            ticks = MaxNLocator(4).tick_values(low, high)
        elif last - first < 2.3:
            decades = np.arange(math.floor(first), math.ceil(last))
            ticks = np.outer(10.0**decades, [1, 2, 5]).ravel().tolist()
        else:
            powers = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
            ticks = [10.0**power for power in powers if first <= power <= last]
        return [float(tick) for tick in ticks if low <= tick <= high]
