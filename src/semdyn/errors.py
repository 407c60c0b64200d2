"""Errors that are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the mend, and is shown without a traceback.

    `key` is the sweep key at fault, without its section. Whoever knows the file and the section
    puts them in front.
    """

    def __init__(self, message: str, *, key: str | None = None) -> None:
        super().__init__(f"{key}: {message}" if key else message)
        self.message = message
        self.key = key


class SetbackError(RuntimeError):
    """Something outside the input went wrong, and the same command may work later."""


def last_line(error: BaseException) -> str:
    """An exception in one line, as a traceback would end."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(message.split())}".removesuffix(": ")[:500]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices` to a misspelt word, or else lists them."""
    choices = list(choices)
    if close := get_close_matches(word, choices, n=1) or get_close_matches(word.lower(), choices):
        return f"Did you mean {close[0]}?"
    more = ", …" if len(choices) > 30 else "."
    return f"Choose from {', '.join(choices[:30])}{more}"
