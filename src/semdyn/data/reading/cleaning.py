"""The cleaning of a table: rows left out, missing values, repeated names, totals and inputs."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.lazy_table import Labels, LazyTable, Place
from semdyn.data.reading.names import locate_all, quoted
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed

_TOTAL = re.compile(r"(grand |sub)?(totals?|sums?|summe|gesamt|all|mean|average):?", re.IGNORECASE)
# What pandas, R and people write above the rows' numbers.
_COUNTER = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.\d+|x\.\d+|level_0|index|id|row|#|no\.|nr\.?")


def feature_table(lazy: LazyTable, options: Options) -> Table:
    """The items × features that `options` choose, with no gap, total or repeated name."""
    source, rows, columns = lazy.source, lazy.rows, replace(lazy.columns, noun="feature")
    inputs = None
    if columns.inputs:
        inputs = lazy.read(np.arange(rows.size), np.array(columns.inputs))
        if options.missing == "mask" and len(gaps := np.argwhere(np.isnan(inputs))):
            place = lazy.place(gaps[0, 0], columns.inputs[gaps[0, 1]])
            fault = f"{source}, {place}: an input is missing, and only targets can be masked. "
            raise InputError(fault + "Fill it in.", key="missing")
        screen_missing(inputs, options, source, lambda i, j: lazy.place(i, columns.inputs[j]))
        fill_means(inputs, lambda j: (f"{source}: input {j + 1}", "Fill it in"))
        if rows.names is None:
            rows = _named_by_inputs(lazy, inputs)
    features = select(columns, options)
    if options.input_names_from and columns.names and not any(columns.names[j] for j in features):
        columns = replace(columns, names=None)  # only the inputs have names
    items = select(rows, options)

    values = lazy.read(items, features)
    _refuse_row_numbers(values, rows, items, options)
    _refuse_row_numbers(values.T, columns, features, options)
    item_names, item_groups = distinct_names(rows, items, options)
    feature_names, feature_groups = distinct_names(columns, features, options)
    refuse_totals(values, rows, items)
    refuse_totals(values.T, columns, features)
    screen_missing(values, options, source, lambda i, j: lazy.place(items[i], features[j]))
    if item_groups is not None:
        values = merge(values, item_groups, options.duplicates)
    if feature_groups is not None:
        values = np.ascontiguousarray(merge(values.T, feature_groups, options.duplicates).T)
    observed = None
    # Where each item and feature that remains after merging first stands in the file.
    items_left, features_left = _firsts(items, item_groups), _firsts(features, feature_groups)
    if options.missing == "mask" and (gaps := np.isnan(values)).any():
        observed = ~gaps
        if not (seen := observed.any(axis=1)).all():
            name = item_names[seen.argmin()] if item_names else items[seen.argmin()] + 1
            fault = f"{source}: item {name} has nothing but blanks. "
            raise InputError(
                fault + "Set " + rows.omission(items_left[seen.argmin()]) + ".", key="missing"
            )
        values[gaps] = 0

    def empty_feature(at: int) -> tuple[str, str]:
        name = feature_names[at] if feature_names else features[at] + 1
        return f"{source}: feature {name}", "Leave it out with " + columns.omission(
            features_left[at]
        )

    fill_means(values, empty_feature)
    if options.binarize_above is not None:
        values = ((values > options.binarize_above) & (observed is None or observed)).astype(float)
    context = None
    if inputs is not None:
        inputs = _merged_inputs(inputs[items], item_groups, source)
        if (late := _context(lazy, options)).any():
            inputs, context = (np.ascontiguousarray(inputs[:, part]) for part in (~late, late))
        if inputs.shape[0] == inputs.shape[1] and np.array_equal(inputs, np.eye(len(inputs))):
            inputs = None
    return Table(values, item_names, feature_names, inputs, observed=observed, context=context)


def _context(lazy: LazyTable, options: Options) -> Array:
    """Which of the inputs `context_columns` means, (input,)."""
    key = "context_columns"
    chosen = locate_all(options.context_columns, lazy.headings, "column", lazy.source, key=key)
    inputs = np.take(lazy.positions, lazy.columns.inputs)
    if len(strays := np.setdiff1d(chosen, inputs)):
        fault = f"column {strays[0] + 1} of {lazy.source} is no input. "
        raise InputError(fault + keyed("Add it to `input_columns`, or leave it out."), key=key)
    if len(chosen) == len(inputs):
        fault = "this leaves no input for the first layer. "
        raise InputError(fault + keyed("Name only some of `input_columns`."), key=key)
    return np.isin(inputs, chosen)


def _named_by_inputs(lazy: LazyTable, inputs: Array) -> Labels:
    """Name each pattern by its active inputs, as in "Canary Can", where inputs are named bits."""
    columns = lazy.columns
    names = np.array([columns.names[at] if columns.names else "" for at in columns.inputs])
    if not (all(names) and np.isin(inputs, (0, 1)).all() and inputs.any(axis=1).all()):
        return lazy.rows
    return replace(lazy.rows, names=[" ".join(names[row == 1]) for row in inputs])


def _firsts(rows: Array, groups: Array | None) -> Array:
    """The first of each group of rows."""
    return rows if groups is None else rows[np.unique(groups, return_index=True)[1]]


def _merged_inputs(inputs: Array, groups: Array | None, source: str) -> Array:
    """The inputs of the items that remain."""
    firsts = _firsts(inputs, groups)
    if groups is not None and not np.array_equal(firsts[groups], inputs):
        raise InputError(
            f"patterns in {source} share a name but not their inputs, and cannot be merged. "
            + keyed("Set `duplicates: keep`."),
            key="duplicates",
        )
    return firsts


def select(labels: Labels, options: Options) -> Array:
    """The indices that `keep_items` and `omit_items`, or the keys for features, leave."""
    among = labels.targets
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


def screen_missing(values: Array, options: Options, source: str, place: Place) -> None:
    """Refuse NaN, or make it 0 in place. With `missing: mean` or `mask` it stays."""
    if options.missing in ("mean", "mask") or not (gaps := np.isnan(values)).any():
        return
    if options.missing == "zero":
        values[gaps] = 0
        return
    row, column = divmod(int(gaps.argmax()), values.shape[1])
    others = f", as are {more:,} more" if (more := int(gaps.sum()) - 1) else ""
    raise InputError(
        f"{source}, {place(row, column)}: the value is missing (blank, NaN or Inf){others}. "
        + keyed("Fill it in, or set `missing: zero` or `missing: mean`."),
        key="missing",
    )


def fill_means(values: Array, describe: Callable[[int], tuple[str, str]]) -> None:
    """Replace NaN, in place, by its column's mean. `describe` gives an empty one and its mend."""
    if not (gaps := np.isnan(values)).any():
        return
    counts = len(values) - gaps.sum(axis=0)
    if not counts.all():
        column, mend = describe(int(counts.argmin()))
        fault = f"{column} has no value at all, and so no mean. "
        raise InputError(fault + mend + keyed(", or set `missing: zero`."), key="missing")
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
    total, present = np.zeros(shape), np.zeros(shape)
    np.add.at(total, groups, np.nan_to_num(values))
    np.add.at(present, groups, ~np.isnan(values))
    present[present == 0] = np.nan
    return total / present if policy == "mean" else np.where(present > 0, total, np.nan)


def distinct_names(
    labels: Labels, chosen: Array, options: Options
) -> tuple[tuple[str, ...] | None, Array | None]:
    """The names at `chosen` with none repeated, and the groups to `merge` if that takes merging."""
    if labels.names is None:
        return None, None
    names = [labels.names[at] for at in chosen]
    if "" in names:
        at = chosen[names.index("")]
        mend = "Name it, or set " + labels.omission(at) + "."
        mend += "" if labels.leading is None else labels.hint
        raise labels.error(at, f"the {labels.noun} has no name. " + mend)
    index: dict[str, int] = {}
    groups = np.array([index.setdefault(name, len(index)) for name in names])
    if (repeat := first_repeat(groups)) is None:
        return tuple(names), None
    if options.duplicates == "error":
        first, second = chosen[list(repeat)]
        fault = f"the {labels.noun} {quoted(labels.names[second])} repeats {labels.place(first)}. "
        mend = keyed("Set `duplicates: keep` to number them")
        if options.content == "features":
            mend += keyed(", or `duplicates: sum`, mean or max to merge them")
        mend += "." + (labels.hint if 2 * len(index) <= len(names) else "")
        raise labels.error(second, fault + mend, key="duplicates")
    return (_numbered(names), None) if options.duplicates == "keep" else (tuple(index), groups)


def _numbered(names: list[str]) -> tuple[str, ...]:
    """frog, frog (2), frog (3), avoiding names that the file already has."""
    taken, counts = set(names), {name: count(2) for name in names}
    result: dict[str, None] = {}
    for name in names:
        free = (new for n in counts[name] if (new := f"{name} ({n})") not in taken)
        result[next(free) if name in result else name] = None
    return tuple(result)


def refuse_totals(values: Array, labels: Labels, chosen: Array) -> None:
    """Refuse a row that is called a total or a mean, and is that of the other rows."""
    if labels.names is None or len(chosen) < 3:
        return
    for row, at in enumerate(chosen):
        if _TOTAL.fullmatch(name := labels.names[at]):
            own = values[row]
            others, there = np.nansum(values, axis=0) - own, ~np.isnan(own)
            sums = others[there], others[there] / (len(chosen) - 1)
            if own[there].any() and any(np.allclose(own[there], s, rtol=1e-2) for s in sums):
                key = f"omit_{labels.noun}s"
                fault = f"{quoted(name)} sums up the other {labels.noun}s. "
                raise labels.error(at, fault + "Set " + labels.omission(at) + ".", key=key)


def _refuse_row_numbers(values: Array, labels: Labels, chosen: Array, options: Options) -> None:
    """Refuse a column of the file that seems to number its rows, unless the user asked for it.

    It holds distinct whole numbers, and either is headed so, or counts up before the names.
    """
    keep = f"keep_{labels.noun}s"
    if labels.leading is None or getattr(options, keep) or values.shape[1] < 3:
        return
    for own, at in zip(values, chosen, strict=True):
        name, leads = labels.names[at].lower() if labels.names else None, at < labels.leading
        headed = name is not None and (_COUNTER.fullmatch(name) or (leads and name == "x"))
        if not (headed or leads) or (own % 1).any() or len(set(own)) < len(own):
            continue
        if headed or (np.diff(own) == 1).all():
            mend = "Set " + labels.omission(at)
            if name != "":
                mend += keyed(
                    "; or, to use it, `{keep}: [1-{n}]`", keep=keep, n=len(labels.targets)
                )
            raise labels.error(
                at,
                "this column seems to number the rows. " + mend + ".",
                key=keep.replace("keep", "omit"),
            )
