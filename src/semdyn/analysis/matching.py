"""Pairs two lists of items by name. Only equal names match; other spellings are suggested."""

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
# The lengths of the words in which a typo is sought. In a shorter word, a change of one letter too
# often makes another word: crow and crown.
_TYPO_LENGTHS = range(6, 41)
_ENDINGS = [("", "s"), ("y", "ies"), ("f", "ves"), ("fe", "ves")]
_ENDINGS += [(end, f"{end}es") for end in ("s", "x", "ch", "sh", "o")]


@dataclass(frozen=True, eq=False)
class Match:
    """The items that are both in the table (known) and in a file of judgements (rated).

    `unmatched` maps each other rated name to a known name that it may mean, or to None. `unrated`
    has the other known names.
    """

    names: tuple[str, ...]
    known: Array  # where the names are among the known items
    rated: Array  # and among the rated ones
    unmatched: dict[str, str | None]
    unrated: tuple[str, ...]


def match(known: Sequence[str], rated: Sequence[str], rename: Mapping[str, str] | None) -> Match:
    """Find the `rated` names, after renaming, among the `known`. The result has the known order."""
    renamed = {tidy(old): tidy(new) for old, new in rename.items()} if rename else {}
    rated = tuple(renamed.get(name, name) for name in map(tidy, rated))
    check_distinct(rated)
    position = {name: at for at, name in enumerate(rated)}
    found = [at for at, name in enumerate(known) if name in position]
    names = tuple(known[at] for at in found)
    unrated = tuple(name for name in known if name not in position)
    shared = set(names)
    unmatched = _suggestions([name for name in rated if name not in shared], unrated)
    if len(names) < LEAST_ITEMS:
        examples = ", ".join(
            quoted(name) + (f" (near {quoted(near)})" if near else "")
            for name, near in list(unmatched.items())[:5]
        )
        raise InputError(
            f"only {len(names)} of {len(rated)} names match, and a correlation needs "
            f"{LEAST_ITEMS}." + (f" Not found: {examples}. Fix or rename them." if examples else "")
        )
    rows = np.array([position[name] for name in names])
    return Match(names, np.array(found), rows, unmatched, unrated)


def _suggestions(names: Sequence[str], free: Sequence[str]) -> dict[str, str | None]:
    """Map each name to one of `free` that is the same word in another spelling, or to None."""
    # A name also counts without its note in parentheses, as in `bat (animal)`.
    known = {_normalised(re.sub(r"\(.*\)", "", name)): name for name in reversed(free)}
    known |= {_normalised(name): name for name in reversed(free)}
    known.pop("", None)
    near = {}
    for at, name in enumerate(names):
        words = _spellings(name) if at < _MAX_SEARCHED else [_normalised(name)]
        near[name] = next((known[word] for word in words if word in known), None)
    return near


def _normalised(name: str) -> str:
    """Return a name without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


def _spellings(name: str) -> Iterator[str]:
    """Yield a name, its plural or singular, and then the name with one typo.

    A typo drops a letter, adds one or swaps two. The first two letters and the last must stay, and
    no letter is replaced. Those changes give other words, as from parrot to carrot or from pheasant
    to peasant.
    """
    word = _normalised(name)
    yield word
    for one, other in (*_ENDINGS, *(pair[::-1] for pair in _ENDINGS)):
        if word.endswith(one) and len(word) > 2:
            yield word.removesuffix(one) + other
    if len(word) not in _TYPO_LENGTHS:
        return
    for at in range(2, len(word)):
        head, tail = word[:at], word[at:]
        yield from (head + letter + tail for letter in ascii_lowercase)
        if len(tail) > 1 and tail[0].isalpha() and len(word) - 1 in _TYPO_LENGTHS:
            yield head + tail[1:]
        if len(tail) > 2 and tail[:2].isalpha():
            yield head + tail[1] + tail[0] + tail[2:]
