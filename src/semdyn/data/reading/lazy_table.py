"""A table that is located in a file, and the steps that read its chosen part and clean it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import check_table
from semdyn.data.reading.names import locate_all, quoted, word_for
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed

_TOTAL = re.compile(r"(grand |sub)?(totals?|sums?|summe|gesamt|all|mean|average):?", re.IGNORECASE)
# Headings above row numbers: those that programs write, and those that could also be features.
_UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.\d+|x\.\d+|level_0")
_COUNTERS = ("id", "x", "index", "row", "#", "no.", "nr", "nr.")

# Gives the values at ascending rows and columns, in a new float64 array, with NaN where missing.
ReadValues = Callable[[Array, Array], Array]
Place = Callable[[int, int], str]  # where the value at a row and a column stands in the file


@dataclass(frozen=True, eq=False)
class Labels:
    """The rows or the columns of a `LazyTable`: their number, and their names if they have any."""

    source: str
    size: int
    names: list[str] | None
    place: Callable[[int], str]  # where the name at an index stands
    noun: str = "item"
    leading: int | None = None  # of a file's columns, how many stand before its names
    inputs: tuple[int, ...] = ()  # the indices that `input_columns` means
    hint: str = ""  # advice on another way to read the file, for when the names make no sense

    @property
    def names_or_blanks(self) -> list[str]:
        return self.names or [""] * self.size

    @property
    def targets(self) -> Array:
        """The indices of all but the inputs. `keep_features` and its like count these."""
        return np.setdiff1d(np.arange(self.size), self.inputs)

    @property
    def target_names(self) -> list[str]:
        names = self.names_or_blanks
        return [names[at] for at in self.targets]

    def omission(self, at: int) -> str:
        """Return the key and value that would leave out the entry `at`, for a message."""
        word = word_for(int(np.searchsorted(self.targets, at)), self.target_names)
        return keyed("`omit_{noun}s: [{word}]`", noun=self.noun, word=word)

    def error(self, at: int, message: str, key: str = "path") -> InputError:
        return InputError(f"{self.source}, {self.place(at)}: " + message, key=key)


@dataclass(frozen=True, eq=False)
class LazyTable:
    """A table that is located in a file but not yet read. Only what is read need be numbers."""

    rows: Labels
    columns: Labels
    read: ReadValues
    place: Place
    # Each column's position in the file, from 0, if the file has such columns.
    positions: tuple[int, ...] = ()

    @property
    def source(self) -> str:
        """The file, and the sheet or the variable, for messages."""
        return self.rows.source

    @property
    def headings(self) -> list[str]:
        """The columns' names at their `positions`, with blanks for the file's other columns."""
        named = dict(zip(self.positions, self.columns.names_or_blanks, strict=True))
        return [named.get(at, "") for at in range(self.positions[-1] + 1)]

    def error(self, row: int, column: int, message: str, key: str = "path") -> InputError:
        return InputError(f"{self.source}, {self.place(row, column)}: " + message, key=key)

    def transposed(self) -> Self:
        return type(self)(
            self.columns,
            self.rows,
            lambda rows, columns: np.ascontiguousarray(self.read(columns, rows).T),
            lambda row, column: self.place(column, row),
        )


def feature_table(
    lazy: LazyTable, options: Options, *, fill: bool = True, fill_inputs: bool = True
) -> Table:
    """Read the items and features that `options` choose, and apply their policies.

    The steps are: choose, recode, fill with zeros, merge duplicates, fill with means, binarise.
    Unless `fill`, the gaps of `missing: mean` are left unobserved, and then nothing is binarised.
    Unless `fill_inputs`, gaps in the inputs are refused.
    """
    source, rows, columns = lazy.source, lazy.rows, replace(lazy.columns, noun="feature")
    inputs = _read_inputs(lazy, options, fill_inputs) if columns.inputs else None
    if inputs is not None and rows.names is None:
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

    observed, gaps, threshold = None, np.isnan(values), options.binarize_above
    if gaps.any() and options.missing == "mask":
        _refuse_blank(gaps, rows, _firsts(items, item_groups), "")
        observed = ~gaps
    elif gaps.any():
        other_fix = keyed(", or set `missing: zero`")
        _refuse_blank(gaps.T, columns, _firsts(features, feature_groups), other_fix)
        if fill:
            _fill_means(values)
        else:
            observed, threshold = ~gaps, None
    if threshold is not None:
        values = (values > threshold).astype(float)
    if observed is not None:
        values[gaps] = 0

    context = None
    if inputs is not None:
        inputs, context = _split_inputs(lazy, inputs[items], item_groups, options)
    return Table(values, item_names, feature_names, inputs, observed=observed, context=context)


def _read_inputs(lazy: LazyTable, options: Options, fill: bool) -> Array:
    columns = lazy.columns.inputs
    check_table(lazy.source, lazy.rows.size, len(columns))
    inputs = lazy.read(np.arange(lazy.rows.size), np.array(columns))
    screen_missing(inputs, options, lazy.source, lambda i, j: lazy.place(i, columns[j]))
    unfillable = np.isnan(inputs)
    if fill and options.missing != "mask":
        unfillable &= unfillable.all(axis=0)
    if unfillable.any():
        row, at = np.argwhere(unfillable)[0]
        fault = "an input is missing. Fill it in: only targets can be masked."
        if not fill:
            fault = "an input is missing. Fill it in: a mean would count the test items."
        raise lazy.error(row, columns[at], fault, key="missing")
    _fill_means(inputs)
    return inputs


def _split_inputs(
    lazy: LazyTable, patterns: Array, groups: Array | None, options: Options
) -> tuple[Array | None, Array | None]:
    """Return the merged items' inputs, or None if they are one-hot, and their context, if any."""
    inputs, context = _firsts(patterns, groups), None
    if groups is not None and not np.array_equal(inputs[groups], patterns):
        fault = f"patterns in {lazy.source} share a name but not their inputs, and cannot be merged"
        raise InputError(fault + keyed(". Set `duplicates: keep`."), key="duplicates")
    is_context = _context_mask(lazy, options)
    if is_context.any():
        context = np.ascontiguousarray(inputs[:, is_context])
        inputs = np.ascontiguousarray(inputs[:, ~is_context])
    if inputs.shape[0] == inputs.shape[1] and np.array_equal(inputs, np.eye(len(inputs))):
        return None, context
    return inputs, context


def _context_mask(lazy: LazyTable, options: Options) -> Array:
    """Return which of the inputs are `context_columns`, (input,)."""
    key = "context_columns"
    chosen = locate_all(options.context_columns, lazy.headings, "column", lazy.source, key=key)
    inputs = np.take(lazy.positions, lazy.columns.inputs)
    strays = np.setdiff1d(chosen, inputs)
    if len(strays):
        fault = f"column {strays[0] + 1} of {lazy.source} is no input. "
        raise InputError(fault + keyed("Add it to `input_columns`, or leave it out."), key=key)
    if len(chosen) == len(inputs):
        fault = "this leaves no input for the first layer. "
        raise InputError(fault + keyed("Name only some of `input_columns`."), key=key)
    return np.isin(inputs, chosen)


def _named_by_inputs(lazy: LazyTable, inputs: Array) -> Labels:
    """Name each pattern by its active inputs, as in "Canary Can", where inputs are named bits."""
    names = np.take(lazy.columns.names_or_blanks, lazy.columns.inputs)
    if not (all(names) and np.isin(inputs, (0, 1)).all() and inputs.any(axis=1).all()):
        return lazy.rows
    return replace(lazy.rows, names=[" ".join(names[row == 1]) for row in inputs])


def _firsts(rows: Array, groups: Array | None) -> Array:
    """Return the first row of each group."""
    return rows if groups is None else rows[np.unique(groups, return_index=True)[1]]


def select(labels: Labels, options: Options) -> Array:
    """Return the indices that `keep_items` and `omit_items`, or the keys for features, leave."""
    among, names, noun, source = labels.targets, labels.target_names, labels.noun, labels.source
    keep, omit = f"keep_{noun}s", f"omit_{noun}s"
    kept, omitted = (
        locate_all(getattr(options, key), names, noun, source, key=key) for key in (keep, omit)
    )
    chosen = np.setdiff1d(among[kept] if len(kept) else among, among[omitted])
    if not len(chosen):
        raise InputError(f"no {noun}s of {source} are left.", key=omit if len(omitted) else "path")
    return chosen


def screen_missing(values: Array, options: Options, source: str, place: Place) -> None:
    """Refuse NaN, or set it to 0 in place. With `missing: mean` or `mask` it stays."""
    gaps = np.isnan(values)
    if options.missing in ("mean", "mask") or not gaps.any():
        return
    if options.missing == "zero":
        values[gaps] = 0
        return
    row, column = divmod(int(gaps.argmax()), values.shape[1])
    others = f", as are {gaps.sum() - 1:,} more" if gaps.sum() > 1 else ""
    raise InputError(
        f"{source}, {place(row, column)}: the value is missing (blank, NaN or Inf){others}. "
        + keyed("Fill it in, or set `missing: zero` or `missing: mean`."),
        key="missing",
    )


def _refuse_blank(gaps: Array, labels: Labels, chosen: Array, other_fix: str) -> None:
    """Refuse an item or a feature that has nothing but gaps."""
    blank = chosen[gaps.all(axis=1)]
    if len(blank):
        name = labels.names[blank[0]] if labels.names else blank[0] + 1
        fault = f"{labels.source}: {labels.noun} {name} has nothing but blanks. Set "
        raise InputError(fault + labels.omission(blank[0]) + other_fix + ".", key="missing")


def _fill_means(values: Array) -> None:
    """Replace NaN, in place, by its column's mean."""
    gaps = np.isnan(values)
    values[gaps] = 0
    np.copyto(values, values.sum(axis=0) / (~gaps).sum(axis=0), where=gaps)


def first_repeat(labels: Array) -> tuple[int, int] | None:
    """Return both positions of the first label to occur twice, if any does."""
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    if len(firsts) == len(labels):
        return None
    second = int(np.argmax(firsts[groups] != np.arange(len(labels))))
    return int(firsts[groups[second]]), second


def merge(values: Array, groups: Array, policy: str) -> Array:
    """Return the sum, mean or max of each group of rows, ignoring NaN."""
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
    """Return the chosen names without repeats, and each one's group if they must be merged."""
    if labels.names is None:
        return None, None
    names = [labels.names[at] for at in chosen]
    if "" in names:
        at = chosen[names.index("")]
        fix = "Name it, or set " + labels.omission(at) + "."
        if labels.leading is not None:
            fix += labels.hint
        raise labels.error(at, f"the {labels.noun} has no name. " + fix)
    index: dict[str, int] = {}
    groups = np.array([index.setdefault(name, len(index)) for name in names])
    repeat = first_repeat(groups)
    if repeat is None:
        return tuple(names), None
    if options.duplicates == "error":
        first, second = chosen[list(repeat)]
        fault = f"the {labels.noun} {quoted(labels.names[second])} repeats {labels.place(first)}. "
        fix = keyed("Set `duplicates: keep` to number them")
        if options.content == "features":
            fix += keyed(", or `duplicates: sum`, mean or max to merge them")
        fix += "."
        if 2 * len(index) <= len(names):  # so many repeats suggest another layout
            fix += labels.hint
        raise labels.error(second, fault + fix, key="duplicates")
    return (_numbered(names), None) if options.duplicates == "keep" else (tuple(index), groups)


def _numbered(names: list[str]) -> tuple[str, ...]:
    """Number repeats as frog, frog (2), frog (3), avoiding names that the file already has."""
    taken, counts = set(names), {name: count(2) for name in names}
    result: dict[str, None] = {}
    for name in names:
        numbered = (f"{name} ({n})" for n in counts[name])
        free = (new for new in numbered if new not in taken)
        result[next(free) if name in result else name] = None
    return tuple(result)


def refuse_totals(values: Array, labels: Labels, chosen: Array) -> None:
    """Refuse a row that is called a total or a mean, and holds that of the other rows."""
    if not labels.names:
        return
    for row, at in enumerate(chosen):
        name = labels.names[at]
        if not _TOTAL.fullmatch(name):
            continue
        present = ~np.isnan(values[row])
        own = values[row, present]
        above, every = (np.nansum(part, axis=0)[present] for part in (values[:row], values))
        # It may sum up only the rows above it, since other summaries may follow.
        sums = [(total, n) for total, n in ((above, row), (every - own, len(chosen) - 1)) if n > 1]
        summaries = [total for total, _ in sums]
        # Amid a list of words, the single number of `mean` can be near the mean by chance.
        if len(own) > 1 or not 0 < row < len(chosen) - 3:
            summaries += [total / n for total, n in sums]
        if own.any() and any(np.allclose(own, summary, rtol=1e-2) for summary in summaries):
            fault = f"{quoted(name)} sums up the other {labels.noun}s. Set " + labels.omission(at)
            fault += ", with any other summaries." if row < len(chosen) - 1 else "."
            raise labels.error(at, fault, key=f"omit_{labels.noun}s")


def _refuse_row_numbers(values: Array, labels: Labels, chosen: Array, options: Options) -> None:
    """Refuse a column of distinct whole numbers that seem to number the file's rows.

    It takes two signs of three: a counter's heading, a place before the names, and counting up.
    A heading that only programs write, or `id` above a feature, counts as two.
    """
    keep = f"keep_{labels.noun}s"
    if labels.leading is None or getattr(options, keep) or values.shape[1] < 3:
        return
    for own, at in zip(values, chosen, strict=True):
        name = labels.names[at].lower() if labels.names else "?"
        sure = bool(_UNNAMED.fullmatch(name)) or (name, labels.noun) == ("id", "feature")
        leads = at < labels.leading
        counter = name in _COUNTERS and (leads or name != "x")
        signs = (2 if sure else 0) + int(leads) + int(counter)
        if not signs or (own % 1).any() or len(set(own)) < len(own):
            continue
        if signs + (np.diff(own) == 1).all() > 1:
            fix = "this column seems to number the rows. Set " + labels.omission(at)
            if name:
                n = len(labels.targets)
                fix += keyed("; or, to use it, `{keep}: [1-{n}]`", keep=keep, n=n)
            raise labels.error(at, fix + ".", key=f"omit_{labels.noun}s")
