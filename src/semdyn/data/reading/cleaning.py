"""The cleaning of a table: rows left out, missing values, repeated names, totals and inputs."""

import re
from dataclasses import replace
from itertools import count

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import check_table
from semdyn.data.reading.lazy_table import Labels, LazyTable, Place
from semdyn.data.reading.names import locate_all, quoted
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed

_TOTAL = re.compile(r"(grand |sub)?(totals?|sums?|summe|gesamt|all|mean|average):?", re.IGNORECASE)
# What programs write above the rows' numbers, and what people write but may also give as a name.
_UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.\d+|x\.\d+|level_0")
_COUNTERS = ("id", "x", "index", "row", "#", "no.", "nr", "nr.")


def feature_table(lazy: LazyTable, options: Options, *, fill: bool = True) -> Table:
    """The items × features that `options` choose, with no gap, total or repeated name.

    Unless `fill`, the gaps of `missing: mean` are left unobserved, and then nothing is binarised.
    """
    source, rows, columns = lazy.source, lazy.rows, replace(lazy.columns, noun="feature")
    inputs = None
    if columns.inputs:
        check_table(source, rows.size, len(columns.inputs))
        inputs = lazy.read(np.arange(rows.size), np.array(columns.inputs))
        screen_missing(inputs, options, source, lambda i, j: lazy.place(i, columns.inputs[j]))
        gaps = np.isnan(inputs)
        if (unfit := gaps & (options.missing == "mask" or gaps.all(axis=0))).any():
            row, at = np.argwhere(unfit)[0]
            fault = "an input is missing. Fill it in: only targets can be masked."
            raise lazy.error(row, columns.inputs[at], fault, key="missing")
        _fill_means(inputs)
        if rows.names is None:
            rows = _named_by_inputs(lazy, inputs)
    features = select(columns, options)
    if options.input_names_from and columns.names and not any(columns.names[j] for j in features):
        columns = replace(columns, names=None)  # only the inputs have names
    items = select(rows, options)

    check_table(source, len(items), len(features))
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
    observed, gaps = None, np.isnan(values)
    if options.missing == "mask" and gaps.any():
        _refuse_blank(gaps, rows, _firsts(items, item_groups), "")
        observed, values[gaps] = ~gaps, 0
    elif gaps.any():
        zero = keyed(", or set `missing: zero`")
        _refuse_blank(gaps.T, columns, _firsts(features, feature_groups), zero)
        if fill:
            _fill_means(values)
        else:
            observed, values[gaps] = ~gaps, 0
            options = replace(options, binarize_above=None)
    if options.binarize_above is not None:
        values = ((values > options.binarize_above) & (observed is None or observed)).astype(float)
    context = None
    if inputs is not None:
        every, inputs = inputs[items], _firsts(inputs[items], item_groups)
        if item_groups is not None and not np.array_equal(inputs[item_groups], every):
            fault = f"patterns in {source} share a name but not their inputs, and cannot be merged"
            raise InputError(fault + keyed(". Set `duplicates: keep`."), key="duplicates")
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


def _refuse_blank(gaps: Array, labels: Labels, chosen: Array, other: str) -> None:
    """Refuse an item or a feature whose row of `gaps` is full. `other` is a second mend."""
    if len(blank := chosen[gaps.all(axis=1)]):
        name = labels.names[blank[0]] if labels.names else blank[0] + 1
        fault = f"{labels.source}: {labels.noun} {name} has nothing but blanks. Set "
        raise InputError(fault + labels.omission(blank[0]) + other + ".", key="missing")


def _fill_means(values: Array) -> None:
    """Replace NaN, in place, by its column's mean."""
    gaps = np.isnan(values)
    values[gaps] = 0
    np.copyto(values, values.sum(axis=0) / (~gaps).sum(axis=0), where=gaps)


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
    for row, at in enumerate(chosen):
        if not (labels.names and _TOTAL.fullmatch(name := labels.names[at])):
            continue
        there = ~np.isnan(own := values[row])
        above, every = (np.nansum(part, axis=0)[there] for part in (values[:row], values))
        own = own[there]
        # Other summaries may follow it. Amid words, one number can be near the mean by chance.
        sums = [(total, n) for total, n in ((above, row), (every - own, len(chosen) - 1)) if n > 1]
        means = len(own) > 1 or not 0 < row < len(chosen) - 3
        likes = [total / size for total, n in sums for size in (1, n if means else 1)]
        if own.any() and any(np.allclose(own, like, rtol=1e-2) for like in likes):
            fault = f"{quoted(name)} sums up the other {labels.noun}s. Set " + labels.omission(at)
            fault += ", with any other summaries." if row < len(chosen) - 1 else "."
            raise labels.error(at, fault, key=f"omit_{labels.noun}s")


def _refuse_row_numbers(values: Array, labels: Labels, chosen: Array, options: Options) -> None:
    """Refuse a column of distinct whole numbers that seem to number the file's rows.

    It takes two signs of three: a counter's heading, a place before the names, and counting up.
    """
    keep = f"keep_{labels.noun}s"
    if labels.leading is None or getattr(options, keep) or values.shape[1] < 3:
        return
    for own, at in zip(values, chosen, strict=True):
        name = labels.names[at].lower() if labels.names else "?"
        sure = bool(_UNNAMED.fullmatch(name)) or (name, labels.noun) == ("id", "feature")
        leads = at < labels.leading
        signs = 2 * sure + leads + (name in _COUNTERS and (leads or name != "x"))
        if not signs or (own % 1).any() or len(set(own)) < len(own):
            continue
        if signs + (np.diff(own) == 1).all() > 1:
            mend = "this column seems to number the rows. Set " + labels.omission(at)
            if name:
                n = len(labels.targets)
                mend += keyed("; or, to use it, `{keep}: [1-{n}]`", keep=keep, n=n)
            raise labels.error(at, mend + ".", key=f"omit_{labels.noun}s")
