"""Tells a file that semdyn wrote, in this release or an earlier one, from a user's own."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

# How much of a file's beginning, or of its end, holds its signature.
_PEEK = 2**18
_PAGE = re.compile(rb'<link rel="icon" href="data:,">\s*<style>\s*body \{ max-width: 56rem;')
# Keys of estimates.json, of the two kinds of analysis.json, and of an entry of claims.json.
_JSON_KEYS = (
    {"study", "question", "runs"},
    {"source", "first_and_last_item"},
    {"behavioural", "neural", "rivals"},
    {"id", "verdict", "beyond_the_paper"},
)


def written_by_semdyn(path: Path) -> bool:
    """Whether a file is an export, a figure or a report of ours. Its suffix says what to expect."""
    recognise = _BY_SUFFIX.get(path.suffix.lower())
    try:
        return recognise is not None and recognise(path)
    except Exception:  # each library has its own errors for a file that it cannot read
        return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PEEK)


def _netcdf(path: Path) -> bool:
    """xarray keeps our attributes when it saves one again, but gives coordinates a fill value."""
    import netCDF4

    with netCDF4.Dataset(path) as file:
        variables = file.variables
        labels = (getattr(each, "coordinates", "").split() for each in (file, *variables.values()))
        coordinates = {*file.dimensions}.union(*labels) & variables.keys()
        saved_again = any("_FillValue" in variables[name].ncattrs() for name in coordinates)
        data = (variables[name] for name in variables.keys() - coordinates)
        extended = file.groups or any("long_name" not in each.ncattrs() for each in data)
        return {"sweep", "semdyn_version"} <= {*file.ncattrs()} and not (saved_again or extended)


def _parquet(path: Path) -> bool:
    import pyarrow.parquet

    return b"semdyn" in (pyarrow.parquet.read_schema(path).metadata or {})


def _pulled_columns(names: Collection[str]) -> bool:
    return {"seed", "status"} <= {*names} or {"runs_done", "runs_diverged"} <= {*names}


def _table(path: Path) -> bool:
    """A CSV file has no room for a signature, so its columns have to tell."""
    lines = _head(path).decode(errors="replace").splitlines()
    rows = csv.reader(lines)
    names = next(rows)
    if re.search(r",mean,low,high,count(,partial)?$", lines[0]):  # of `plot --data`
        return True
    all_quoted = lines[0] == ",".join('"' + name.replace('"', '""') + '"' for name in names)
    status = dict(zip(names, next(rows), strict=True)).get("status", "0")
    return all_quoted and all(names) and _pulled_columns(names) and status.isdigit()


def _workbook(path: Path) -> bool:
    """One that has been saved again may hold the user's work. Ours do not state their size."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if b"lastModifiedBy" in archive.read("docProps/core.xml"):
            return False
    with path.open("rb") as file:
        book = load_workbook(file, read_only=True)
        if book.worksheets[0].max_row is not None:
            return False
        header = next(book.worksheets[0].iter_rows(values_only=True))
        return book.sheetnames == ["results"] and _pulled_columns(list(map(str, header)))


def _png(path: Path) -> bool:
    return b"Software\0semdyn figure" in _head(path)


def _pdf(path: Path) -> bool:
    """Matplotlib dates its files and gives them no title. Ours are the other way round."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8 * _PEEK, 0))
        tail = file.read()
    return b"/Creator (Matplotlib" in tail and b"/Title" in tail and b"/CreationDate" not in tail


def _svg(path: Path) -> bool:
    about = _head(path).partition(b"</metadata>")[0]
    edited = b"inkscape" in about
    return b"Matplotlib" in about and b"<title>" in about and not (b"<dc:date>" in about or edited)


def _page(path: Path) -> bool:
    return bool(_PAGE.search(_head(path)))


def _json(path: Path) -> bool:
    content = json.loads(path.read_bytes())
    keys = (content[0] if isinstance(content, list) else content).keys()
    return any(own <= keys for own in _JSON_KEYS)


_BY_SUFFIX: dict[str, Callable[[Path], bool]] = {
    ".nc": _netcdf,
    ".nc4": _netcdf,
    ".parquet": _parquet,
    ".csv": _table,
    ".xlsx": _workbook,
    ".png": _png,
    ".pdf": _pdf,
    ".svg": _svg,
    ".html": _page,
    ".htm": _page,
    ".json": _json,
}
