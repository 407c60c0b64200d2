"""The pairing of two lists of items by name. Only equal names match; near ones are offered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from semdyn.analysis.loading import check_distinct
from semdyn.arrays import Array
from semdyn.data.reading.names import quoted, tidy
from semdyn.errors import InputError

LEAST_ITEMS = 4
_MAX_COMPARISONS = 200_000  # of two spellings, in the search for near matches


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
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    spellings = {plain(name): name for name in reversed(free)}
    near: dict[str, str | None] = {}
    for at, name in enumerate(names):
        close = [plain(name)]
        if close[0] not in spellings and at * len(free) < _MAX_COMPARISONS:
            close = get_close_matches(close[0], spellings, n=1, cutoff=0.75) or close
        near[name] = spellings.get(close[0])
    return near
