"""Errors that mention sweep keys, put in the words of the command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from semdyn.cli.analyze_options import MATRIX_KEYS, option
from semdyn.errors import InputError, Mention
from semdyn.wording import printable


@contextmanager
def as_options(*, role: str = "") -> Iterator[None]:
    """Reword any `InputError` so that it names command-line options in place of sweep keys.

    `role` is set while a file other than the table is read. With `similarity`, for example, the key
    `sheet` becomes `--similarity-key sheet=…`.
    """

    def spell(mention: Mention) -> str:
        key = mention.key
        value = shlex.quote(mention.value) if mention.value else ""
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
