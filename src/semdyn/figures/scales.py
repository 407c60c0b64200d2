"""The scales of a panel's axes and colours, chosen to suit the values, and their ticks."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.wording import number_text, value_texts

_MAX_TICKS = 12
_MAX_TEXT_TICKS = 18  # along x, where they can stand upright
# On a continuous scale, up to this many values each get a tick of their own.
_MAX_OWN_TICKS = 6


def is_numeric(values: Array) -> bool:
    """Return whether the values are numbers, and not text or booleans."""
    return values.dtype.kind in "iuf"


def evenly_spaced(count: int, most: int) -> Array:
    """Return at most `most` evenly spaced positions out of `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


@dataclass(frozen=True, eq=False)
class Scale:
    """Where the values of a dimension lie along a panel's axis.

    A `ranked` scale sets numbers side by side in order. It serves where no continuous scale could
    show them all, as with infinity, or with 0 beside powers of ten.

    Methods:
        of(values, kind): Return the scale that suits some values.
        place(values): Return their positions along the axis.
        apply(axis): Give a matplotlib axis this scale and its ticks.
    """

    kind: Literal["linear", "log", "ranked", "text"]
    values: Array  # distinct, and ascending if they are numbers

    @classmethod
    def of(cls, values: Array, kind: str = "auto") -> Self:
        """Return the scale that spreads the values most evenly, unless `kind` names one."""
        values = np.ravel(values)
        if kind in ("linear", "log"):
            usable = values[np.isfinite(values)] if is_numeric(values) else np.empty(0)
            if kind == "log":
                usable = usable[usable > 0]
            if not usable.size:
                raise InputError(f"these values do not fit a {kind} scale. Use auto.", key="xscale")
            return cls("log" if kind == "log" else "linear", np.unique(usable))
        if not is_numeric(values):
            return cls("text", np.array(list(dict.fromkeys(values.tolist()))))
        values = np.unique(values[~np.isnan(values)])
        if len(values) < 3 or not np.isfinite(values).all():
            return cls("ranked", values)

        # The more even scale is the one whose widest gap takes the smaller share of the axis.
        gaps = np.diff(values.astype(float))
        if values[0] > 0 and values[-1] >= 4 * values[0]:
            log_gaps = np.diff(np.log(values))
            if log_gaps.max() / log_gaps.sum() < gaps.max() / gaps.sum() - 1e-9:
                return cls("log", values)
        crowded = np.quantile(gaps, 0.25) < 0.08 * gaps.mean() and gaps.max() > 5 * np.median(gaps)
        return cls("ranked" if crowded and values[0] <= 0 else "linear", values)

    @property
    def continuous(self) -> bool:
        """Whether values between the given ones have a position too."""
        return self.kind in ("linear", "log")

    def place(self, values: Array) -> Array:
        """Return the panel's coordinates for some of the values."""
        if self.continuous:
            return np.asarray(values, dtype=float)
        ranks = {value: rank for rank, value in enumerate(self.values.tolist())}
        return np.array([ranks.get(value, np.nan) for value in values.tolist()], dtype=float)

    def fine_grid(self) -> Array:
        """Return many values across a continuous scale, among them the scale's own."""
        space = np.geomspace if self.kind == "log" else np.linspace
        return np.union1d(space(self.values[0], self.values[-1], 400), self.values)

    def edges(self) -> Array:
        """Return the borders of a heat map's cells, which lie halfway between the values."""
        if not self.continuous:
            return np.arange(len(self.values) + 1) - 0.5
        if len(self.values) == 1:
            value = self.values[0]
            return np.array([0.5 * value, 1.5 * value] if value else [-1.0, 1.0])
        centres = np.log(self.values) if self.kind == "log" else self.values
        padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
        edges = (padded[1:] + padded[:-1]) / 2
        return np.asarray(np.exp(edges) if self.kind == "log" else edges)

    def apply(self, axis: Axis) -> None:
        """Give a panel's axis this scale and its ticks."""
        if self.kind == "log":
            use_log(axis)
        elif self.values.dtype.kind in "iu":
            axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if self.continuous and not self._values_suit_ticks():
            return
        most = _MAX_TEXT_TICKS if self.kind == "text" and isinstance(axis, XAxis) else _MAX_TICKS
        shown = self.values[evenly_spaced(len(self.values), most)]
        texts = value_texts(shown)
        if self.kind == "log" and shown[0] < 5e-4:  # one notation along the whole axis
            texts = [number_text(value, power=True) for value in shown]
        axis.set_ticks(self.place(shown), texts)
        if isinstance(axis, XAxis):
            _rotate_crowded_labels(axis, texts)
            if not self.continuous:
                axis.axes.set_xlim(-0.5, max(len(self.values), 1) - 0.5)

    def _values_suit_ticks(self) -> bool:
        """Return whether the values are few, far enough apart, and short to write."""
        if not 1 < len(self.values) <= _MAX_OWN_TICKS:
            return False
        gaps = np.diff(np.log(self.values) if self.kind == "log" else self.values)
        return gaps.min() >= 0.12 * gaps.sum() and max(map(len, value_texts(self.values))) <= 7


def _rotate_crowded_labels(axis: XAxis, texts: list[str]) -> None:
    longest = max(map(len, texts), default=0)
    if len(texts) > _MAX_TICKS:
        axis.set_tick_params(labelrotation=90, labelsize=7)
    elif len(texts) * (longest + 1) > 26:
        angle = 35 if len(texts) < 9 else 60
        for text in axis.get_ticklabels():
            text.set(rotation=angle, ha="right", rotation_mode="anchor")


def fit_y_axis(axes: Axes, means: Array, kind: str = "auto", *, floor: float = 0) -> None:
    """Suit the y axis to some means, on a scale that is `linear`, `log` or `auto`.

    A logarithmic scale stops at `floor`, if the means go below it.
    """
    means = means[means > 0 if kind == "log" else np.isfinite(means)]
    if not means.size:
        return
    low, high = means.min(), means.max()
    if kind == "log" or (kind == "auto" and _spans_decades(means)):
        margin = np.exp(0.06 * (np.log(high) - np.log(max(low, floor))) + 0.01)
        use_log(axes.yaxis)
        axes.set_ylim(low / margin if low >= floor else floor, high * margin)
    elif max(high - low, np.ptp(axes.dataLim.intervaly)) < 1e-3 * abs(high):
        # Nearly constant: tight limits would magnify rounding errors.
        axes.set_ylim(low - 0.05 * abs(high), high + 0.05 * abs(high))


def colour_scale(values: Array, kind: str = "auto") -> Normalize:
    """Return a scale of colours that is `linear`, `log`, or with `auto` whichever suits the values.

    Values of both signs get a scale that is centred on 0.
    """
    values = values[values > 0 if kind == "log" else np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if kind == "log" or (kind == "auto" and _spans_decades(values)):
        return LogNorm(low, high)
    if min(-low, high) > 0.1 * max(-low, high):
        return CenteredNorm(halfrange=max(-low, high))
    if high - low < 1e-3 * abs(high):  # nearly constant: colour would show rounding errors
        return Normalize(low - 0.05 * abs(high), high + 0.05 * abs(high))
    return Normalize(low, high)


def _spans_decades(values: Array) -> bool:
    """Return whether values need a logarithmic scale. Those that reach rounding errors do not."""
    low, high = values.min(), values.max()
    return bool(1e-9 * high < low < high / 200 and np.median(values) < 0.3 * high)


def use_log(axis: Axis) -> None:
    """Make a panel's axis logarithmic, with a few ticks in plain text.

    Args:
        axis: A panel's `xaxis` or `yaxis`.

    Example:
        >>> use_log(axes.xaxis)
    """
    if isinstance(axis, XAxis):
        axis.axes.set_xscale("log")
    else:
        axis.axes.set_yscale("log")
    axis.set_major_locator(_DecadeLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(log_formatter(axis))


def log_formatter(axis: Axis) -> FuncFormatter:
    """Return a formatter that writes all of an axis's ticks as decimals, or all as powers of 10."""

    def text(value: float, _: int) -> str:
        low, high = sorted(axis.get_view_interval())
        return number_text(float(value), power=bool(low < 5e-4 or high > 2e4))

    return FuncFormatter(text)


class _DecadeLocator(Locator):
    """Puts ticks at round powers of ten, or at 1, 2 and 5 times them where there are few."""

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
