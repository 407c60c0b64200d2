"""Errors that are shown without a traceback, and helpers for their messages."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import LiteralString, NamedTuple, Self


class Mention(NamedTuple):
    """A sweep key that is named in a message, optionally with a suggested value."""

    key: str
    value: str = ""
    listed: bool = False  # whether the value is written as a list, `[value]`

    def __str__(self) -> str:
        value = f"[{self.value}]" if self.listed else self.value
        return f"{self.key}: {value}" if value else self.key


class Message(str):
    """A string that remembers which of its words are sweep keys. Build one with `keyed`.

    As a string it spells the keys as a sweep file does. The command line uses `spelled` to show
    them as options. Concatenation with `+` keeps the keys; an f-string or `join` loses them.
    """

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Self:
        self = super().__new__(cls, "".join(map(str, parts)))
        flattened: list[str | Mention] = []
        for part in parts:
            if isinstance(part, Message):
                flattened.extend(part.parts)
            else:
                flattened.append(part)
        self.parts = tuple(flattened)
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def spelled(self, spell: Callable[[Mention], str]) -> str:
        """Return the text with each key formatted by `spell`."""
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


def keyed(template: LiteralString, /, **fields: object) -> Message:
    """Build a message from a template that has each `key` or `key: value` in backticks.

    Never pass an f-string. Put users' text in `fields`, which fill the template's braces after
    the keys have been found, or add it with `+`. Either way it cannot be mistaken for a key.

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
    """Bad input. The message names the cause and the fix, and is shown without a traceback.

    Args:
        message: Plain text, or text from `keyed` if it mentions keys, so that the command line
            can spell them as options.
        key: The sweep key at fault, without its section. A caller that knows the file and the
            section adds them to the message.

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
    """A failure that is not the input's fault, so the same command may work later."""


def last_line(error: BaseException) -> str:
    """Format an exception in one line, like the last line of a traceback."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(message.split())}".removesuffix(": ")[:500]


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to a misspelt word, or lists them all."""
    choices = list(choices)
    for spelling in word, word.lower():
        close = get_close_matches(spelling, choices, n=1, cutoff=0.66)  # two letters in three
        if close:
            return f"Did you mean {close[0]}?"
    more = ", …" if len(choices) > 30 else "."
    return f"Choose from {', '.join(choices[:30])}{more}"
