"""Has own code announce the files that it hands to a library that bypasses Python's `open`."""

import ast
import os

# An audit event with the arguments of `open`.
EVENT = "semdyn.open"
_READERS = {
    *("read_parquet", "read_feather", "read_orc", "read_hdf", "read_table", "ParquetFile"),
    *("open_dataset", "load_dataset", "open_dataarray", "load_dataarray", "Dataset", "File"),
}
_WRITERS = {"to_parquet", "to_feather", "to_orc", "to_hdf", "to_netcdf", "write_table"}
_PATH_KEYWORDS = {"path", "path_or_buf", "source", "where", "filename", "filename_or_obj", "name"}
_ANNOUNCER = "lambda file: __import__('sys').audit({!r}, file, None, {}) or file"


def announcing(tree: ast.Module) -> ast.Module:
    """The tree, in which the path of such a call raises `EVENT` on its way in."""
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        if name not in _READERS | _WRITERS:
            continue
        flags = os.O_WRONLY if name in _WRITERS or _has_writing_mode(call) else os.O_RDONLY
        place = int(name == "write_table")  # whose first argument is the table
        if len(call.args) > place and not isinstance(call.args[place], ast.Starred):
            call.args[place] = _announced(call.args[place], flags)
        for keyword in call.keywords:
            if keyword.arg in _PATH_KEYWORDS:
                keyword.value = _announced(keyword.value, flags)
    return tree


def _has_writing_mode(call: ast.Call) -> bool:
    modes = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "mode")]
    return any(getattr(mode, "value", None) in ("w", "w-", "x", "a", "r+") for mode in modes)


def _announced(argument: ast.expr, flags: int) -> ast.expr:
    announcer = ast.parse(_ANNOUNCER.format(EVENT, flags), mode="eval").body
    for node in ast.walk(announcer):
        ast.copy_location(node, argument)
    return ast.copy_location(ast.Call(announcer, [argument], []), argument)
