"""The reader of an undirected graph that is given as a list of its edges."""

import re
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_dense, check_diagonalising, check_memory
from semdyn.data.reading.cells import Cells, read_numbers
from semdyn.data.reading.formats import read_cells, resolve
from semdyn.data.reading.names import DITTO_MARKS, quoted, tidy
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_EDGE_BYTES = 600  # for the Python objects of a row
_HEADINGS = (("source", "target"), ("from", "to"), ("node1", "node2"), ("item1", "item2"))


def read_edges(file: str, folder: Path, options: Options) -> dict[str, Array]:
    """Read the `names` in order of appearance, the sorted `edges`, (edge, 2), and `weights`.

    An edge may be listed again, either way round, with the same weight. A row that joins a node
    to itself, or has weight 0, only names nodes.
    """
    cells, header = read_cells(resolve(file, folder), options), options.header
    top, columns = _locate(cells, header)
    rows = np.arange(top + header, len(cells) - options.skip_footer)
    _check_size(cells, rows, columns)
    fields = _fields(cells, rows, columns)
    _check_header(cells, top, columns, fields, header)
    weights = _weights(cells, rows, [text for *_, text in fields], columns[2], options)
    nodes: dict[str, int] = {}
    found: dict[tuple[int, int], tuple[float, int]] = {}
    for row, (one, other, _), weight in zip(rows.tolist(), fields, weights, strict=True):
        low, high = sorted(nodes.setdefault(name, len(nodes)) for name in (one, other))
        earlier, first = found.setdefault((low, high), (weight, row))
        if weight != earlier and low != high:
            raise cells.error(
                row,
                None,
                f"{quoted(one)} and {quoted(other)} are joined with weight {weight:g}, but with "
                f"{earlier:g} at {cells.place(first)}. Edges have no direction: keep one.",
            )
    edges = sorted(edge for edge, (weight, _) in found.items() if weight and edge[0] != edge[1])
    if not edges:
        raise InputError(f"{cells.source} has no edge between two nodes.", key="path")
    check_diagonalising(len(nodes), key="path")
    return {
        "names": np.array(list(nodes), dtype=str),
        "edges": np.array(edges, dtype=np.int64),
        "weights": np.array([found[edge][0] for edge in edges]),
    }


def _check_size(cells: Cells, rows: Array, columns: list[int]) -> None:
    """Refuse too many edges or nodes, before the rows are looked at one by one."""
    check_memory(
        _EDGE_BYTES * len(rows), f"{cells.source} lists {len(rows):,} edges", USE_LESS_DATA
    )
    ends = (cells.column(at, rows).unique().to_pylist() for at in columns[:2])
    check_dense(len({tidy(name) for names in ends for name in names}), key="path")


def _locate(cells: Cells, header: bool) -> tuple[int, list[int]]:
    """Return the top row, and the columns of both nodes, the weight and any that must be empty.

    A header may stand below rows that cannot be edges, and may say which column is which: by
    a pair of headings such as `source` and `target`, or by `weight` beside two others. The search
    ends at the first row that could be an edge, and the columns then go from left to right.
    """
    width = int(cells.widths.max())
    left = int(np.argmax(cells.first_filled(np.arange(len(cells)), np.arange(width)) >= 0))
    for row in range(len(cells) if header else 0):
        headings = [tidy(cell).lower() for cell in cells.row(row)]
        ends = [sorted(map(headings.index, pair)) for pair in _HEADINGS if {*pair} <= {*headings}]
        if "weight" in headings:
            weight = headings.index("weight")
            others = [at for at, heading in enumerate(headings) if heading and at != weight]
            if ends or len(others) == 2:
                unheaded = [at for at in range(others[0], width) if at not in (*others, weight)]
                return row, [*(ends[0] if ends else others), weight, *unheaded]
            if len(others) == 1 and weight == left + 1:
                raise cells.error(row, None, "an edge list needs two columns of node names.")
        if ends and not any(headings[: ends[0][0]]) and ends[0][1] == ends[0][0] + 1:
            return row, list(range(ends[0][0], max(width, ends[0][0] + 3)))
        if all([*headings, "", ""][left : left + 2]):
            break
    return 0, list(range(left, max(width, left + 3)))


def _fields(cells: Cells, rows: Array, columns: list[int]) -> list[tuple[str, str, str]]:
    """Return each row's two names and the text of its weight."""
    one, other, weight = (map(tidy, cells.texts(column, rows)) for column in columns[:3])
    fields = list(zip(one, other, weight, strict=True))
    faulty = np.array([not {"", *DITTO_MARKS}.isdisjoint(row[:2]) for row in fields], dtype=bool)
    for column in columns[3:]:
        faulty |= np.array([tidy(text) != "" for text in cells.texts(column, rows)], dtype=bool)
    if faulty.any():
        fault = "an edge is two node names, written out, and an optional weight. "
        raise cells.error(rows[faulty.argmax()], None, fault + "Fix the row, or remove it.")
    return fields


def _check_header(
    cells: Cells, top: int, columns: list[int], rows: list[tuple[str, str, str]], header: bool
) -> None:
    """Refuse to lose an edge as a header, or to take a header for an edge."""
    texts = [*map(tidy, cells.row(top)), *[""] * max(columns)]
    one, other, weight = (texts[at] for at in columns[:3])
    later = {name for row in (rows if header else rows[1:]) for name in row[:2]}
    recurs = one in later or other in later
    if header and (recurs or not rows or re.fullmatch(r"[\d.,]+", weight)):
        fix = ("Set" if rows else "List edges below it, or set") + keyed(" `header: false`.")
        fault = "this is read as the header, but could be an edge. "
        raise cells.error(top, None, fault + fix, key="header")
    headings = (one.lower(), other.lower()) in _HEADINGS or weight.isalpha()
    if headings and not header and not recurs:
        message = keyed("this looks like a header. Set `header: true`.")
        raise cells.error(0, None, message, key="header")


def _weights(cells: Cells, rows: Array, texts: list[str], column: int, options: Options) -> Array:
    """Read each row's weight, which is 1 where its text is blank."""

    def advise(row: int, _: int) -> str:
        above = " If this is the header, remove what stands above it." if row == rows[0] else ""
        return "Give a weight, 0 or more." + above

    weights, given = np.ones(len(rows)), np.flatnonzero(list(map(bool, texts)))
    weights[given] = read_numbers(cells, rows[given], np.array([column]), options, advise).ravel()
    fit = (weights >= 0) & (weights <= 1e100)
    if not fit.all():
        fault = f"{quoted(texts[fit.argmin()])} is not a weight. Give a finite number, 0 or more."
        raise cells.error(rows[fit.argmin()], column, fault)
    return weights
