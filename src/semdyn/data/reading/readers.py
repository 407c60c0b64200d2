"""The readers that users call: of a table, ratings or similarities, in any format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import refusing_shortage
from semdyn.data.reading.cleaning import distinct_names, feature_table, merge, refuse_totals, select
from semdyn.data.reading.formats import (
    MATRICES,
    PACKED,
    PARQUET,
    UNREAD,
    WORKBOOKS,
    check_file,
    read_cells,
    resolve,
)
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.long import open_long
from semdyn.data.reading.matrices import (
    StoredArray,
    list_variables,
    open_matrix,
    variable_names,
)
from semdyn.data.reading.name_files import read_names
from semdyn.data.reading.names import locate
from semdyn.data.reading.options import Options, check_options
from semdyn.data.reading.region import find_region
from semdyn.data.reading.side_file import SideFile, entries_of
from semdyn.data.reading.side_keys import side_keys
from semdyn.data.reading.similarity import features_of, similarity_table, stored_similarity
from semdyn.data.reading.vectors import holds_vectors, open_vectors
from semdyn.data.reading.wide import open_wide
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed, suggest


def read_table(path: Path | str, options: Options | None = None, *, folder: Path = Path()) -> Table:
    """Read a table of items × features. Raises `InputError` where the file leaves doubt.

    Args:
        path: A text file, a workbook, word vectors, or a Parquet, MATLAB, NumPy or netCDF file.
        options: How to read it. By default a header names the features, and each row an item.
        folder: Where relative paths start, here and in `options`.

    Returns:
        The table. With `content="similarity"`, one whose features give the file's similarities.

    Example:
        >>> read_table("config/sweeps/living_things.csv", Options(omit_items=("oak",))).values.shape
        (16, 23)
    """
    options = options or Options()
    table = read_exact(path, options, folder)
    return features_of(table) if options.content == "similarity" else table


def read_exact(path: Path | str, options: Options, folder: Path, *, fill: bool = True) -> Table:
    """`read_table`, short of factorising similarities: the same bits on every machine.

    `fill` is as for `feature_table`.
    """
    with refusing_shortage(Path(path).name):
        lazy = open_table(path, options, folder)
        if options.content == "similarity":
            table = similarity_table(lazy, options)
        else:
            table = feature_table(lazy, options, fill=fill)
    for array in (table.values, table.inputs, table.context):
        if array is not None:
            array += 0.0  # −0.0 equals 0.0, but would hash differently
    return table


def read_ratings(
    path: Path | str,
    column: str | None = None,
    options: Options | None = None,
    *,
    allow_missing: bool = False,
    keep_missing: bool = False,
    keep_totals: bool = False,
) -> dict[str, float]:
    """Read one number for each named item, such as its typicality.

    Args:
        path: A file with a row for each item.
        column: A heading, or a position among the columns after the names. By default, the only
            such column, or the one headed `mean`. `value_column` can take its place.
        options: How to read the file.
        allow_missing: Leave out unrated items, which are otherwise refused.
        keep_missing: Keep unrated items, as NaN.
        keep_totals: Keep a row such as `Total` that sums up the others, which is otherwise refused.

    Returns:
        Each item's rating by its name, in the file's order.

    Example:
        >>> read_ratings("config/sweeps/living_things.csv", "1")["robin"]
        1.0
    """
    options = options or Options()
    lazy = open_ratings(path, options)
    headings = lazy.columns.names or [""] * lazy.columns.size
    if options.value_column is not None and options.layout == "wide":
        if column is not None:
            raise InputError("the column of ratings is named twice. Keep one.", key="value_column")
        chosen = _value_column(lazy, options.value_column)
    elif column is None and len(headings) > 1 and "mean" not in map(str.lower, headings):
        listed = ", ".join(heading or str(at) for at, heading in enumerate(headings[:12], 1))
        fault = f"{lazy.source} has {len(headings)} columns of ratings. Name one: {listed}"
        mend = " If they are raters, add a column called mean."
        raise InputError(fault + (", …" if len(headings) > 12 else ".") + mend, key="column")
    elif column is None and len(headings) == 1:
        chosen = 0
    else:
        chosen = locate(column or "mean", headings, "column", lazy.source, key="column")
    items = select(lazy.rows, options)
    names, groups = distinct_names(lazy.rows, items, options)
    if names is None:
        raise InputError(f"{lazy.source} does not name its items.", key="item_column")
    values = lazy.read(items, np.array([chosen]))
    if not keep_totals:
        refuse_totals(values, lazy.rows, items)
    if not (allow_missing or keep_missing) and (gaps := np.isnan(values)).any():
        fault = "the rating is missing. Fill it in, or remove the item."
        raise lazy.error(items[gaps.argmax()], chosen, fault)
    if groups is not None:
        values = merge(values, groups, options.duplicates)
    pairs = zip(names, values[:, 0].tolist(), strict=True)
    return {name: value for name, value in pairs if keep_missing or not np.isnan(value)}


def open_ratings(path: Path | str, options: Options) -> LazyTable:
    """Locate all columns of ratings. One that a long file does not list is missing, and not 0."""
    if options.layout == "wide":
        options = replace(options, value_column=None)
    return open_table(path, options, Path(), unlisted=np.nan)


def _value_column(lazy: LazyTable, word: str) -> int:
    """The table's column that is the file's column `word`."""
    positions = lazy.positions or tuple(range(lazy.columns.size))
    headings = replace(lazy, positions=positions).headings
    position = locate(word, headings, "column", lazy.source, key="value_column")
    if position not in positions:
        fault = f"column {position + 1} of {lazy.source} holds names, is empty or is omitted."
        raise InputError(fault, key="value_column")
    return positions.index(position)


def read_similarity(
    path: Path | str, options: Options | None = None, *, allow_missing: bool = False
) -> tuple[tuple[str, ...] | None, Array]:
    """Read a matrix of similarities, or a list of pairs, as stored.

    Args:
        path: A square matrix or, with `layout="long"`, a row for each pair. A pair that is given
            in one order serves for both.
        options: How to read the file.
        allow_missing: Give NaN for missing pairs, which are otherwise refused.

    Returns:
        The items' names, or None, and their similarities, (item, item). The diagonal is NaN where
        the file lacks it. The matrix need not be symmetric or definite.

    Example:
        >>> names, matrix = read_similarity("pairs.csv", Options(layout="long"))  # doctest: +SKIP
    """
    options = replace(options or Options(), content="similarity")
    lazy = open_table(path, options, Path())
    table, place = stored_similarity(lazy, options)
    gaps = np.isnan(table.values) & ~np.eye(len(table.values), dtype=bool)
    if gaps.any() and not allow_missing:
        fault = f"{lazy.source}, {place(*np.argwhere(gaps)[0])}: the similarity is missing. "
        raise InputError(fault + "Fill it in, or remove one of the items.", key="path")
    return table.item_names, table.values


def open_table(path: Path | str, options: Options, folder: Path, unlisted: float = 0) -> LazyTable:
    """Locate the table, with items as rows. Relative paths start at `folder`.

    `unlisted` is the value of a pair that a long file leaves out.
    """
    check_options(options)
    check_file(path := resolve(path, folder))
    suffix = path.suffix.lower()
    text = suffix not in WORKBOOKS | PARQUET | UNREAD | PACKED
    variables: dict[str, StoredArray] = {}
    if suffix in MATRICES:
        variables = list_variables(path, options)
        lazy = open_matrix(path, variables, options)
    elif options.layout == "vectors" and suffix in WORKBOOKS | PARQUET:
        mend = keyed("Set `layout: wide`.")
        raise InputError(f"{path.name} has columns, as any table does. " + mend, key="layout")
    elif text and holds_vectors(path, options):
        lazy = open_vectors(path, options)
    else:
        if suffix in PARQUET:  # its header is beyond doubt
            options = replace(options, skip_rows=0)
        region = find_region(read_cells(path, options), options)
        if options.layout == "long":
            lazy = open_long(region, options, unlisted)
        else:
            lazy = open_wide(region, options)
    if options.layout == "transposed":
        lazy = lazy.transposed()

    def names_in(word: str, key: str) -> list[str]:
        if word in variables:
            if (names := variable_names(path, variables[word])) is None:
                fault = f"{word} in {path.name} is not a list of names, or is pickled. In NumPy, "
                raise InputError(fault + "save names as np.array(names, dtype=str).", key=key)
            return names
        if variables and not isinstance(word, SideFile) and not resolve(word, folder).exists():
            fault = f"{word} is neither a file nor in {path.name}. "
            raise InputError(fault + suggest(word, variables), key=key)
        with side_keys(word, key, encoding=options.encoding, header=False) as keys:
            return read_names(resolve(keys.path, folder), keys)

    def renamed(labels: Labels, where: Array, words: tuple[str | None, ...], what: str) -> Labels:
        if not (sources := [word for word in words if word]):
            return labels
        key, origin = f"{what}_names_from", " and ".join(sources)
        new = [name for word in sources for name in names_in(word, key)]
        if len(new) != len(where):
            mend = "Give one name for each, with no heading."
            if len(new) == len(where) + 1 and len(sources) == 1 and sources[0] not in variables:
                headed = SideFile({**entries_of(sources[0]), "header": True})
                mend += keyed(" If it has one, set `{key}: {file}`.", key=key, file=headed)
            if len(new) == lazy.rows.size + lazy.columns.size - len(where):
                other = "transposed" if options.layout == "wide" else "wide"
                mend += keyed(" If the table is turned round, set `layout: {it}`.", it=other)
            fault = f"there are {len(new)} names in {origin}, but {len(where)} {what}s in "
            raise InputError(f"{fault}{lazy.source}. " + mend, key=key)
        names = np.array(labels.names or [""] * labels.size, dtype=object)
        names[where] = new

        def place(at: int) -> str:
            own = at in where
            return f"name {np.searchsorted(where, at) + 1} of {origin}" if own else labels.place(at)

        return replace(labels, names=names.tolist(), place=place)

    rows = renamed(lazy.rows, np.arange(lazy.rows.size), (options.item_names_from,), "item")
    columns = renamed(lazy.columns, lazy.columns.targets, (options.feature_names_from,), "feature")
    columns = renamed(columns, np.array(columns.inputs), options.input_names_from, "input")
    return replace(lazy, rows=rows, columns=columns)
