"""What becomes of missing values, repeated names and totals."""

import re
from collections.abc import Callable

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.grid import Axis
from semdyn.data.reading.names import quoted
from semdyn.data.reading.options import Options
from semdyn.errors import InputError

_TOTAL = re.compile(r"(grand |sub)?(totals?|sums?|summe|gesamt|all|mean|average):?", re.IGNORECASE)


def screen_missing(values: Array, options: Options, place: Callable[[int, int], str]) -> None:
    """Refuse NaN, or make it 0 in place. With `missing: mean` it stays, for `fill_means`."""
    if options.missing == "mean" or not (gaps := np.isnan(values)).any():
        return
    if options.missing == "zero":
        values[gaps] = 0
        return
    row, column = divmod(int(gaps.argmax()), values.shape[1])
    others = f", as are {count - 1:,} more" if (count := int(gaps.sum())) > 1 else ""
    raise InputError(
        f"{place(row, column)}: the value is missing (blank, NaN or Inf){others}. "
        "Fill it in, or set missing: zero or missing: mean.",
        key="missing",
    )


def fill_means(values: Array, describe: Callable[[int], str]) -> None:
    """Replace NaN, in place, by the mean of the rest of its column."""
    gaps = np.isnan(values)
    if not gaps.any():
        return
    counts = len(values) - gaps.sum(axis=0)
    if not counts.all():
        raise InputError(
            f"{describe(int(counts.argmin()))} has no value at all, and so no mean. "
            "Leave it out with omit_features, or set missing: zero.",
            key="missing",
        )
    values[gaps] = 0
    np.copyto(values, values.sum(axis=0) / counts, where=gaps)


def first_repeat(labels: Array) -> tuple[int, int] | None:
    """The positions of the first label to occur twice, if any does."""
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    if len(firsts) == len(labels):
        return None
    second = int(np.argmax(firsts[groups] != np.arange(len(labels))))
    return int(firsts[groups[second]]), second


def merge(values: Array, groups: Array, policy: str) -> Array:
    """The sum, mean or max of each group of rows, over the values that are there."""
    shape = (groups.max() + 1, values.shape[1])
    if policy == "max":
        largest = np.full(shape, np.nan)
        np.fmax.at(largest, groups, values)
        return largest
    total, count = np.zeros(shape), np.zeros(shape)
    np.add.at(total, groups, np.nan_to_num(values))
    np.add.at(count, groups, ~np.isnan(values))
    count[count == 0] = np.nan
    return total / count if policy == "mean" else np.where(count > 0, total, np.nan)


def distinct_names(
    axis: Axis, chosen: Array, what: str, source: str, options: Options
) -> tuple[tuple[str, ...] | None, Array | None]:
    """The names at `chosen` with none repeated, and the groups to `merge` if that takes merging."""
    if axis.names is None:
        return None, None
    names = [axis.names[at] for at in chosen]
    if "" in names:
        at = chosen[names.index("")]
        raise InputError(
            f"{source}, {axis.place(at)}: the {what} has no name. Name it, or set "
            f"omit_{what}s: [{at + 1}]. Leave out a title with skip_rows.",
            key="path",
        )
    index: dict[str, int] = {}
    groups = np.array([index.setdefault(name, len(index)) for name in names])
    if (repeat := first_repeat(groups)) is None:
        return tuple(names), None
    if options.duplicates == "error":
        first, second = chosen[list(repeat)]
        many = 2 * len(index) <= len(names)
        raise InputError(
            f"{source}, {axis.place(second)}: the {what} {quoted(axis.names[second])} repeats "
            f"{axis.place(first)}. Set duplicates: keep to number them, or sum, mean or max to "
            "merge them." + (" If each row is a pair, set layout: long." if many else ""),
            key="duplicates",
        )
    return (_numbered(names), None) if options.duplicates == "keep" else (tuple(index), groups)


def _numbered(names: list[str]) -> tuple[str, ...]:
    """frog, frog (2), frog (3), avoiding names that the file already has."""
    taken, result = set(names), []
    counts: dict[str, int] = {}
    for name in names:
        new = name
        if name in counts:
            while new in taken:
                counts[name] += 1
                new = f"{name} ({counts[name]})"
            taken.add(new)
        counts.setdefault(name, 1)
        result.append(new)
    return tuple(result)


def refuse_totals(values: Array, axis: Axis, chosen: Array, what: str, source: str) -> None:
    """Refuse a row that is called a total or a mean, and is that of the other rows."""
    if axis.names is None or len(chosen) < 3:
        return
    for row, at in enumerate(chosen):
        if _TOTAL.fullmatch(name := axis.names[at]):
            own = values[row]
            others, there = np.nansum(values, axis=0) - own, ~np.isnan(own)
            if own[there].any() and any(
                np.allclose(own[there], others[there] / count, rtol=1e-2)
                for count in (1, len(chosen) - 1)
            ):
                raise InputError(
                    f"{source}, {axis.place(at)}: {quoted(name)} sums up the other {what}s. "
                    f"Set omit_{what}s: [{name}].",
                    key=f"omit_{what}s",
                )
