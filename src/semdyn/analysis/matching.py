"""The pairing of two lists of items by name. Equal names match; other spellings are offered."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from semdyn.analysis.loading import check_distinct
from semdyn.arrays import Array
from semdyn.data.reading.names import quoted, tidy
from semdyn.errors import InputError

LEAST_ITEMS = 4
_MAX_SEARCHED = 1000  # names whose other spellings are tried
# In a shorter word, a slip of one letter too often makes another word: crow and crown.
_SLIPS = range(6, 41)
_ENDINGS = [("", "s"), ("y", "ies"), ("f", "ves"), ("fe", "ves")]
_ENDINGS += [(end, f"{end}es") for end in ("s", "x", "ch", "sh", "o")]


@dataclass(frozen=True, eq=False)
class Match:
    """The names on both lists. `unmatched` has each other rated name, with a near one or None."""

    names: tuple[str, ...]
    known: Array  # where the names are among the known items
    rated: Array  # and among the rated ones
    unmatched: dict[str, str | None]
    unrated: tuple[str, ...]


def match(known: Sequence[str], rated: Sequence[str], rename: Mapping[str, str] | None) -> Match:
    """Find the `rated` names, after renaming, among the `known`. The result has their order."""
    renamed = {tidy(old): tidy(new) for old, new in (rename or {}).items()}
    rated = tuple(renamed.get(name, name) for name in map(tidy, rated))
    check_distinct(rated)
    position = {name: at for at, name in enumerate(rated)}
    found = [at for at, name in enumerate(known) if name in position]
    names = tuple(known[at] for at in found)
    unrated = tuple(name for name in known if name not in position)
    shared = set(names)
    unmatched = _near([name for name in rated if name not in shared], unrated)
    if len(names) < LEAST_ITEMS:
        examples = ", ".join(
            quoted(name) + (f" (near {quoted(near)})" if near else "")
            for name, near in list(unmatched.items())[:5]
        )
        raise InputError(
            f"only {len(names)} of {len(rated)} names match, and a correlation needs "
            f"{LEAST_ITEMS}."
            + (f" Not found: {examples}. Mend or rename them." if examples else "")
        )
    rows = np.array([position[name] for name in names])
    return Match(names, np.array(found), rows, unmatched, unrated)


def _near(names: Sequence[str], free: Sequence[str]) -> dict[str, str | None]:
    """For each name, a free one that is the same word in another spelling, or None."""
    known = {_plain(re.sub(r"\(.*\)", "", name)): name for name in reversed(free)}  # bat (animal)
    known |= {_plain(name): name for name in reversed(free)}
    known.pop("", None)
    near = {}
    for at, name in enumerate(names):
        words = _spellings(name) if at < _MAX_SEARCHED else [_plain(name)]
        near[name] = next((known[word] for word in words if word in known), None)
    return near


def _plain(name: str) -> str:
    """A name without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


def _spellings(name: str) -> Iterator[str]:
    """A plain name, its plural or singular, then each with a letter dropped, added or swapped.

    The first two letters and the last must stay, and none is replaced: that gives other words,
    as from parrot to carrot or from pheasant to peasant.
    """
    yield (word := _plain(name))
    for one, other in (*_ENDINGS, *(pair[::-1] for pair in _ENDINGS)):
        if word.endswith(one) and len(word) > 2:
            yield word.removesuffix(one) + other
    for at in range(2, len(word)) if len(word) in _SLIPS else ():
        head, tail = word[:at], word[at:]
        yield from (head + letter + tail for letter in ascii_lowercase)
        if len(tail) > 1 and tail[0].isalpha() and len(word) - 1 in _SLIPS:
            yield head + tail[1:]
        if len(tail) > 2 and tail[:2].isalpha():
            yield head + tail[1] + tail[0] + tail[2:]
