"""The reader of an undirected graph that is given as a list of its edges."""

import math
import re
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import check_dense
from semdyn.data.reading.cells import Cells
from semdyn.data.reading.names import quoted, tidy
from semdyn.data.reading.readers import read_cells, resolve
from semdyn.errors import InputError, keyed

_HEADINGS = {("source", "target"), ("from", "to"), ("node1", "node2"), ("item1", "item2")}


def read_edges(file: str, folder: Path, *, header: bool) -> dict[str, Array]:
    """The nodes' `names` in order of appearance, the sorted `edges`, (edge, 2), and `weights`.

    An edge may be listed again, either way round, with the same weight. A row that joins a node
    to itself, or has weight 0, only names nodes.
    """
    try:
        cells = read_cells(path := resolve(file, folder))
    except InputError as error:
        if error.key in (None, "path"):
            raise
        # The reader's mend would be a key that only the `table` model has.
        message = f"cannot read {path.name} as an edge list. Save it as CSV in UTF-8."
        raise InputError(message, key="path") from error
    rows = [_fields(cells, row) for row in range(header, len(cells))]
    _check_header(cells, rows, header)
    nodes: dict[str, int] = {}
    found: dict[tuple[int, int], tuple[float, int]] = {}
    for row, (one, other, text) in enumerate(rows, header):
        low, high = sorted(nodes.setdefault(name, len(nodes)) for name in (one, other))
        weight = _weight(cells, row, text)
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
    check_dense(len(nodes), key="path")
    return {
        "names": np.array(list(nodes), dtype=str),
        "edges": np.array(edges, dtype=np.int64),
        "weights": np.array([found[edge][0] for edge in edges]),
    }


def _fields(cells: Cells, row: int) -> tuple[str, str, str]:
    one, other, weight, *more = [*map(tidy, cells.row(row)), "", "", ""]
    if not one or not other or any(more):
        raise cells.error(row, None, "an edge is two node names and an optional weight.")
    return one, other, weight


def _check_header(cells: Cells, rows: list[tuple[str, str, str]], header: bool) -> None:
    """Refuse to lose an edge as a header, or to take a header for an edge."""
    one, other, weight, *_ = [*map(tidy, cells.row(0)), "", ""]
    later = {name for row in rows[not header :] for name in row[:2]}
    recurs = one in later or other in later
    if header and (recurs or not rows or re.fullmatch(r"[\d.,]+", weight)):
        mend = ("Set" if rows else "List edges below it, or set") + keyed(" `header: false`.")
        fault = "this is read as the header, but could be an edge. "
        raise cells.error(0, None, fault + mend, key="header")
    headings = (one.lower(), other.lower()) in _HEADINGS or weight.isalpha()
    if headings and not header and not recurs:
        message = keyed("this looks like a header. Set `header: true`.")
        raise cells.error(0, None, message, key="header")


def _weight(cells: Cells, row: int, text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise cells.error(
            row, 2, f"the comma in {text} could mark decimals or thousands. Use a decimal point."
        )
    try:
        weight = float(text.replace(",", ".") or 1)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= 1e100:
        raise cells.error(
            row, 2, f"{quoted(text)} is not a weight. Give a finite number, 0 or more."
        )
    return weight
