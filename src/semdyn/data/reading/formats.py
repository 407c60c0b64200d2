"""The formats that are read, by suffix, and the cells of a file in any format that has cells."""

import os
from collections.abc import Collection
from pathlib import Path

from semdyn.data.reading.cells import Cells
from semdyn.data.reading.matrices import MATRIX_MARKET, decoding
from semdyn.data.reading.options import Options
from semdyn.data.reading.text import read_text
from semdyn.errors import InputError

WORKBOOKS = {".xlsx", ".xlsm"}
MATRICES = {".mat", ".npy", ".npz", ".nc", ".nc4", ".cdf", *MATRIX_MARKET}
PARQUET = {".parquet", ".pq"}
PACKED = {".gz", ".bz2", ".xz", ".zip"}
UNREAD = {
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".feather", ".h5", ".hdf5"),
    *(".pkl", ".pickle", ".pt", ".rds", ".rda", ".rdata", ".sav"),
}


def read_cells(
    path: Path | str, options: Options | None = None, *, naming: Collection[str] = ()
) -> Cells:
    """Read the cells of a text file or of a workbook's sheet, as text.

    Args:
        path: A delimited or space-separated text file, an .xlsx or .xlsm workbook, or Parquet.
        options: Only `sheet`, `separator`, `quotes`, `encoding` and `skip_rows` apply.
        naming: Without `sheet`, a workbook's sheet is chosen by holding one of these names.

    Returns:
        The cells. Iterating over them gives each row as a list.

    Example:
        >>> read_cells("config/sweeps/living_things.csv").row(1)[0]
        'robin'
    """
    path, options = resolve(path, Path()), options or Options()
    if (suffix := path.suffix.lower()) in UNREAD | MATRICES | PACKED:
        mend = "Unpack it first." if suffix in PACKED else "Save the table as CSV or .xlsx."
        raise InputError(f"{path.name}: {path.suffix} files are not read here. {mend}", key="path")
    check_file(path)
    if suffix in WORKBOOKS:
        from semdyn.data.reading.workbook import read_workbook

        with decoding(path):
            return read_workbook(path, options, naming)
    if suffix in PARQUET:
        from semdyn.data.reading.parquet import read_parquet

        with decoding(path):
            return read_parquet(path, options)
    return read_text(path, options)


def check_file(path: Path, key: str = "path") -> None:
    """Refuse a path that is not a file that can be read."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.", key=key)
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", key=key) from None


def resolve(path: Path | str, folder: Path) -> Path:
    """A user's path, from `folder` or from a home. A file's own name may start with a tilde."""
    return folder / os.path.expanduser(path)  # noqa: PTH111
