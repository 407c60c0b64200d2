"""Files with a row for each (item, feature) pair."""

import re
from functools import partial

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import PART, check_memory
from semdyn.data.reading.cleaning import first_repeat, merge, screen_missing
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.names import DITTO_MARKS, folded, quoted, tidy
from semdyn.data.reading.numbers import advise_recoding, is_value, read_numbers
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.data.reading.region import FEATURE_HEADINGS, Region
from semdyn.errors import InputError, keyed

_SAMPLE = 200
_PAIR_BYTES = 80  # for the indices and the value of a row
_BOOKKEEPING = re.compile(r"(?<![a-z])id(?![a-z])|participant|subject|respondent|rater|trial|rank")
_SPELLED = keyed("Set `spellings: merge` if they are one, or `spellings: keep` if they are two.")
_DITTO = keyed(
    "this looks like a ditto mark. Write the name out in each row; or, if the mark is a name, "
    "set `spellings: keep`."
)


def open_long(region: Region, options: Options, unlisted: float = 0) -> LazyTable:
    """The table of a long file, with names in order of first appearance.

    A pair that is not listed has the value `unlisted`, or is missing if it is a similarity.
    """
    cells, rows = region.cells, region.rows
    check_memory(_PAIR_BYTES * len(rows), f"{cells.source} lists {len(rows):,} pairs", PART)
    item_column, feature_column, value_column = _roles(region, options)
    square = options.content == "similarity"
    seen: dict[str, str] = {}
    items, item_of = _names(region, item_column, options, seen)
    features, feature_of = _names(region, feature_column, options, seen if square else {})
    if options.header:
        named = {item_column: items, feature_column: features}
        _refuse_pair_as_header(region, named, value_column, options)
    if square:
        names = np.array(items + features, dtype=object)
        in_order = names[np.column_stack([item_of, feature_of + len(items)]).ravel()]
        index = {name: at for at, name in enumerate(dict.fromkeys(in_order))}
        item_of = np.array([index[name] for name in items])[item_of]
        feature_of = np.array([index[name] for name in features])[feature_of]
        items = features = list(index)

    place_of = partial(cells.place, column=value_column)

    def pair(item: int, feature: int) -> str:
        return f"{quoted(items[item])}, {quoted(features[feature])}"

    def advise(row: int, column: int) -> str:
        mend = advise_recoding(cells.row(row)[column])
        if options.value_column or _holds_values(region, column, Options()):
            return mend + (region.title_advice() if row == rows[0] else "")
        return mend + keyed(
            " If each row counts as 1, set `omit_columns: [{c}]`.", c=region.label(column)
        )

    def read(some_items: Array, some_features: Array) -> Array:
        shape = len(some_items), len(some_features)
        wanted = np.isin(item_of, some_items) & np.isin(feature_of, some_features)
        at = rows[wanted]
        pairs = np.searchsorted(some_items, item_of[wanted]) * shape[1]
        pairs += np.searchsorted(some_features, feature_of[wanted])
        values = np.ones((len(at), 1))
        if value_column is not None:
            values = read_numbers(cells, at, np.array([value_column]), options, advise)
        if not square:  # where the mirrored pair may fill a gap
            screen_missing(values, options, cells.source, lambda i, _: place_of(at[i]))
        if repeat := first_repeat(pairs):
            if options.duplicates in ("error", "keep"):
                i, j = divmod(pairs[repeat[1]], shape[1])
                fault = f"the pair {pair(some_items[i], some_features[j])} repeats "
                fault += cells.place(at[repeat[0]]) + keyed(". Set `duplicates: sum`, mean or max.")
                raise cells.error(at[repeat[1]], None, fault, key="duplicates")
            pairs, groups = np.unique(pairs, return_inverse=True)
            values = merge(values, groups, options.duplicates)
        filled = not np.isnan(values).any()
        if options.missing == "mask" and len(pairs) < shape[0] * shape[1] and filled:
            raise InputError(
                f"{cells.source} has no blank to mask, and a pair that is not listed is 0. "
                "List the pairs to leave out, with blank values.",
                key="missing",
            )
        table = np.full(shape, np.nan if square else unlisted, dtype=float)
        table.ravel()[pairs] = values[:, 0]
        return table

    def labels(names: list[str], of: Array) -> Labels:
        return Labels(cells.source, len(names), names, lambda i: cells.place(rows[of == i][0]))

    def place(item: int, feature: int) -> str:
        found = rows[(item_of == item) & (feature_of == feature)]
        return place_of(found[0]) if len(found) else f"pair {pair(item, feature)}"

    return LazyTable(labels(items, item_of), labels(features, feature_of), read, place)


def _names(
    region: Region, column: int, options: Options, seen: dict[str, str]
) -> tuple[list[str], Array]:
    """The distinct names in a column, and the index among them of each row's.

    `seen` gathers the first spelling of each name.
    """
    encoded = region.cells.column(column, region.rows).dictionary_encode()
    text_of_row = encoded.indices.to_numpy()
    index: dict[str, int] = {}
    codes = []
    for at, name in enumerate(map(tidy, encoded.dictionary.to_pylist())):
        first = seen.setdefault(folded(name), name)
        if options.spellings == "error" and (name in DITTO_MARKS or first != name):
            twice = f"{quoted(name)} is also spelled {quoted(first)}. " + _SPELLED
            fault: str = _DITTO if first == name else twice
            row = region.rows[np.argmax(text_of_row == at)]
            raise region.cells.error(row, column, fault, key="spellings")
        codes.append(index.setdefault(first if options.spellings == "merge" else name, len(index)))
    of_row = np.array(codes)[text_of_row]
    if "" in index:
        row = region.rows[np.argmax(of_row == index[""])]
        fault = "the name is blank. Give each row both of its names, or remove the row."
        notes = (of_row[region.rows >= row] == index[""]).all()  # and not names that repeat
        raise region.cells.error(row, column, fault + (region.footer_advice(row) if notes else ""))
    return list(index), of_row


def _refuse_pair_as_header(
    region: Region, names: dict[int, list[str]], value_column: int | None, options: Options
) -> None:
    recurs, column = [region.headings[at] in names[at] for at in names], next(iter(names))
    if all(recurs) and (region.confirmed or options.skip_rows is not None):
        row = region.rows[[*map(tidy, region.texts(column))].index(region.headings[column])]
        fault = "the header appears again. Remove this row; or, if both are data, set "
        raise region.cells.error(row, None, fault + keyed("`header: false`."))
    valued = value_column is not None and region.headed_by_values(np.array([value_column]), options)
    if not region.confirmed and (any(recurs) or valued):
        fault = "this row looks like data, or appears again below. "
        raise region.header_question(fault, "item_column", column)


def _roles(region: Region, options: Options) -> tuple[int, int, int | None]:
    """The columns of items, features and values; None where each row counts as 1.

    Any that the options do not choose must be beyond doubt.
    """
    counted = (options.value_column or "").lower() == NO_COLUMN
    counted &= options.value_column not in region.headings
    keys = ["item_column", "feature_column", *([] if counted else ["value_column"])]
    chosen = {
        key: region.column(word, key) for key in keys if (word := getattr(options, key)) is not None
    }
    if len(set(chosen.values())) < len(chosen):
        fault = "the items, the features and the values each need a column of their own."
        raise InputError(fault, key=list(chosen)[-1])
    free = [int(column) for column in region.columns if column not in chosen.values()]
    names_chosen = "item_column" in chosen and "feature_column" in chosen
    for column in list(free):
        if (key := f"{region.headings[column].lower()}_column") in keys and key not in chosen:
            chosen[key] = column
            free.remove(column)

    unknown = [key for key in keys if key not in chosen]
    if unknown == ["value_column"] and (names_chosen or len(free) > 1):
        return chosen[keys[0]], chosen[keys[1]], _value_column(region, free, chosen, options)
    if unknown:
        fits = len(unknown) - ("value_column" in unknown) <= len(free) <= len(unknown)
        guessed = dict(zip(unknown, free, strict=False))
        headed = all(region.headings[column] for column in free)
        fits &= headed or not options.header
        if "item_column" in guessed:
            fits &= region.headings[guessed["item_column"]].lower() not in FEATURE_HEADINGS
        # Their order tells items from features only in a file that has its values last.
        if len(unknown) == 2 and free and "value_column" in chosen:
            fits &= chosen["value_column"] > free[-1]
        if not fits or any(_has_fractions(region, guessed[k]) for k in keys[:2] if k in guessed):
            raise InputError(
                f"{region.cells.source} has the columns {_listed(region, list(region.columns))}. "
                "A long file needs one of items and one of features: "
                + keyed("set `item_column` and `feature_column`.")
                + (region.title_advice() if options.header and not headed else ""),
                key=unknown[0],
            )
        chosen |= guessed
    return chosen[keys[0]], chosen[keys[1]], chosen.get("value_column")


def _value_column(
    region: Region, free: list[int], chosen: dict[str, int], options: Options
) -> int | None:
    """The third of three columns if it holds values; None if no column could hold any but 1."""
    candidates = [column for column in free if _holds_values(region, column, options)]
    if not candidates:
        return None
    last = len(free) == 1 and free[0] > max(chosen.values())
    if last and not _BOOKKEEPING.search(region.headings[free[0]].lower()):
        return free[0]
    raise InputError(
        f"{region.cells.source} may have values under {_listed(region, candidates)}. Name one "
        + keyed("as `value_column`, or set `value_column: none` to count each row as 1."),
        key="value_column",
    )


def _distinct(region: Region, column: int) -> set[str]:
    texts = region.cells.column(column, region.rows).unique()[:_SAMPLE].to_pylist()
    return {text.lower() for text in texts}


def _holds_values(region: Region, column: int, options: Options) -> bool:
    texts = _distinct(region, column)
    if texts <= {"1", "1.0", "true", "yes"}:
        return False
    ticks = "" in texts and len(texts) == 2
    return ticks or bool(options.recode) or any(map(is_value, filter(None, texts)))


def _has_fractions(region: Region, column: int) -> bool:
    texts = _distinct(region, column)
    return all(map(is_value, texts)) and any(re.search(r"\d[.,]\d", text) for text in texts)


def _listed(region: Region, columns: list[int]) -> str:
    labels = (region.headings[column] or str(column + 1) for column in columns[:8])
    return ", ".join(labels) + (", …" if len(columns) > 8 else "")
