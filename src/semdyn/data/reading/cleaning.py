"""The cleaning of a table: rows left out, missing values, repeated names and totals."""

import re
from collections.abc import Callable

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.lazy_table import Labels
from semdyn.data.reading.names import locate_all, quoted
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_TOTAL = re.compile(r"(grand |sub)?(totals?|sums?|summe|gesamt|all|mean|average):?", re.IGNORECASE)


def select(labels: Labels, options: Options, among: Array | None = None) -> Array:
    """The indices that `keep_items` and `omit_items`, or the keys for features, leave."""
    among = np.arange(labels.size) if among is None else among
    names = [labels.names[at] if labels.names else "" for at in among]
    noun, source = labels.noun, labels.source
    keep, omit = f"keep_{noun}s", f"omit_{noun}s"
    kept, omitted = (
        locate_all(getattr(options, key), names, noun, source, key=key) for key in (keep, omit)
    )
    chosen = np.setdiff1d(among[kept] if len(kept) else among, among[omitted])
    if not len(chosen):
        raise InputError(f"no {noun}s of {source} are left.", key=omit if len(omitted) else "path")
    return chosen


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
        + keyed("Fill it in, or set `missing: zero` or `missing: mean`."),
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
            + keyed("Leave it out with `omit_features`, or set `missing: zero`."),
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
    labels: Labels, chosen: Array, options: Options
) -> tuple[tuple[str, ...] | None, Array | None]:
    """The names at `chosen` with none repeated, and the groups to `merge` if that takes merging."""
    if labels.names is None:
        return None, None
    names = [labels.names[at] for at in chosen]
    if "" in names:
        at = chosen[names.index("")]
        mend = keyed("Name it, or set `omit_{noun}s: [{n}]`. ", noun=labels.noun, n=at + 1)
        mend += keyed("Leave out a title with `skip_rows`.")
        raise labels.error(at, f"the {labels.noun} has no name. " + mend)
    index: dict[str, int] = {}
    groups = np.array([index.setdefault(name, len(index)) for name in names])
    if (repeat := first_repeat(groups)) is None:
        return tuple(names), None
    if options.duplicates == "error":
        first, second = chosen[list(repeat)]
        fault = f"the {labels.noun} {quoted(labels.names[second])} repeats {labels.place(first)}. "
        mend = keyed("Set `duplicates: keep` to number them, or sum, mean or max to merge them.")
        if 2 * len(index) <= len(names):
            mend += keyed(" If each row is a pair, set `layout: long`.")
        raise labels.error(second, fault + mend, key="duplicates")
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


def refuse_totals(values: Array, labels: Labels, chosen: Array) -> None:
    """Refuse a row that is called a total or a mean, and is that of the other rows."""
    if labels.names is None or len(chosen) < 3:
        return
    for row, at in enumerate(chosen):
        if _TOTAL.fullmatch(name := labels.names[at]):
            own = values[row]
            others, there = np.nansum(values, axis=0) - own, ~np.isnan(own)
            if own[there].any() and any(
                np.allclose(own[there], others[there] / count, rtol=1e-2)
                for count in (1, len(chosen) - 1)
            ):
                key = f"omit_{labels.noun}s"
                fault = f"{quoted(name)} sums up the other {labels.noun}s. "
                raise labels.error(at, fault + keyed("Set `{k}: [{n}]`.", k=key, n=name), key=key)
