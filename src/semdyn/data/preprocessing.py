"""The steps between a drawn table and the one that is trained on."""

from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table
from semdyn.errors import InputError

_MEAN_OVER = {"features": 0, "items": 1, "grand": None}


def centred(values: Array, center: str, observed: Array | None = None) -> Array:
    """`values`, (…, item, feature), less each feature's mean, each item's, or the grand mean.

    The means are those of the `observed` entries, and in a stack those of its first table.
    """
    axis = _MEAN_OVER.get(center)
    # A second pass removes the first one's rounding, which a large mean would leave as a mode.
    for _ in range(0 if center == "none" else 2):
        first = values[0] if values.ndim == 3 else values
        if observed is None:
            values = values - first.mean(axis=axis, keepdims=True)
        else:
            counts = np.maximum(observed.sum(axis=axis, keepdims=True), 1)
            values = values - first.sum(axis=axis, keepdims=True, where=observed) / counts
    return values


def standardised(table: Table, center: str, divisor: float) -> Table:
    """The table with its values and test values centred on the observed entries, and divided."""
    values, test, known = np.asarray(table.values, np.float64), table.test_values, table.observed
    if test is None or center == "none":
        values = centred(values, center, table.observed)
    else:
        values, test = centred(np.stack([values, test]), center, table.observed)
    if known is not None:
        values = np.where(known if test is None else known | ~np.isnan(test), values, 0.0)
    if divisor != 1:
        values, test = values / divisor, None if test is None else test / divisor
    return replace(table, values=values, test_values=test)


def count_held_out(share: float, n_entries: int, n_items: int) -> int:
    """The rounded share of the entries. Refuses none, or so many that an item would keep none."""
    count, most = round(share * n_entries), n_entries - n_items
    if not 0 < count <= most:
        mend = f"Hold out from 1 to {most:,}, a share of up to {most * 1000 // n_entries / 1000:g}."
        raise InputError(
            f"{share:g} of {n_entries:,} entries is {count:,}, and each of {n_items:,} items must "
            f"keep one. {mend if most else 'Use more features.'}",
            key="holdout",
        )
    return count


def held_out(table: Table, share: float, rng: np.random.Generator) -> Table:
    """The table with a share of its observed entries taken out of the loss, and tested instead.

    Entries leave in one random order, whatever the share. Each item's last one never does. In a
    symmetric table an entry leaves with its mirror image, which would give it away.
    """
    values = table.values
    observed = np.ones(values.shape, dtype=bool) if table.observed is None else table.observed
    count = count_held_out(share, int(observed.sum()), len(values))
    turns = rng.random(values.shape)
    held = _first_to_leave(turns, observed, count)
    if values.shape[0] == values.shape[1]:
        in_pairs = _first_to_leave(np.triu(turns) + np.triu(turns, 1).T, observed, count, True)
        if _symmetric(values, observed & ~in_pairs):
            held = in_pairs
    if not held.any():
        raise InputError(
            "a symmetric table this small has no pair to spare. Use more items.", key="holdout"
        )
    test = np.full(values.shape, np.nan) if table.test_values is None else table.test_values
    test = np.where(held & np.isnan(test), values, test)
    observed = observed & ~held
    return replace(table, observed=observed, test_values=np.where(observed, np.nan, test))


def _first_to_leave(turns: Array, observed: Array, count: int, paired: bool = False) -> Array:
    """The `count` observed entries whose turns come first; one more if that completes a pair."""
    turns = np.where(observed, turns, -1)
    kept = np.zeros(turns.shape, dtype=bool)
    kept[np.arange(len(turns)), turns.argmax(axis=1)] = True
    may_leave = observed & ~(kept | kept.T if paired else kept)
    last = np.partition(np.where(may_leave, turns, np.inf), count - 1, axis=None)[count - 1]
    return np.asarray(may_leave & (turns <= last))


def _symmetric(values: Array, among: Array) -> bool:
    """Whether some entries show a square table to equal its transpose, or minus its transpose."""
    pairs = np.triu(among & among.T, 1)
    upper, lower = values[pairs], values.T[pairs]
    rounding = 1e-6 * np.abs(upper).max(initial=0)
    return bool(pairs.any()) and any(np.abs(upper - s * lower).max() <= rounding for s in (1, -1))


def with_blanks_filled(table: Table, blank: Array) -> Table:
    """The table with each `blank` entry observed, at the mean of its feature's observed entries."""
    assert table.observed is not None
    counts = table.observed.sum(axis=0)
    means, filled = table.training_values.sum(axis=0) / np.maximum(counts, 1), blank & (counts > 0)
    values = np.where(filled, means, table.values)
    return replace(table, values=values, observed=table.observed | filled)


def correlated_inputs(values: Array, correlation: float) -> Array:
    """The symmetric root of Σx = (1 − ρ)I + ρK, with K = OOᵀ scaled to a mean diagonal of 1."""
    similarity = values @ values.T
    if not (energy := np.trace(similarity)):
        return np.eye(len(values))
    eigenvalues, vectors = np.linalg.eigh(similarity)
    gains = input_gains(np.maximum(eigenvalues, 0), energy / len(values), correlation)
    half = vectors * gains**0.25
    return np.asarray(half @ half.T)


def input_gains(squares: Array, mean_square: float, correlation: float) -> Array:
    """Eigenvalues of that Σx, from the table's squared singular values and ‖O‖² per item."""
    return 1 - correlation + correlation * squares / mean_square
