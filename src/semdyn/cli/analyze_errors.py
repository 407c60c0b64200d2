"""Messages that speak of sweep keys, put in the words of the command line."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semdyn.analysis.settings import Settings
from semdyn.analysis.wording import printable
from semdyn.cli.analyze_options import MATRIX_KEYS, TABLE_KEYS, option
from semdyn.errors import InputError
from semdyn.keys import declared

_KEYS = [*TABLE_KEYS, *declared(Settings)]
_ANY, _COMPOUND = "|".join(_KEYS), "|".join(key for key in _KEYS if "_" in key)
# A one-word key, such as `header`, is also a word of the prose. It counts before a value, or
# where the message asks for it.
_MENTION = (
    r"""(?<!\w)'(?:[^'\\]|\\.)*'|"[^"]*"|Did you mean .*\?|Choose from .*"""  # the user's names
    rf"|(?<![\w.-])(?P<set>{_ANY}): (?P<value>\[[^\]]*\]|\w+)"
    rf"|(?<![\w.-])(?P<named>{_COMPOUND})(?!\w|\.\w)"
    rf"|(?:(?<=set )|(?<=with )|(?<=, or )|(?<=check )|(?<=header, ))(?P<asked>{_ANY})\b"
    r"|\[(?P<code>\w+=\w+)\]"
)


def respelled(error: InputError, *files: Path, role: str = "") -> str:
    """The message with options in place of keys. `role` names a second file, as `similarity`."""

    def spelled(key: str, value: str = "") -> str:
        value = shlex.quote(value[1:-1]) if value.startswith("[") else value
        if role:
            return f"--{role}-key {key}={value or '…'}"
        if key == "header" and value:
            return "--no-header" if value == "false" else "--header"
        return f"{option(key)} {value}".rstrip()

    def replaced(found: re.Match[str]) -> str:
        key = found["set"] or found["named"] or found["asked"]
        return spelled(key, found["value"] or "") if key else found["code"] or found[0]

    names = [rf"(?<!\w){re.escape(file.name)}(?!\w)" for file in files if file.name]
    message = re.sub("|".join([*names, _MENTION]), replaced, error.message)
    if not role:
        prefix = option(error.key) if error.key and error.key != "path" else ""
    elif error.key in MATRIX_KEYS:
        prefix = f"--{role}-key {error.key}"
    else:
        prefix = f"--{role}-column" if error.key == "column" else ""
    return "\n".join(map(printable, f"{prefix}: {message}".removeprefix(": ").split("\n")))


@contextmanager
def as_options(*files: Path, role: str = "") -> Iterator[None]:
    """Respell any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(respelled(error, *files, role=role)) from None
