"""Files with a row for each (item, feature) pair."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.frame import Frame
from semdyn.data.reading.grid import Axis, Grid
from semdyn.data.reading.limits import check_size
from semdyn.data.reading.names import quoted, tidy
from semdyn.data.reading.numbers import is_value, read_numbers
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.data.reading.policies import first_repeat, merge, screen_missing
from semdyn.errors import InputError

_SAMPLE_ROWS = 200


def long_grid(frame: Frame, options: Options) -> Grid:
    """The grid of a long file, with names in order of first appearance.

    A pair that is not listed is 0, or missing if it is a similarity.
    """
    cells, rows = frame.cells, frame.rows
    item_column, feature_column, value_column = _columns(frame, options)
    items, item_of = _names(frame, item_column)
    features, feature_of = _names(frame, feature_column)
    if options.header:
        _refuse_pair_as_header(frame, {item_column: items, feature_column: features}, value_column)
    if options.content == "similarity":
        index = {name: at for at, name in enumerate(dict.fromkeys(items + features))}
        feature_of = np.array([index[name] for name in features])[feature_of]
        items = features = list(index)

    def advise(row: int, column: int) -> str:
        return "Mend it, choose another value_column, or give it a meaning with recode: [x=1]."

    def read(some_items: Array, some_features: Array) -> Array:
        shape = len(some_items), len(some_features)
        check_size(cells.source, *shape, verb="would make a table of")
        wanted = np.isin(item_of, some_items) & np.isin(feature_of, some_features)
        at = rows[wanted]
        pairs = np.searchsorted(some_items, item_of[wanted]) * shape[1]
        pairs += np.searchsorted(some_features, feature_of[wanted])
        values = np.ones((len(at), 1))
        if value_column is not None:
            values = read_numbers(cells, at, np.array([value_column]), options, advise)
            screen_missing(
                values, options, lambda i, _: f"{cells.source}, {cells.place(at[i], value_column)}"
            )
        if repeat := first_repeat(pairs):
            if options.duplicates in ("error", "keep"):
                i, j = divmod(pairs[repeat[1]], shape[1])
                raise cells.error(
                    at[repeat[1]],
                    None,
                    f"the pair {quoted(items[some_items[i]])}, {quoted(features[some_features[j]])}"
                    f" repeats {cells.place(at[repeat[0]])}. Set duplicates: sum, mean or max.",
                    key="duplicates",
                )
            pairs, groups = np.unique(pairs, return_inverse=True)
            values = merge(values, groups, options.duplicates)
        table = np.full(shape, np.nan) if options.content == "similarity" else np.zeros(shape)
        table.ravel()[pairs] = values[:, 0]
        return table

    def first_row(of: Array, index: int) -> str:
        return cells.place(rows[np.argmax(of == index)])

    def place(item: int, feature: int) -> str:
        found = rows[(item_of == item) & (feature_of == feature)]
        pair = f"pair {quoted(items[item])}, {quoted(features[feature])}"
        return cells.place(found[0], value_column) if len(found) else pair

    return Grid(
        cells.source,
        Axis(len(items), items, lambda i: first_row(item_of, i)),
        Axis(len(features), features, lambda j: first_row(feature_of, j)),
        read,
        place,
    )


def _columns(frame: Frame, options: Options) -> tuple[int, int, int | None]:
    """The columns of items, features and values. Those not chosen must be beyond doubt."""
    source = frame.cells.source
    counted = (options.value_column or "").lower() == NO_COLUMN
    counted &= options.value_column not in frame.headings
    keys = ["item_column", "feature_column", *([] if counted else ["value_column"])]
    chosen = {
        key: frame.column(word, key) for key in keys if (word := getattr(options, key)) is not None
    }
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{', '.join(chosen)} must be different columns.", key=list(chosen)[-1])
    # A column with no heading holds the row numbers that pandas and R write.
    free = [
        int(column)
        for column in frame.columns
        if column not in chosen.values() and (frame.headings[column] or not options.header)
    ]
    open_keys = [key for key in keys if key not in chosen]
    if open_keys and open_keys[0] != "value_column":
        if not len(open_keys) - ("value_column" in open_keys) <= len(free) <= len(open_keys):
            raise InputError(
                f"{source} has the columns {_listed(frame, list(frame.columns))}. "
                "A long file needs one of items and one of features: set item_column and "
                "feature_column.",
                key=open_keys[0],
            )
        chosen.update(zip(open_keys, free, strict=False))
    elif open_keys:
        numeric = [column for column in free if _varies_in_value(frame, column, options)]
        if numeric and len(free) > 1:
            raise InputError(
                f"{source} has numbers under {_listed(frame, numeric)}. Name the column of "
                f"values, or set value_column: {NO_COLUMN} to count each row as 1.",
                key="value_column",
            )
        chosen.update(zip(open_keys, numeric, strict=False))
    return chosen["item_column"], chosen["feature_column"], chosen.get("value_column")


def _listed(frame: Frame, columns: list[int]) -> str:
    return ", ".join(map(frame.label, columns[:8])) + (", …" if len(columns) > 8 else "")


def _varies_in_value(frame: Frame, column: int, options: Options) -> bool:
    """Whether reading a column as the values could give anything but 1 for each row."""
    texts = frame.cells.column(column, frame.rows).unique()[:_SAMPLE_ROWS].to_pylist()
    if {text.lower() for text in texts} <= {"1", "1.0", "true", "yes"}:
        return False
    return bool(options.recode) or any(map(is_value, filter(None, texts)))


def _names(frame: Frame, column: int) -> tuple[list[str], Array]:
    """The distinct names in a column, and the index among them of each row's."""
    encoded = frame.cells.column(column, frame.rows).dictionary_encode()
    index: dict[str, int] = {}
    codes = [index.setdefault(tidy(text), len(index)) for text in encoded.dictionary.to_pylist()]
    of_row = np.array(codes)[encoded.indices.to_numpy()]
    if "" in index:
        raise frame.cells.error(
            frame.rows[np.argmax(of_row == index[""])],
            column,
            "the name is blank. Each row needs both of its names, also where they repeat. "
            "Leave out notes and totals with skip_footer.",
        )
    return list(index), of_row


def _refuse_pair_as_header(
    frame: Frame, names: dict[int, list[str]], value_column: int | None
) -> None:
    recurs = [frame.headings[column] in found for column, found in names.items()]
    if frame.vouched:
        if all(recurs):
            column = next(iter(names))
            texts = map(tidy, frame.cells.column(column, frame.rows).to_pylist())
            row = frame.rows[list(texts).index(frame.headings[column])]
            raise frame.cells.error(row, None, "the header appears again. Remove this row.")
    elif any(recurs) or (value_column is not None and is_value(frame.label(value_column))):
        raise frame.cells.error(
            frame.top,
            None,
            "this row looks like data, or appears again below. Set header: false; or, if it is "
            f"the header, skip_rows: {frame.cells.lines[frame.top] - 1}.",
            key="header",
        )
