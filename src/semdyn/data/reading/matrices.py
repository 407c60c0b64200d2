"""Matrices, and the names beside them, in MATLAB, NumPy, SciPy, MatrixMarket and netCDF files.

Nothing is unpickled.
"""

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_cells, check_memory, check_table
from semdyn.data.reading.cells import recode_numbers
from semdyn.data.reading.formats import MATRIX_MARKET, reporting_damage
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.names import locate, locate_all, quoted, tidy
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_UNNAMED = "an array"  # of a file that holds only one
_SPARSE_PARTS = {"format", "shape", "data"}  # what `scipy.sparse.save_npz` always writes
_INTEGER = r"[+-]?\d+(\.0*)?"
_REAL = r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)"
_LABEL_BYTES = 100  # for the name and the indices of a row or a column


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, known by its header until it is loaded."""

    shape: tuple[int, ...]
    numeric: bool
    read: Callable[[], Any]
    source: str = ""
    size: float = 0  # in bytes, once loaded; a small file can unpack to any size
    dimensions: tuple[str, ...] = ()

    def load(self) -> Any:
        check_memory(self.size, f"{self.source} is too large to load", USE_LESS_DATA)
        return self.read()


Variables = dict[str, StoredArray]


def list_variables(path: Path, options: Options) -> Variables:
    with reporting_damage(path):
        suffix = path.suffix.lower()
        if suffix == ".npz":
            return _npz(path)
        if suffix == ".npy":
            return {_UNNAMED: _numpy(path)}
        if suffix in MATRIX_MARKET:
            return {_UNNAMED: _matrix_market(path)}
        return _matlab(path, options) if suffix == ".mat" else _netcdf(path)


def open_matrix(path: Path, variables: Variables, options: Options) -> LazyTable:
    """Locate the table in an array file, with the matrix's rows as its rows."""
    if options.layout not in ("wide", "transposed"):
        fix = keyed("Set `layout: wide` if its rows are items, or else `layout: transposed`.")
        raise InputError(f"{path.name} holds a matrix. " + fix, key="layout")
    name = _choose(path, variables, options)
    matrix = variables[name]
    if _is_condensed(matrix, options):
        matrix = _squareform(matrix)
    if path.suffix.lower() == ".mat":  # names come from the matrix's own struct
        struct_name = name.rpartition(".")[0]
        siblings = [other for other in variables if other.rpartition(".")[0] == struct_name]
        variables = {other.rpartition(".")[2]: variables[other] for other in siblings}
    source = path.name if name == _UNNAMED else f"{path.name}, variable {name}"
    check_cells(source, *matrix.shape)
    what = f"{source} holds {matrix.shape[0]:,} × {matrix.shape[1]:,} cells"
    check_memory(_LABEL_BYTES * sum(matrix.shape), what, USE_LESS_DATA)
    if not (options.keep_items or options.keep_features or options.omit_columns):
        check_table(source, *matrix.shape)
    roles = ["item", "feature"] if options.layout == "wide" else ["feature", "item"]
    if [dimension.lower().removesuffix("s") for dimension in matrix.dimensions] == roles[::-1]:
        other = "transposed" if options.layout == "wide" else "wide"
        fix = keyed("Set `layout: {other}`.", other=other)
        raise InputError(f"{source} has {roles[1]}s as rows. " + fix, key="layout")
    with reporting_damage(path):
        values = matrix.load()
    if np.iscomplexobj(values):
        raise InputError(f"{source} holds complex numbers. Save real ones.", key="variable")

    evident = partial(_evident_names, path, variables, matrix, options)
    row_names, column_names = evident(0, roles[0]), evident(1, roles[1])
    headings = column_names or [""] * matrix.shape[1]
    omitted = locate_all(options.omit_columns, headings, "column", source, key="omit_columns")
    inputs = locate_all(options.input_columns, headings, "column", source, key="input_columns")
    columns = np.setdiff1d(np.arange(matrix.shape[1]), omitted)

    def read(some_rows: Array, some_columns: Array) -> Array:
        wanted = columns[some_columns]
        if isinstance(values, np.ndarray):
            part = values[np.ix_(some_rows, wanted)]
        else:
            part = values.tocsr()[some_rows][:, wanted].toarray()
        return recode_numbers(np.ascontiguousarray(part, dtype=np.float64), options)

    if column_names:
        column_names = [column_names[j] for j in columns]
    return LazyTable(
        Labels(source, matrix.shape[0], row_names, lambda i: f"row {i + 1}"),
        Labels(
            source,
            len(columns),
            column_names,
            lambda j: f"column {columns[j] + 1}",
            inputs=tuple(np.flatnonzero(np.isin(columns, inputs)).tolist()),
        ),
        read,
        lambda i, j: f"row {i + 1}, column {columns[j] + 1}",
        tuple(columns.tolist()),
    )


def variable_names(path: Path, variable: StoredArray) -> list[str] | None:
    """Load a variable as a list of names. Return None if it is no such list."""
    with reporting_damage(path):
        loaded = variable.load()
        if loaded is None or loaded.dtype.names or sum(size > 1 for size in np.shape(loaded)) > 1:
            return None
        # Each entry of a MATLAB cell array is an array again.
        entries = [np.ravel(entry).tolist() for entry in np.ravel(_dense(loaded))]
        if any(len(entry) > 1 for entry in entries):
            return None
        return [_spell(entry[0]) if entry else "" for entry in entries]


def _dense(array: Any) -> Any:
    return array.toarray() if hasattr(array, "toarray") else array


def _spell(entry: Any) -> str:
    if isinstance(entry, float):
        return repr(entry).removesuffix(".0")
    return tidy(entry.decode() if isinstance(entry, bytes) else str(entry))


def _is_condensed(variable: StoredArray, options: Options) -> bool:
    """Return whether a variable could be a vector of similarities, one for each pair of items."""
    pairs = math.prod(variable.shape)
    fits = pairs in variable.shape and pairs == math.comb(_n_items(pairs), 2) >= 3
    return options.content == "similarity" and variable.numeric and fits


def _n_items(pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def _squareform(variable: StoredArray) -> StoredArray:
    """Return a vector of pairs, in the order of `pdist`, as the upper triangle of a matrix."""
    size = _n_items(math.prod(variable.shape))

    def load() -> Array:
        vector = np.ravel(_dense(variable.load()))
        matrix = np.full((size, size), np.nan, dtype=np.result_type(vector, float))
        matrix[np.triu_indices(size, 1)] = vector
        return matrix

    return StoredArray((size, size), True, load)


def _is_table(variable: StoredArray, least: int = 2) -> bool:
    return variable.numeric and len(variable.shape) == 2 and min(variable.shape) >= least


def _choose(path: Path, variables: Variables, options: Options) -> str:
    """Return the matrix named, or else the only one. Vectors count only if there is no matrix."""
    names = list(variables)
    chosen = options.variable
    if chosen is not None:
        within = [name for name in names if re.match(rf"{re.escape(chosen)}[.({{]", name)]
        if not within or (chosen in names and variables[chosen].numeric):
            within = [names[locate(chosen, names, "variable", path.name, key="variable")]]
        names = within
    found = [name for name in names if _is_table(variables[name])]
    if not found:
        found = [name for name in names if _is_condensed(variables[name], options)]
    if not found:
        found = [name for name in names if _is_table(variables[name], least=1)]
    if len(found) == 1:
        return found[0]
    ordered = sorted(variables.items(), key=lambda pair: pair[0] not in found)
    listed = ", ".join(
        f"{name} ({' × '.join(map(str, variable.shape)) if variable.numeric else 'not numbers'})"
        for name, variable in ordered[:12]
    )
    need = keyed("Name one with `variable`.") if found else "The table must be a matrix of numbers."
    if not found and path.suffix.lower() == ".npz":
        need += " Save a sparse one with scipy.sparse.save_npz."
    raise InputError(f"{path.name} holds {listed or 'nothing'}. " + need, key="variable")


def _evident_names(
    path: Path, variables: Variables, matrix: StoredArray, options: Options, axis: int, role: str
) -> list[str] | None:
    """Return an axis's names: `item_names` or the like, a coordinate, or the only list to fit."""
    if getattr(options, f"{role}_names_from"):
        return None
    size = matrix.shape[axis]

    def fitting(candidates: list[str]) -> list[list[str]]:
        lists = (variable_names(path, variables[name]) for name in candidates)
        return [names for names in lists if names and len(names) == size]

    sized = [name for name, variable in variables.items() if size in variable.shape]
    titles = [f"{role}_names", f"{role}_name", f"{role}s", *matrix.dimensions[axis : axis + 1]]
    titled = fitting([name for name in titles if name in sized])
    if titled:
        return titled[0]
    if matrix.shape[0] == matrix.shape[1] and options.content == "features":
        return None
    texts = fitting([name for name in sized if not variables[name].numeric])
    texts = [names for names in texts if len(set(names)) == size]
    return texts[0] if len(texts) == 1 else None


def _matlab(path: Path, options: Options) -> Variables:
    from scipy import io

    def load(name: str) -> Any:
        return io.loadmat(path, variable_names=[name])[name]

    if io.matlab.matfile_version(path)[0] == 2:
        raise InputError(
            f"{path.name} is in MATLAB's 7.3 format. Save it with save(..., '-v7').", key="path"
        )
    non_numeric = "char", "cell", "struct", "object", "function", "opaque", "unknown"
    stored = io.whosmat(path)
    sizes = dict.fromkeys((name for name, _, _ in stored), path.stat().st_size)
    if io.matlab.matfile_version(path)[0] == 1:  # version 4 has no compression
        sizes |= zip((name for name, _, _ in stored), _unpacked_sizes(path), strict=False)
    variables = {
        name: StoredArray(
            shape,
            kind not in non_numeric,
            partial(load, name),
            f"{path.name}, variable {name}",
            2 * sizes[name],
        )
        for name, shape, kind in stored
    }
    # A struct must be loaded to be listed, so it is opened only if it may be needed.
    words = (options.variable, options.item_names_from, options.feature_names_from)
    named = {re.split(r"[.({]", word)[0] for word in (*words, *options.input_names_from) if word}
    search = options.variable is None and not any(map(_is_table, variables.values()))
    for name, _, kind in stored:
        if kind in ("struct", "cell") and (search or name in named):
            variables |= _members(name, variables[name].load())
    return variables


def _unpacked_sizes(path: Path) -> Iterator[int]:
    """Yield the bytes of each variable of a MAT file, from its tag. Type 15 is compressed."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(128)[126:] == b"IM" else ">II")
        head = file.read(tag.size)
        while len(head) == tag.size:
            kind, size = tag.unpack(head)
            end = file.tell() + size
            if kind == 15:
                _, size = tag.unpack(zlib.decompressobj().decompress(file.read(4096), tag.size))
            yield size
            file.seek(end)
            head = file.read(tag.size)


def _members(name: str, array: Any) -> Iterator[tuple[str, StoredArray]]:
    """Yield a loaded MATLAB array and all within it, under the names that MATLAB uses."""
    numeric = array.dtype.kind in "biufc"
    yield name, StoredArray(array.shape, numeric, lambda: array)
    if type(array) is not np.ndarray or not array.dtype.hasobject:  # subclasses hold objects
        return
    for at, entry in enumerate(array.ravel("F"), 1):
        if array.dtype.names:  # a struct, and else a cell array
            own = name if array.size == 1 else f"{name}({at})"
            for field in array.dtype.names:
                yield from _members(f"{own}.{field}", entry[field])
        elif entry is not None and entry.dtype.kind != "U":
            yield from _members(f"{name}{{{at}}}", entry)


def _npz(path: Path) -> Variables:
    archive = zipfile.ZipFile(path)
    arrays = {n.removesuffix(".npy"): _numpy(zipfile.Path(archive, n)) for n in archive.namelist()}
    if not arrays.keys() >= _SPARSE_PARTS or arrays["format"].shape:
        return arrays
    from scipy.sparse import load_npz

    def load() -> Any:
        matrix: Any = load_npz(path)
        # Repeated entries are summed, which overflows a small type. The matrix's astype sums first.
        if matrix.dtype.kind in "iuf":
            matrix.data = matrix.data.astype(np.float64, copy=False)
        return matrix

    shape = tuple(arrays["shape"].load().tolist())
    size = sum(part.file_size for part in archive.infolist()) + 8 * math.prod(arrays["data"].shape)
    return {_UNNAMED: StoredArray(shape, True, load, path.name, 2 * size)}  # with a copy by rows


def _matrix_market(path: Path) -> StoredArray:
    from scipy.io import mminfo, mmread

    def load() -> Any:
        matrix: Any = mmread(path)
        _check_entries(path, form, field)
        if form == "coordinate" and symmetry != "general" and matrix.tocsr().nnz < matrix.nnz:
            fault = f"{path.name} is {symmetry}, but lists an entry twice or in both triangles. "
            raise InputError(fault + "List it once, or put general in the first line.", key="path")
        return matrix

    rows, columns, entries, form, field, symmetry = mminfo(path)
    size = entries * (8 if form == "array" else 32 if symmetry == "general" else 64)
    return StoredArray((rows, columns), True, load, path.name, size)


def _check_entries(path: Path, form: str, field: str) -> None:
    """Refuse a MatrixMarket entry of which SciPy reads only the start, as it does of `1,5`."""
    if field == "complex":  # refused in any format
        return
    indices = r"\d+\s+\d+\s*" if form == "coordinate" else ""
    value = {"pattern": r"(1(\.0*)?)?", "real": _REAL, "double": _REAL}.get(field, _INTEGER)
    entry = re.compile(rf"\s*{indices}{value}\s*", re.IGNORECASE)
    with path.open(encoding="latin-1") as file:
        lines = (line for line in enumerate(file, 1) if line[1].lstrip()[:1] not in ("", "%"))
        next(lines)  # the shape
        for number, text in lines:
            if not entry.fullmatch(text):
                fault = f"{path.name}, line {number}: {quoted(text.strip())} is no {field} entry. "
                fix = "Write values as 1.5 or 1e3, with real in the first line."
                raise InputError(fault + fix, key="path")


def _numpy(file: Path | zipfile.Path) -> StoredArray:
    def load() -> Array | None:
        with file.open("rb") as stream:
            return None if dtype.hasobject else npy.read_array(stream)

    with file.open("rb") as stream:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    size = math.prod(shape) * dtype.itemsize
    return StoredArray(shape, dtype.kind in "biufc", load, file.name, size)


def _netcdf(path: Path) -> Variables:
    import netCDF4

    def variable(name: str, stored: Any) -> StoredArray:
        numeric = np.dtype(stored.dtype).kind in "biuf"

        def load() -> Any:
            with netCDF4.Dataset(path) as dataset:
                array = dataset[name][:]
            if numeric:
                return np.ma.filled(array.astype(np.float64), np.nan)
            return netCDF4.chartostring(array) if array.dtype == "S1" else array

        size = 18 * math.prod(stored.shape)  # as it is stored and in float64, each with its mask
        source = f"{path.name}, variable {name}"
        return StoredArray(stored.shape, numeric, load, source, size, stored.dimensions)

    with netCDF4.Dataset(path) as dataset:
        return {name: variable(name, stored) for name, stored in dataset.variables.items()}
