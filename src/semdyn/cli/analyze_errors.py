"""Errors that mention sweep keys, put in the words of the command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from semdyn.cli.analyze_options import MATRIX_KEYS, option
from semdyn.errors import InputError, Mention
from semdyn.wording import printable


@contextmanager
def as_options(*, role: str = "") -> Iterator[None]:
    """Spell the keys of any `InputError` as options. `role` is a second file's, as `similarity`."""

    def spell(mention: Mention) -> str:
        key, value = mention.key, mention.value and shlex.quote(mention.value)
        if role:
            return f"--{role}-key {key}={value or '…'}"
        if key == "header" and value:
            return "--no-header" if value == "false" else "--header"
        return f"{option(key)} {value}".rstrip()

    try:
        yield
    except InputError as error:
        if not role:
            prefix = f"{option(error.key)}: " if error.key and error.key != "path" else ""
        elif error.key in MATRIX_KEYS:
            prefix = f"--{role}-key {error.key}: "
        else:
            prefix = f"--{role}-column: " if error.key == "column" else ""
        lines = (prefix + error.message.spelled(spell)).split("\n")
        raise InputError("\n".join(map(printable, lines))) from None
