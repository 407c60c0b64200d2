"""The guard on all output: semdyn replaces only what it wrote, and takes only an empty folder.

Each kind of file has a recogniser, which tells the output of this or an earlier release from a
user's own file by its content. When in doubt it says no, and the file is kept.

A folder belongs to one sweep file, and another file of the same name may not take it over.

Results are exported as strict JSON, in which a number that is not finite is null.
"""

import csv
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.bundled import ROOT
from semdyn.errors import InputError
from semdyn.store.files import is_temporary, read_if_sound, replacing, write_record
from semdyn.store.folder import Store
from semdyn.sweep.sweep import Sweep
from semdyn.wording import names_text

# How much of a file's beginning, or of its end, holds its signature.
_PEEK = 2**18
_PAGE = re.compile(rb'<link rel="icon" href="data:,">\s*<style>\s*body \{ max-width: 56rem;')
_EXPLORER = b'<meta name="generator" content="semdyn explore">'
# Keys of estimates.json, of the two kinds of analysis.json, and of an entry of claims.json.
_JSON_KEYS = (
    {"study", "question", "runs"},
    {"source", "first_and_last_item"},
    {"behavioural", "neural", "rivals"},
    {"id", "verdict", "beyond_the_paper"},
)


_OTHER_NAME = "Name another place for the output"


def written_by_semdyn(path: Path) -> bool:
    """Whether a file is an export, a figure or a report that semdyn wrote."""
    recognise = _RECOGNISERS.get(path.suffix.lower())
    try:
        return recognise is not None and recognise(path)
    except Exception:  # each library has its own errors for a file that it cannot read
        return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PEEK)


def _is_our_netcdf(path: Path) -> bool:
    """Recognise our attributes, in a file that the user has not saved again or extended.

    xarray keeps the attributes when it saves a dataset again, but gives coordinates a fill value.
    """
    import netCDF4

    with netCDF4.Dataset(path) as file:
        variables = file.variables
        labels = (getattr(each, "coordinates", "").split() for each in (file, *variables.values()))
        coordinates = {*file.dimensions}.union(*labels) & variables.keys()
        saved_again = any("_FillValue" in variables[name].ncattrs() for name in coordinates)
        data = (variables[name] for name in variables.keys() - coordinates)
        extended = file.groups or any("long_name" not in each.ncattrs() for each in data)
        return {"sweep", "semdyn_version"} <= {*file.ncattrs()} and not (saved_again or extended)


def _is_our_parquet(path: Path) -> bool:
    import pyarrow.parquet

    return b"semdyn" in (pyarrow.parquet.read_schema(path).metadata or {})


def _has_export_columns(names: Collection[str]) -> bool:
    return {"seed", "status"} <= {*names} or {"runs_done", "runs_diverged"} <= {*names}


def _is_our_csv(path: Path) -> bool:
    """Recognise a CSV file by its columns and quoting, since it cannot hold a signature."""
    lines = _head(path).decode(errors="replace").splitlines()
    rows = csv.reader(lines)
    names = next(rows)
    if re.search(r",mean,low,high,count(,partial)?$", lines[0]):  # of `plot --data`
        return True
    all_quoted = lines[0] == ",".join('"' + name.replace('"', '""') + '"' for name in names)
    status = dict(zip(names, next(rows), strict=True)).get("status", "0")
    return all_quoted and all(names) and _has_export_columns(names) and status.isdigit()


def _is_our_workbook(path: Path) -> bool:
    """Recognise an exported workbook that no spreadsheet program has saved again.

    Such a program notes who saved it, or states the sheet's size. Our files do neither.
    """
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if b"lastModifiedBy" in archive.read("docProps/core.xml"):
            return False
    with path.open("rb") as file:
        book = load_workbook(file, read_only=True)
        if book.worksheets[0].max_row is not None:
            return False
        header = next(book.worksheets[0].iter_rows(values_only=True))
        return book.sheetnames == ["results"] and _has_export_columns(list(map(str, header)))


def _is_our_png(path: Path) -> bool:
    return b"Software\0semdyn figure" in _head(path)


def _is_our_pdf(path: Path) -> bool:
    """Recognise a Matplotlib PDF with a title and no date. By default it is the reverse."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8 * _PEEK, 0))
        tail = file.read()
    return b"/Creator (Matplotlib" in tail and b"/Title" in tail and b"/CreationDate" not in tail


def _is_our_svg(path: Path) -> bool:
    about = _head(path).partition(b"</metadata>")[0]
    edited = b"inkscape" in about
    return b"Matplotlib" in about and b"<title>" in about and not (b"<dc:date>" in about or edited)


def _is_our_page(path: Path) -> bool:
    return bool(_PAGE.search(_head(path)) or _EXPLORER in _head(path))


def _is_our_json(path: Path) -> bool:
    content = json.loads(path.read_bytes())
    keys = (content[0] if isinstance(content, list) else content).keys()
    return any(own <= keys for own in _JSON_KEYS)


_RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    ".nc": _is_our_netcdf,
    ".nc4": _is_our_netcdf,
    ".parquet": _is_our_parquet,
    ".csv": _is_our_csv,
    ".xlsx": _is_our_workbook,
    ".png": _is_our_png,
    ".pdf": _is_our_pdf,
    ".svg": _is_our_svg,
    ".html": _is_our_page,
    ".htm": _is_our_page,
    ".json": _is_our_json,
}


def check_output(path: Path, *, sources: Iterable[Store] = (), owner: Store | None = None) -> None:
    """Refuse a file unless it is new, empty, or earlier output of semdyn.

    Args:
        path: The file to write.
        sources: The sweeps that it is made from. Their inputs are refused, whoever wrote them.
        owner: The sweep whose own figure or report it is. Others may not write to those.
    """
    _check_place(path, owner)
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder, a device or a broken link. {_OTHER_NAME}.")
    for store in sources:
        if any(path.samefile(file) for file in _inputs(store)):
            raise InputError(f"{path} is an input of the sweep {store.root}. {_OTHER_NAME}.")
    if owner and owner.holds_sweep and (path == owner.report or path in _published(owner)):
        return  # even if it is damaged
    if path.stat().st_size and not written_by_semdyn(path):
        raise InputError(
            f"{path} exists, and is not semdyn's own output. {_OTHER_NAME}, or move that file away."
        )


@contextmanager
def output(path: Path, *, owner: Store | None = None) -> Iterator[Path]:
    """Yield a temporary path that then replaces `path`, if `check_output` allows it."""
    check_output(path, owner=owner)
    with replacing(path) as temporary:
        yield temporary


def check_folder(store: Store) -> None:
    """Refuse a folder for a sweep, unless it is a sweep's already or holds nothing."""
    root = store.root
    _check_place(root)
    if os.path.lexists(root) and not root.is_dir():
        kind = "a file" if root.exists() else "a broken link"
        raise InputError(f"{root} is {kind}. Give the sweep another name or --results.")
    if not root.exists() or store.holds_sweep:
        return
    others = [path.name for path in sorted(root.iterdir()) if not _harmless(store, path)]
    if others:
        raise InputError(
            f"{root} is not a sweep's folder, and holds {names_text(others, 4)}. Give the sweep "
            "another name or --results, or move that folder away."
        )


def _harmless(store: Store, path: Path) -> bool:
    """Whether a path is a hidden file, an empty folder, or the lease of a killed start."""
    if not path.is_dir():
        return path.name.startswith(".")
    if path == store.leases:
        return all(
            is_temporary(file) or file == store.interpreter or file.stem.isdigit()
            for file in path.iterdir()
        )
    return not any(path.iterdir())


def _check_place(path: Path, owner: Store | None = None) -> None:
    """Refuse a path below a file, or among a sweep's own files, also by way of links."""
    for folder in path.parents:
        if folder.is_file():
            raise InputError(f"{path}: {folder} is a file. Give a folder.")
    as_given = os.path.normpath(path.absolute())
    by_its_folder = os.path.realpath(path.parent) + os.sep + path.name
    for spelling in map(Path, (as_given, by_its_folder, os.path.realpath(path))):
        for entry in (spelling, *spelling.parents):
            store = Store(entry.parent)
            if entry.name.lower() not in Store.entries() or not store.holds_sweep:
                continue
            if owner and owner.root.exists() and store.root.samefile(owner.root):
                continue
            if entry == store.figures and spelling != entry and spelling not in _published(store):
                continue  # users may keep further figures there
            raise InputError(
                f"{path} belongs to the sweep in {store.root}. Give a name outside that folder."
            )


def _published(store: Store) -> list[Path]:
    record = read_if_sound(store.published) or {"files": ()}
    return [store.root / name for name in record["files"]]


def _inputs(store: Store) -> Iterator[Path]:
    """Yield the sweep file and the files that it names.

    If the sweep file has moved, the names are looked up in the working directory.
    """
    with suppress(InputError):
        sweep = store.sweep()
        source = Path(sweep.source or "")
        folder = source.parent if os.path.isfile(source) else Path()  # noqa: PTH113
        for name in (str(source), *_strings(sweep.document)):
            path = folder / os.path.expanduser(name)  # noqa: PTH111
            if os.path.isfile(path):  # noqa: PTH113
                yield path


def _strings(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, Mapping | list):
        for entry in content.values() if isinstance(content, Mapping) else content:
            yield from _strings(entry)


def check_owner(store: Store, sweep: Sweep) -> None:
    """Refuse a folder that is not semdyn's, or that belongs to another sweep file.

    A sweep file may continue a folder in three cases:

    - It is the same file as before, however it was edited.
    - The earlier file is gone, so that this may be the same one in a new place.
    - It asks for all the runs and figures that the earlier file did.
    """
    check_folder(store)
    if sweep.source is None or not store.sweep_file.exists():
        return
    new, relative = Path(sweep.source), read_if_sound(store.source_file)
    root = store.root.resolve()
    beside = Path(os.path.normpath(root / relative)) if relative else None
    if beside == new:  # also where the whole project was moved or copied
        return
    try:
        old = store.sweep()
    except InputError:  # it is damaged, and only a sweep file can fix that
        return
    places = [Path(place) for place in (beside, old.source) if place]
    earlier = [place for place in places if place.is_absolute() and _may_exist(place)]
    if not earlier or any(_same_file(place, new) for place in earlier) or _covers(sweep, old):
        return
    if not relative and _shared_depth(root, new) > _shared_depth(root, earlier[0]):
        return  # a project of format 3 or before, which was copied with its results
    raise InputError(
        f"{store.root} holds the sweep of {earlier[0]}, and {new} is another file of that name. "
        "Give it another `name:`, or other --results. If it is meant to replace the first file, "
        "move that one away."
    )


def claim(store: Store, sweep: Sweep) -> None:
    """Record that a folder belongs to a sweep's file. The caller holds the lease."""
    check_owner(store, sweep)  # another file may have come first since the start was checked
    if sweep.source:
        store.shards.mkdir(exist_ok=True)  # so that a copy without it can be detected
        write_record(store.source_file, os.path.relpath(sweep.source, store.root.resolve()))


def _may_exist(path: Path) -> bool:
    try:
        return path.is_file()
    except PermissionError:  # it is a colleague's
        return True


def _same_file(earlier: Path, new: Path) -> bool:
    """Whether two paths are one file. A bundled sweep is the same in every installation."""
    shipped = ROOT.resolve() / "config"
    if new.is_relative_to(shipped):
        own = new.relative_to(shipped.parent).parts
        if earlier.parts[-len(own) :] == own:
            return True
    return os.access(earlier, os.F_OK) and earlier.samefile(new)


def _covers(new: Sweep, old: Sweep) -> bool:
    """Whether a sweep has all the runs and figures of another."""
    figures = new.document.get("figures", [])
    return (
        {point.id for point in old.points} <= {point.id for point in new.points}
        and {*old.seeds} <= {*new.seeds}
        and all(figure in figures for figure in old.document.get("figures", []))
    )


def _shared_depth(one: Path, other: Path) -> int:
    return len(Path(os.path.commonpath([one, other])).parts)


def plain(value: Any) -> Any:
    """Convert a value to dicts, lists and scalars. A dataclass keeps the fields in its repr."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Any, **options: Any) -> Path:
    """Replace a file by `content`, and return its path. `options` are those of `json.dumps`."""
    with output(path) as temporary:
        temporary.write_text(json.dumps(plain(content), **options) + "\n", encoding="utf-8")
    return path
