"""Names of items, features and columns: tidying them, and finding those that the user means."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError, suggest

_INVISIBLE = dict.fromkeys([0, 0x200B, 0x2060, 0xFEFF])


def tidy(name: str) -> str:
    """One spelling for names that look alike: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def quoted(text: str) -> str:
    """A cell's text, short enough for a message."""
    return repr(text if len(text) <= 40 else f"{text[:39]}…")


def locate(word: str, names: Sequence[str], what: str, source: str, *, key: str) -> int:
    """The index of the one thing that `word` names, or else numbers from 1."""
    found = _matches(word, names, what, source, key)
    if len(found) > 1:
        raise InputError(
            f"{quoted(word)} means {len(found)} {what}s of {source}. Give the position of one.",
            key=key,
        )
    return found[0]


def locate_all(
    words: Sequence[str], names: Sequence[str], what: str, source: str, *, key: str
) -> Array:
    """The ascending indices of all that `words` mean. Unnamed things have blank `names`."""
    found = {index for word in words for index in _matches(word, names, what, source, key)}
    return np.array(sorted(found), dtype=np.int64)


def _matches(word: str, names: Sequence[str], what: str, source: str, key: str) -> Sequence[int]:
    if word := tidy(word):
        if exact := [index for index, name in enumerate(names) if name == word]:
            return exact
        if near := [i for i, name in enumerate(names) if name.casefold() == word.casefold()]:
            return near
    if span := re.fullmatch(r"(\d{1,18})(?: ?[-–] ?(\d{1,18}))?", word):
        first, last = int(span[1]), int(span[2] or span[1])
        if 1 <= first <= last <= len(names):
            return range(first - 1, last)
    known = [name for name in names if name]
    advice = suggest(word, known) if known and not span else f"They run from 1 to {len(names)}."
    raise InputError(f"{source} has no {what} {quoted(word)}. {advice}", key=key)
