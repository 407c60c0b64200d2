"""The steps from a drawn table to the one that is trained on.

They are holding entries out, centring and scaling, making input patterns, and giving items their
frequencies. `Model.table` applies them in that order.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.names import locate_all, quoted, tidy
from semdyn.data.table import Table
from semdyn.errors import InputError, suggest
from semdyn.keys import rounded

_MEAN_AXIS = {"features": 0, "items": 1, "grand": None}


def count_held_out(share: float, n_entries: int, n_items: int) -> int:
    """Return how many entries to hold out. Refuse none, or so many that an item would keep none."""
    count, most = round(share * n_entries), n_entries - n_items
    if 0 < count <= most:
        return count
    if most:
        fix = f"Hold out from 1 to {most:,}, a share of up to {most * 1000 // n_entries / 1000:g}."
    else:
        fix = "Use more features."
    raise InputError(
        f"{share:g} of {n_entries:,} entries is {count:,}, and each of {n_items:,} items must "
        f"keep one. {fix}",
        key="holdout",
    )


def hold_out(table: Table, share: float, rng: np.random.Generator) -> Table:
    """Take a share of the observed entries out of the loss, and make them test values.

    Entries are taken in one random order, so a larger share holds out a superset. Every item keeps
    at least one entry. In a symmetric table an entry is held out together with its mirror image,
    which would otherwise give it away.
    """
    values = table.values
    observed = np.ones(values.shape, dtype=bool) if table.observed is None else table.observed
    count = count_held_out(share, int(observed.sum()), len(values))
    order = rng.random(values.shape)
    held = _choose_entries(order, observed, count)
    if values.shape[0] == values.shape[1]:
        mirrored_order = np.triu(order) + np.triu(order, 1).T
        held_in_pairs = _choose_entries(mirrored_order, observed, count, paired=True)
        # Symmetry is judged on the entries that remain, so that held-out values decide nothing.
        if _is_symmetric(values, observed & ~held_in_pairs):
            held = held_in_pairs
    if not held.any():
        raise InputError(
            "a symmetric table this small has no pair to spare. Use more items.", key="holdout"
        )
    test = np.full(values.shape, np.nan) if table.test_values is None else table.test_values
    test = np.where(held & np.isnan(test), values, test)
    observed = observed & ~held
    return replace(table, observed=observed, test_values=np.where(observed, np.nan, test))


def _choose_entries(order: Array, observed: Array, count: int, *, paired: bool = False) -> Array:
    """Return a mask of the `count` observed entries that are lowest in `order`.

    Each row's highest entry is never chosen. If `paired`, nor is its mirror image, and one more
    entry is chosen where that completes a pair.
    """
    order = np.where(observed, order, -1)
    kept = np.zeros(order.shape, dtype=bool)
    kept[np.arange(len(order)), order.argmax(axis=1)] = True
    if paired:
        kept = kept | kept.T
    candidates = observed & ~kept
    last = np.partition(np.where(candidates, order, np.inf), count - 1, axis=None)[count - 1]
    return np.asarray(candidates & (order <= last))


def _is_symmetric(values: Array, visible: Array) -> bool:
    """Return whether a square table's visible entries are symmetric or antisymmetric."""
    pairs = np.triu(visible & visible.T, 1)
    if not pairs.any():
        return False
    upper, lower = values[pairs], values.T[pairs]
    tolerance = 1e-6 * np.abs(upper).max()
    return any(np.abs(upper - sign * lower).max() <= tolerance for sign in (1, -1))


def fill_blanks(table: Table, blank: Array) -> Table:
    """Set each `blank` entry to its feature's observed mean, and mark it as observed."""
    assert table.observed is not None
    counts = table.observed.sum(axis=0)
    means = table.training_values.sum(axis=0) / np.maximum(counts, 1)
    filled = blank & (counts > 0)
    values = np.where(filled, means, table.values)
    return replace(table, values=values, observed=table.observed | filled)


def centred(values: Array, center: str, observed: Array | None = None) -> Array:
    """Subtract each feature's mean, each item's mean or the grand mean, as `center` says.

    `values` is (item, feature), or a stack of such tables, from all of which the first table's
    means are subtracted. Means are taken over the `observed` entries.
    """
    if center == "none":
        return values
    axis = _MEAN_AXIS[center]
    # The second pass removes the first one's rounding error, which a large mean leaves as a mode.
    for _ in range(2):
        first = values[0] if values.ndim == 3 else values
        if observed is None:
            values = values - first.mean(axis=axis, keepdims=True)
        else:
            counts = np.maximum(observed.sum(axis=axis, keepdims=True), 1)
            values = values - first.sum(axis=axis, keepdims=True, where=observed) / counts
    return values


def standardise(table: Table, center: str, divisor: float) -> Table:
    """Centre the values and the test values on the observed entries, and divide both."""
    values, test, observed = np.asarray(table.values, np.float64), table.test_values, table.observed
    if test is None or center == "none":
        values = centred(values, center, observed)
    else:
        values, test = centred(np.stack([values, test]), center, observed)
    if observed is not None:  # blanks stay 0, and held-out entries keep their values
        known = observed if test is None else observed | ~np.isnan(test)
        values = np.where(known, values, 0.0)
    if divisor != 1:
        values = values / divisor
        if test is not None:
            test = test / divisor
    return replace(table, values=values, test_values=test)


def correlated_inputs(values: Array, correlation: float) -> Array:
    """Return input patterns that overlap as the items' features do.

    They are the symmetric root of Σx = (1 − ρ)I + ρK, with K = OOᵀ scaled to a mean diagonal of 1.
    """
    similarity = values @ values.T
    squared_norm = np.trace(similarity)
    if squared_norm == 0:
        return np.eye(len(values))
    eigenvalues, vectors = np.linalg.eigh(similarity)
    gains = input_gains(np.maximum(eigenvalues, 0), squared_norm / len(values), correlation)
    half = vectors * gains**0.25
    return np.asarray(half @ half.T)


def input_gains(squares: Array, mean_square: float, correlation: float) -> Array:
    """Return the eigenvalues of Σx for `correlated_inputs`, from the table's s² and ‖O‖²/items."""
    return 1 - correlation + correlation * squares / mean_square


def frequencies_by_position(
    entries: Mapping[Any, float], names: Sequence[str], groups: Mapping[str, Array]
) -> dict[int, float]:
    """Resolve the key `frequency` to the frequencies that are not 1, by item position from 1.

    Where entries overlap, a single item overrides a range of positions, which overrides a fine
    group, which overrides a broad one.

    Args:
        entries: Frequencies by item name, group name, position or range of positions.
        names: The items' names, which are blank if they have none.
        groups: Each group's items, broad groups first.
    """
    frequencies = np.ones(len(names))
    seen: dict[tuple[float, int], str | int] = {}
    resolved = {label: _resolve(label, names, groups) for label in entries}
    for label, (precedence, items) in sorted(resolved.items(), key=lambda pair: pair[1][0]):
        value = entries[label]
        if not 0 <= value < math.inf:
            raise InputError(f"{label} has {value:g}. Give a number, 0 or more.", key="frequency")
        other = seen.setdefault((precedence, items[0]), label)
        if other != label:
            raise InputError(f"{other} and {label} mean the same. Keep one.", key="frequency")
        frequencies[items] = rounded(value)
    return {int(item) + 1: float(frequencies[item]) for item in np.flatnonzero(frequencies != 1)}


def _resolve(
    label: str | int, names: Sequence[str], groups: Mapping[str, Array]
) -> tuple[float, Array]:
    """Return the precedence of an entry of `frequency`, and the items that it refers to.

    Text is first looked up as a name, exactly and then ignoring case. An integer, or text that is
    no name, is a position or a range of positions.
    """
    text = tidy(str(label))
    if isinstance(label, str) and text:
        for fold in str, str.casefold:
            items = [item for item, name in enumerate(names) if fold(tidy(name)) == fold(text)]
            matches = [(math.inf, np.array(items))] if items else []
            for precedence, name in enumerate(groups):
                if fold(name) == fold(text):
                    matches.append((precedence, groups[name]))
            if any(not np.array_equal(matches[0][1], other) for _, other in matches):
                raise InputError(
                    f"{quoted(text)} names both a group and an item, or two groups. "
                    "Rename the group.",
                    key="frequency",
                )
            if matches:
                return matches[0]
    if not re.fullmatch(r"[\d –-]+", text):
        known = [*filter(None, names), *groups]
        fix = suggest(text, known) if known else f"Give positions, from 1 to {len(names)}."
        raise InputError(f"the table has no item or group {quoted(text)}. {fix}", key="frequency")
    positions = locate_all([text], [""] * len(names), "item", "the table", key="frequency")
    if len(positions) == 1:
        return math.inf, positions
    return len(groups) + 1 / len(positions), positions  # a shorter range overrides a longer one
