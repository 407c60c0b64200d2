"""Names of items, features and columns: tidying them, and finding those that the user means."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError, suggest

_INVISIBLE = dict.fromkeys([0, 0x200B, 0x2060, 0xFEFF])
# A name that a sweep file and a shell both take as it stands.
_PLAIN = re.compile(r"(?!(true|false|null|none)$)[^\W\d][\w ./-]*", re.IGNORECASE)
# What people type for "the same as above".
DITTO_MARKS = frozenset({'"', "''", "”", "„", "〃"})


def tidy(name: str) -> str:
    """Normalise a name: composed accents, single spaces and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def folded(name: str) -> str:
    """Return a name without its case, its characters' width and a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def is_plain(name: str) -> bool:
    """Return whether advice can give a name as a key's value without quoting it."""
    return len(name) <= 40 and bool(_PLAIN.fullmatch(name))


def word_for(at: int, names: Sequence[str]) -> str:
    """Return what a user should write to mean `names[at]`: that name, or else its position."""
    if is_plain(names[at]) and names.count(names[at]) == 1:
        return names[at]
    return f"{at + 1}-{at + 1}" if str(at + 1) in names else str(at + 1)


def quoted(text: str) -> str:
    """Quote a cell's text, shortened for a message."""
    return repr(text if len(text) <= 40 else f"{text[:39]}…")


def locate(word: str, names: Sequence[str], what: str, source: str, *, key: str) -> int:
    """Return the index of the one entry that `word` means, by name or by position from 1."""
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
    """Return the ascending indices of all that `words` mean: names, positions or ranges."""
    wanted, exact = set(map(tidy, words)) - {""}, set(names)
    found = {index for index, name in enumerate(names) if name in wanted}
    for word in words:
        if tidy(word) not in wanted or tidy(word) not in exact:
            found.update(_matches(word, names, what, source, key))
    return np.array(sorted(found), dtype=np.int64)


def _matches(word: str, names: Sequence[str], what: str, source: str, key: str) -> Sequence[int]:
    word = tidy(word)
    any_case = [index for index, name in enumerate(names) if name.casefold() == word.casefold()]
    exact = [index for index in any_case if names[index] == word]
    if word and any_case:
        return exact or any_case
    span = re.fullmatch(r"(\d{1,18})(?: ?[-–] ?(\d{1,18}))?", word)
    if span:
        first, last = int(span[1]), int(span[2] or span[1])
        if 1 <= first <= last <= len(names):
            return range(first - 1, last)
    known = [name for name in names if name]
    advice = suggest(word, known) if known and not span else f"They run from 1 to {len(names)}."
    raise InputError(f"{source} has no {what} {quoted(word)}. {advice}", key=key)
