"""The table in a region of cells, whose rows are items or features (wide), or pairs (long)."""

import re

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_memory
from semdyn.data.reading.cells import advise_recoding, is_code, is_value, mostly_words, read_numbers
from semdyn.data.reading.lazy_table import Labels, LazyTable, first_repeat, merge, screen_missing
from semdyn.data.reading.names import DITTO_MARKS, folded, locate_all, quoted, tidy
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.data.reading.region import (
    FEATURE_HEADINGS,
    HEADER_ADVICE,
    NAME_HEADINGS,
    Region,
    name_key,
)
from semdyn.errors import InputError, keyed

_PAIRS = keyed(" If each row is a pair, set `layout: long`.")
_SAMPLE = 200
_PAIR_BYTES = 80  # for the indices and the value of a row
_BOOKKEEPING = re.compile(r"(?<![a-z])id(?![a-z])|participant|subject|respondent|rater|trial|rank")
_SPELLED = keyed("Set `spellings: merge` if they are one, or `spellings: keep` if they are two.")
_DITTO = keyed(
    "this looks like a ditto mark. Write the name out in each row; or, if the mark is a name, "
    "set `spellings: keep`."
)


def open_wide(region: Region, options: Options) -> LazyTable:
    """Locate the table of a wide or transposed file, with the file's rows as its rows."""
    cells, top, rows = region.cells, region.top, region.rows
    key = name_key(options)
    inputs = locate_all(
        options.input_columns, region.headings, "column", cells.source, key="input_columns"
    )
    if options.header and not region.confirmed:
        _refuse_values_as_header(region, options)
    if options.header and options.layout == "wide" and options.item_column is None:
        _refuse_other_layouts(region)
    naming = _name_column(region, options, key, inputs)
    columns = region.columns if naming is None else region.columns[region.columns != naming]
    if not len(columns):
        raise InputError(
            f"{cells.source} has names but no values. If its lines hold several cells, "
            "say what separates them.",
            key="separator",
        )
    strays = np.setdiff1d(inputs, columns)
    if len(strays):
        raise InputError(
            f"column {strays[0] + 1} of {cells.source} holds names, is empty or is omitted.",
            key="input_columns",
        )

    def advise(row: int, column: int) -> str:
        fix = advise_recoding(cells.row(row)[column])
        words = not any(is_value(text) for text in cells.row(row) if text)
        if words and not options.header and row == top:
            title = keyed(" If it is a title, set `skip_rows: {n}`.", n=cells.lines[row])
            return "This row holds no values." + HEADER_ADVICE + title
        if words and len(columns) > 1:
            return fix + (region.title_advice() if row == rows[0] else region.footer_advice(row))
        if any(map(is_value, filter(None, region.first_texts(column)))):
            return fix
        return fix + keyed(
            " For a column of words, set `omit_columns: [{label}]`, `{key}: {label}` if they are "
            "the names, or `layout: long` if each row is a pair.",
            label=region.label(column),
            key=key,
        )

    def read(some_rows: Array, some_columns: Array) -> Array:
        at_rows, at_columns = rows[some_rows], columns[some_columns]
        # A sheet does not store blanks at the end of a row, nor does half a similarity matrix.
        if cells.separator is not None and options.content == "features":
            short = at_rows[cells.widths[at_rows] <= at_columns[-1]]
            if len(short):
                raise region.width_error(short[0], options)
        return read_numbers(cells, at_rows, at_columns, options, advise)

    row_names = None if naming is None else list(map(tidy, region.texts(naming)))
    headings = [region.headings[column] for column in columns] if options.header else None
    return LazyTable(
        Labels(
            cells.source, len(rows), row_names, lambda i: cells.place(rows[i], naming), hint=_PAIRS
        ),
        Labels(
            cells.source,
            len(columns),
            headings,
            lambda j: cells.place(top, columns[j]),
            leading=0 if naming is None else int((columns < naming).sum()),
            inputs=tuple(np.searchsorted(columns, inputs).tolist()),
            hint=region.title_advice(),
        ),
        read,
        lambda i, j: cells.place(rows[i], columns[j]),
        tuple(columns.tolist()),
    )


def _refuse_other_layouts(region: Region) -> None:
    """Refuse a header that says that the rows are pairs or features."""
    headings = [region.headings[column].casefold() for column in region.columns]
    if len(headings) == 3 and headings[1] in FEATURE_HEADINGS:
        layout, rows = "long", "pairs"
    elif headings[0] in FEATURE_HEADINGS:
        layout, rows = "transposed", "features"
    else:
        return
    fix = keyed("Set `layout: {layout}`; or, if they are items, `item_column: 1`.", layout=layout)
    fault = f"by this header, the rows are {rows}. "
    raise region.cells.error(region.top, None, fault + fix, key="layout")


def _refuse_values_as_header(region: Region, options: Options) -> None:
    """Refuse an unconfirmed header that has values in all columns but one."""
    headings, naming = region.headings, region.columns[0]
    corner, spaced = headings[naming].casefold(), region.cells.separator == " "
    if corner in NAME_HEADINGS and not (corner and spaced and "." in headings[-1]):
        return  # among word vectors, `name` and `object` are words like any other
    if is_value(corner) and not corner.isalpha():
        naming = next((at for at in region.columns if not is_value(headings[at])), naming)
    valued = np.setdiff1d(region.columns, naming) if len(region.columns) > 1 else region.columns
    if not region.headed_by_values(valued, options):
        return
    word = not is_value(headings[naming])
    if word and [headings[at] for at in valued] == region.texts(naming):
        return  # a square matrix, with the same numbers as names on both sides
    fault = "this row holds values where the header should be. "
    if options.skip_rows is None and region.cells.lines[region.top] > 1:
        fault += "The lines above were taken for a title. "
    if spaced and word:
        fault += keyed("For word vectors, set `layout: vectors`. ")
    raise region.header_question(fault, name_key(options), naming)


def _name_column(region: Region, options: Options, key: str, inputs: Array) -> int | None:
    """Return the column of row names: the one chosen, or the first unless it holds values."""
    chosen = getattr(options, key)
    if chosen is not None:
        absent = chosen.lower() == NO_COLUMN and chosen not in region.headings
        return None if absent else region.column(chosen, key)
    column, texts = int(region.columns[0]), region.texts(region.columns[0])
    uncoded = [text for text in texts if not is_code(text, options)]
    if mostly_words(uncoded) or any(re.fullmatch(r"0\d+", text) for text in texts):
        return column
    if not options.header:
        counts = [[*map(str, range(start, start + len(texts)))] for start in (0, 1)]
        if len(texts) > 3 and texts in counts and column not in inputs:
            fault: str = keyed(
                "this column seems to number the rows. Set `{key}: {c}` for names, or "
                "`{key}: none` for values.",
                key=key,
                c=column + 1,
            )
            raise region.cells.error(region.rows[0], column, fault, key=key)
        return None
    if region.headings[column].casefold() in NAME_HEADINGS:
        return column
    if getattr(options, key.replace("column", "names_from")) or column in inputs:
        return None
    if texts == [region.headings[other] for other in region.columns[1:]]:
        return column
    fix, first = "Set ", region.cells.row(region.rows[0])
    worded = (at for at in region.columns if at < len(first) and not is_value(first[at]))
    other = next(worded, None)
    if other is not None and not is_code(first[other], options):
        fix += keyed(
            "`{key}: {c}` if that column has the names; else ", key=key, c=region.label(other)
        )
    fix += keyed(
        "`{key}: {c}` for names, or `{key}: none` for values.", key=key, c=region.label(column)
    )
    fault = f"the column {quoted(region.headings[column])} could hold names or values. "
    raise region.cells.error(region.rows[0], column, fault + fix + _PAIRS, key=key)


def open_long(region: Region, options: Options, unlisted: float = 0) -> LazyTable:
    """Locate the table of a long file, with names in order of first appearance.

    A pair that is not listed has the value `unlisted`, or is missing if it is a similarity.
    """
    cells, rows = region.cells, region.rows
    check_memory(
        _PAIR_BYTES * len(rows), f"{cells.source} lists {len(rows):,} pairs", USE_LESS_DATA
    )
    item_column, feature_column, value_column = _long_columns(region, options)
    square = options.content == "similarity"
    seen: dict[str, str] = {}
    items, item_of = _distinct_names(region, item_column, options, seen)
    features, feature_of = _distinct_names(region, feature_column, options, seen if square else {})
    if options.header:
        named = {item_column: items, feature_column: features}
        _refuse_pair_as_header(region, named, value_column, options)
    if square:  # both columns name the same items
        names = np.array(items + features, dtype=object)
        in_order = names[np.column_stack([item_of, feature_of + len(items)]).ravel()]
        index = {name: at for at, name in enumerate(dict.fromkeys(in_order))}
        item_of = np.array([index[name] for name in items])[item_of]
        feature_of = np.array([index[name] for name in features])[feature_of]
        items = features = list(index)

    def pair(item: int, feature: int) -> str:
        return f"{quoted(items[item])}, {quoted(features[feature])}"

    def advise(row: int, column: int) -> str:
        fix = advise_recoding(cells.row(row)[column])
        if options.value_column or _holds_values(region, column, Options()):
            return fix + (region.title_advice() if row == rows[0] else "")
        return fix + keyed(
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
            screen_missing(
                values, options, cells.source, lambda i, _: cells.place(at[i], value_column)
            )
        repeat = first_repeat(pairs)
        if repeat:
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
        return cells.place(found[0], value_column) if len(found) else f"pair {pair(item, feature)}"

    return LazyTable(labels(items, item_of), labels(features, feature_of), read, place)


def _distinct_names(
    region: Region, column: int, options: Options, seen: dict[str, str]
) -> tuple[list[str], Array]:
    """Return the distinct names in a column, and each row's index into them.

    `seen` collects the first spelling of each name.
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
        if (of_row[region.rows >= row] == index[""]).all():  # no name follows: these may be notes
            fault += region.footer_advice(row)
        raise region.cells.error(row, column, fault)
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


def _long_columns(region: Region, options: Options) -> tuple[int, int, int | None]:
    """Return the columns of items, features and values. The last is None if each row counts as 1.

    The options choose first, then the headings `item`, `feature` and `value`. The other columns
    take the remaining roles in order, unless anything casts doubt on that.
    """
    keys, value = ["item_column", "feature_column"], options.value_column
    if value is None or value.lower() != NO_COLUMN or value in region.headings:
        keys.append("value_column")
    words = {key: getattr(options, key) for key in keys}
    chosen = {key: region.column(word, key) for key, word in words.items() if word is not None}
    if len(set(chosen.values())) < len(chosen):
        fault = "the items, the features and the values each need a column of their own."
        raise InputError(fault, key=list(chosen)[-1])
    free = [int(column) for column in region.columns if column not in chosen.values()]
    names_chosen = "item_column" in chosen and "feature_column" in chosen
    for column in list(free):
        key = f"{region.headings[column].lower()}_column"
        if key in keys and key not in chosen:
            chosen[key] = column
            free.remove(column)

    unknown = [key for key in keys if key not in chosen]
    if unknown == ["value_column"] and (names_chosen or len(free) > 1):
        return chosen[keys[0]], chosen[keys[1]], _value_column(region, free, chosen, options)
    guessed = dict(zip(unknown, free, strict=False))
    unheaded = options.header and not all(region.headings[column] for column in free)
    if unknown and (unheaded or _is_doubtful(region, unknown, free, chosen)):
        fault = f"{region.cells.source} has the columns {_listed(region, list(region.columns))}. "
        fault += "A long file needs one of items and one of features: "
        fault += keyed("set `item_column` and `feature_column`.")
        raise InputError(fault + (region.title_advice() if unheaded else ""), key=unknown[0])
    chosen |= guessed
    return chosen[keys[0]], chosen[keys[1]], chosen.get("value_column")


def _is_doubtful(region: Region, keys: list[str], free: list[int], chosen: dict[str, int]) -> bool:
    """Return whether it could be wrong to give the `free` columns to `keys`, in order."""
    name_keys = [key for key in keys if key != "value_column"]
    if not len(name_keys) <= len(free) <= len(keys):
        return True
    if "item_column" in keys and region.headings[free[0]].lower() in FEATURE_HEADINGS:
        return True
    # Their order tells items from features only in a file that has its values last.
    if len(keys) == 2 and "value_column" in chosen and chosen["value_column"] < free[-1]:
        return True
    return any(_has_fractions(region, column) for column in free[: len(name_keys)])


def _value_column(
    region: Region, free: list[int], chosen: dict[str, int], options: Options
) -> int | None:
    """Return the third of three columns if it holds values, or None if no column does."""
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


def _sample(region: Region, column: int) -> set[str]:
    texts = region.cells.column(column, region.rows).unique()[:_SAMPLE].to_pylist()
    return {text.lower() for text in texts}


def _holds_values(region: Region, column: int, options: Options) -> bool:
    texts = _sample(region, column)
    if texts <= {"1", "1.0", "true", "yes"}:
        return False
    ticks = "" in texts and len(texts) == 2
    return ticks or bool(options.recode) or any(map(is_value, filter(None, texts)))


def _has_fractions(region: Region, column: int) -> bool:
    texts = _sample(region, column)
    return all(map(is_value, texts)) and any(re.search(r"\d[.,]\d", text) for text in texts)


def _listed(region: Region, columns: list[int]) -> str:
    labels = (region.headings[at] or str(at + 1) for at in columns[:8])
    return ", ".join(labels) + (", …" if len(columns) > 8 else "")
