"""The steps between a drawn table and the one that is trained on."""

from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table
from semdyn.errors import InputError

_MEAN_OVER = {"features": 0, "items": 1, "grand": None}


def centred(values: Array, center: str, known: Array | None = None) -> Array:
    """`values`, (item, feature), less each feature's mean, each item's, or the grand mean.

    Entries outside `known` count in no mean, and become 0.
    """
    if known is not None:
        values = np.where(known, values, 0.0)
    axis = _MEAN_OVER.get(center)
    # A second pass removes the first one's rounding, which a large mean would leave as a mode.
    for _ in range(0 if center == "none" else 2):
        if known is None:
            values = values - values.mean(axis=axis, keepdims=True)
        else:
            counts = np.maximum(known.sum(axis=axis, keepdims=True), 1)
            values = values - known * (values.sum(axis=axis, keepdims=True) / counts)
    return values


def standardised(table: Table, center: str, divisor: float) -> Table:
    """The table with its values and test values centred, and then divided."""
    drawn, test, known = np.asarray(table.values, np.float64), table.test_values, table.observed
    if known is not None and test is not None:
        known = known | ~np.isnan(test)
    values = centred(drawn, center, known)
    if test is not None:
        # A whole table has means of its own. Scattered entries are shifted as the table's were.
        test = test - (drawn - values) if np.isnan(test).any() else centred(test, center)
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

    Entries leave in one random order, whatever the share. Each item's last one never does.
    """
    values = table.values
    observed = np.ones(values.shape, dtype=bool) if table.observed is None else table.observed
    count = count_held_out(share, int(observed.sum()), len(values))
    turn = np.where(observed, rng.random(values.shape), -1)
    turn[np.arange(len(turn)), turn.argmax(axis=1)] = -1
    turn[turn < 0] = np.inf
    held = np.zeros(values.shape, dtype=bool)
    held.flat[np.argpartition(turn, count - 1, axis=None)[:count]] = True
    test = np.full(values.shape, np.nan) if table.test_values is None else table.test_values
    test = np.where(held & np.isnan(test), values, test)
    observed = observed & ~held
    return replace(table, observed=observed, test_values=np.where(observed, np.nan, test))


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
