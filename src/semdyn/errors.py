"""Errors that are shown without a traceback."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import LiteralString, NamedTuple, Self


class Mention(NamedTuple):
    """A sweep key that a message names, perhaps with the value to give it."""

    key: str
    value: str = ""
    listed: bool = False  # whether the value is the one entry of a list

    def __str__(self) -> str:
        value = f"[{self.value}]" if self.listed else self.value
        return f"{self.key}: {value}" if value else self.key


class Message(str):
    """Text that knows which of its words are keys. `keyed` makes one.

    It reads as a sweep file spells the keys. `+` keeps the mentions, with plain text on either
    side; an f-string or `join` gives plain text.
    """

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Self:
        self = super().__new__(cls, "".join(map(str, parts)))
        self.parts = tuple(p for part in parts for p in getattr(part, "parts", [part]))
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def spelled(self, spell: Callable[[Mention], str]) -> str:
        """The text, with each mention as `spell` writes it."""
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


def keyed(template: LiteralString, /, **fields: object) -> Message:
    """A message from a template that has each `key` or `key: value` in backticks.

    Never pass an f-string. Users' text goes in `fields`, which fill the template's braces once
    the keys are found, or is added with `+`. Either way it cannot be taken for a key.

    Example:
        >>> "pets.csv: " + keyed("set `layout: long`, or `omit_items: [{name}]`.", name="a cat")
        'pets.csv: set layout: long, or omit_items: [a cat].'

        The command line shows "pets.csv: set --layout long, or --omit-items 'a cat'."
    """

    def mention(text: str) -> Mention:
        key, _, value = text.partition(": ")
        return Mention(key.format(**fields), value.strip("[]").format(**fields), "[" in value)

    pieces = enumerate(template.split("`"))
    return Message(*(mention(text) if at % 2 else text.format(**fields) for at, text in pieces))


class InputError(ValueError):
    """Bad input. The message names the cause and the mend, and is shown without a traceback.

    Args:
        message: Plain text, or text from `keyed` if it mentions keys, so that the command line
            can spell them as options.
        key: The sweep key at fault, without its section. Whoever knows the file and the section
            puts them in front.

    Example:
        >>> error = InputError(keyed("needs `content: similarity`."), key="asymmetric")
        >>> str(InputError("pets.csv: " + error.message, key=error.key))  # + keeps the mentions
        'asymmetric: pets.csv: needs content: similarity.'
    """

    def __init__(self, message: str, *, key: str | None = None) -> None:
        super().__init__(f"{key}: {message}" if key else str(message))
        self.message = Message(message)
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
