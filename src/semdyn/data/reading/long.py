"""Files with a row for each (item, feature) pair."""

import unicodedata

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.frame import Frame
from semdyn.data.reading.grid import Axis, Grid
from semdyn.data.reading.limits import check_size
from semdyn.data.reading.names import quoted, tidy
from semdyn.data.reading.numbers import read_numbers
from semdyn.data.reading.options import Options
from semdyn.data.reading.policies import first_repeat, merge, screen_missing
from semdyn.data.reading.roles import long_columns


def long_grid(frame: Frame, options: Options) -> Grid:
    """The grid of a long file, with names in order of first appearance.

    A pair that is not listed is 0, or missing if it is a similarity.
    """
    cells, rows = frame.cells, frame.rows
    item_column, feature_column, value_column = long_columns(frame, options)
    square = options.content == "similarity"
    seen: dict[str, str] = {}
    items, item_of = _names(frame, item_column, options, seen)
    features, feature_of = _names(frame, feature_column, options, seen if square else {})
    if options.header:
        _refuse_pair_as_header(frame, {item_column: items, feature_column: features}, value_column)
    if square:
        firsts = [np.unique(of, return_index=True)[1] for of in (item_of, feature_of)]
        order = np.argsort(np.concatenate(firsts), kind="stable")
        names = items + features
        index = {name: at for at, name in enumerate(dict.fromkeys(names[k] for k in order))}
        item_of = np.array([index[name] for name in items])[item_of]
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
        table = np.full(shape, np.nan) if square else np.zeros(shape)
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


def _names(
    frame: Frame, column: int, options: Options, seen: dict[str, str]
) -> tuple[list[str], Array]:
    """The distinct names in a column, and the index among them of each row's.

    `seen` gathers the first spelling of each name.
    """
    encoded = frame.cells.column(column, frame.rows).dictionary_encode()
    text_of_row = encoded.indices.to_numpy()
    index: dict[str, int] = {}
    codes = []
    for at, name in enumerate(map(tidy, encoded.dictionary.to_pylist())):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name and options.spellings == "error":
            raise frame.cells.error(
                frame.rows[np.argmax(text_of_row == at)],
                column,
                f"{quoted(name)} is also spelled {quoted(first)}. Set spellings: merge if they "
                "are one, or spellings: keep if they are two.",
                key="spellings",
            )
        codes.append(index.setdefault(first if options.spellings == "merge" else name, len(index)))
    of_row = np.array(codes)[text_of_row]
    if "" in index:
        raise frame.cells.error(
            frame.rows[np.argmax(of_row == index[""])],
            column,
            "the name is blank. Each row needs both of its names, also where they repeat. "
            "Leave out a title with skip_rows, and notes or totals with skip_footer.",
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
    elif any(recurs) or (value_column is not None and frame.headed_by_value(value_column)):
        raise frame.cells.error(
            frame.top,
            None,
            "this row looks like data, or appears again below. Set header: false; or, if it is "
            f"the header, skip_rows: {frame.cells.lines[frame.top] - 1}.",
            key="header",
        )
