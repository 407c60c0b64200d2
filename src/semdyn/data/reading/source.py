"""From a path to a named grid of items × features, whatever the format and the layout."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.formats import MATRICES, read_cells
from semdyn.data.reading.frame import find_frame
from semdyn.data.reading.grid import Axis, Grid
from semdyn.data.reading.long import long_grid
from semdyn.data.reading.matrices import Variable, list_variables, matrix_grid, variable_names
from semdyn.data.reading.names import locate_all
from semdyn.data.reading.options import Options, check_options
from semdyn.data.reading.sidefile import read_names
from semdyn.data.reading.wide import wide_grid
from semdyn.errors import InputError, suggest


def open_grid(path: Path | str, options: Options, folder: Path) -> Grid:
    """Locate the table, with items as rows. Relative paths start at `folder`."""
    check_options(options)
    path = _resolve(path, folder)
    variables: dict[str, Variable] = {}
    if path.suffix.lower() in MATRICES:
        variables = list_variables(path)
        grid = matrix_grid(path, variables, options)
    else:
        frame = find_frame(read_cells(path, options), options)
        grid = (long_grid if options.layout == "long" else wide_grid)(frame, options)
    if options.layout == "transposed":
        grid = grid.transposed()

    def names_in(word: str, key: str) -> list[str]:
        if word in variables:
            if (names := variable_names(path, variables[word])) is None:
                raise InputError(
                    f"{word} in {path.name} is not a list of names, or is pickled. In NumPy, save "
                    "names as np.array(names, dtype=str).",
                    key=key,
                )
            return names
        file = _resolve(word, folder)
        if variables and not file.exists():
            raise InputError(
                f"{word} is neither a file nor in {path.name}. {suggest(word, variables)}", key=key
            )
        return read_names(file, options.encoding, key=key)

    def renamed(axis: Axis, where: Array, words: tuple[str | None, ...], what: str) -> Axis:
        if not (sources := [word for word in words if word]):
            return axis
        key, origin = f"{what}_names_from", " and ".join(Path(word).name for word in sources)
        new = [name for word in sources for name in names_in(word, key)]
        if len(new) != len(where):
            raise InputError(
                f"there are {len(new)} names in {origin}, but {len(where)} {what}s in "
                f"{grid.source}. Give one name for each, with no heading; check header, layout "
                "and omit_columns.",
                key=key,
            )
        names = np.array(axis.names or [""] * axis.size, dtype=object)
        names[where] = new

        def place(at: int) -> str:
            own = at in where
            return f"name {np.searchsorted(where, at) + 1} of {origin}" if own else axis.place(at)

        return Axis(axis.size, names.tolist(), place)

    rows = renamed(grid.rows, np.arange(grid.rows.size), (options.item_names_from,), "item")
    columns = renamed(grid.columns, targets(grid), (options.feature_names_from,), "feature")
    columns = renamed(columns, np.array(grid.inputs), options.input_names_from, "input")
    return replace(grid, rows=rows, columns=columns)


def targets(grid: Grid) -> Array:
    """The columns that are features and not inputs."""
    return np.setdiff1d(np.arange(grid.columns.size), grid.inputs)


def select(axis: Axis, among: Array, what: str, source: str, options: Options) -> Array:
    """Those of `among` that `keep_items` and `omit_items`, or the keys for features, leave."""
    names = [axis.names[at] if axis.names else "" for at in among]
    keep, omit = f"keep_{what}s", f"omit_{what}s"
    kept, omitted = (
        locate_all(getattr(options, key), names, what, source, key=key) for key in (keep, omit)
    )
    chosen = np.setdiff1d(among[kept] if len(kept) else among, among[omitted])
    if not len(chosen):
        raise InputError(f"no {what}s of {source} are left.", key=omit if len(omitted) else "path")
    return chosen


def _resolve(path: Path | str, folder: Path) -> Path:
    try:
        return folder / Path(path).expanduser()
    except RuntimeError:  # no such user: a file's own name may start with a tilde
        return folder / path
