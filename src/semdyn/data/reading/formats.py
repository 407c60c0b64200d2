"""File formats, told apart by their suffix, and the errors of files that cannot be opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semdyn.data.reading.cells import Cells
from semdyn.data.reading.options import Options
from semdyn.data.reading.text import read_text
from semdyn.errors import InputError

WORKBOOKS = {".xlsx", ".xlsm"}
MATRICES = {".mat", ".npy", ".npz", ".nc", ".nc4", ".cdf"}
_UNREAD = {
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".parquet", ".feather", ".h5", ".hdf5"),
    *(".pkl", ".pickle", ".pt", ".rds", ".rda", ".rdata", ".sav", ".gz", ".bz2", ".xz", ".zip"),
}


def read_cells(path: Path | str, options: Options | None = None) -> Cells:
    """Read the cells of a text file or of a workbook's sheet, as text.

    Args:
        path: A delimited or space-separated text file, or an .xlsx or .xlsm workbook.
        options: Only `sheet`, `separator`, `encoding` and `skip_rows` apply.

    Returns:
        The cells. Iterating over them gives each row as a list.

    Example:
        >>> read_cells("config/sweeps/living_things.csv").row(1)[0]
        'robin'
    """
    path, options = Path(path).expanduser(), options or Options()
    if path.suffix.lower() in _UNREAD | MATRICES:
        raise InputError(
            f"{path.name}: {path.suffix} files are not read here. Save the table as CSV or .xlsx.",
            key="path",
        )
    check_file(path)
    if path.suffix.lower() not in WORKBOOKS:
        return read_text(path, options)
    from semdyn.data.reading.workbook import read_workbook

    with decoding(path):
        return read_workbook(path, options)


def check_file(path: Path, key: str = "path") -> None:
    """Refuse a path that is not a file that can be read."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.", key=key)
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", key=key) from None


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Report a damaged binary file. The libraries raise errors of every kind for one."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(
            f"{path.name} is damaged, or is not a {path.suffix} file. Save it again.", key="path"
        ) from error
