"""The steps from a drawn table to the one that is trained on.

They are setting test items aside, holding entries out, centring and scaling, making input patterns,
and giving items their frequencies. `Model.table` applies them in that order.
"""

import math
import re
from collections import defaultdict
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


def choose_test_items(share: float, candidates: Array, rng: np.random.Generator) -> Array:
    """Return a random share of some items' indices. A larger share gives a superset."""
    count = round(share * len(candidates))
    if not 0 < count < len(candidates):
        raise InputError(
            f"{share:g} of {len(candidates):,} items is {count:,}. Leave at least one item to "
            "test, and one to train on.",
            key="test_items",
        )
    return candidates[np.argsort(rng.random(len(candidates)))[:count]]


def set_aside(table: Table, chosen: Array) -> Table:
    """Make the `chosen` items test items. Those without test values are tested on their values."""
    test = np.full(table.values.shape, np.nan) if table.test_values is None else table.test_values
    untested = (chosen & np.isnan(test).all(axis=1))[:, None]
    if table.observed is not None:
        untested = untested & table.observed
    return replace(table, test_items=chosen, test_values=np.where(untested, table.values, test))


def untest_trained(table: Table) -> Table:
    """Drop the test values of the entries that are trained on, such as a teacher's."""
    assert table.trained is not None and table.test_values is not None
    return replace(table, test_values=np.where(table.trained, np.nan, table.test_values))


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
    """Take a share of the trained entries out of the loss, and make them test values.

    Entries are taken in one random order, so a larger share holds out a superset. Every item keeps
    at least one entry. In a symmetric table an entry is held out together with its mirror image,
    which would otherwise give it away.
    """
    values, trained = table.values, table.trained
    if trained is None:
        trained = np.ones(values.shape, dtype=bool)
    count = count_held_out(share, int(trained.sum()), count_training_items(table))
    order = rng.random(values.shape)
    held = _choose_entries(order, trained, count)
    if values.shape[0] == values.shape[1]:
        mirrored_order = np.triu(order) + np.triu(order, 1).T
        held_in_pairs = _choose_entries(mirrored_order, trained, count, paired=True)
        # Symmetry is judged on the entries that remain, so that held-out values decide nothing.
        if _is_symmetric(values, trained & ~held_in_pairs):
            held = held_in_pairs
    if not held.any():
        raise InputError(
            "a symmetric table this small has no pair to spare. Use more items.", key="holdout"
        )
    test = np.full(values.shape, np.nan) if table.test_values is None else table.test_values
    test = np.where(held & np.isnan(test), values, test)
    observed = ~held if table.observed is None else table.observed & ~held
    return untest_trained(replace(table, observed=observed, test_values=test))


def count_training_items(table: Table) -> int:
    return len(table.values) if table.test_items is None else int(np.sum(~table.test_items))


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
    """Set each `blank` entry to its feature's trained mean, and mark it as observed."""
    assert table.observed is not None and table.trained is not None
    counts = table.trained.sum(axis=0)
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
    """Centre the values and the test values on the trained entries, and divide both."""
    values, test, observed = np.asarray(table.values, np.float64), table.test_values, table.observed
    counted = observed if center == "items" else table.trained  # a test item has its own mean
    if test is None or center == "none":
        values = centred(values, center, counted)
    else:
        values, test = centred(np.stack([values, test]), center, counted)
    if observed is not None:  # blanks stay 0, and held-out entries keep their values
        known = observed if test is None else observed | ~np.isnan(test)
        values = np.where(known, values, 0.0)
    if divisor != 1:
        values = values / divisor
        if test is not None:
            test = test / divisor
    return replace(table, values=values, test_values=test)


def correlated_inputs(values: Array, correlation: float, test_items: Array | None = None) -> Array:
    """Return input patterns that overlap as the items' features do.

    They are the symmetric root of Σx = (1 − ρ)I + ρK, with K = OOᵀ scaled to a mean diagonal of 1.
    With test items the root is block triangular, so that the other items get the patterns that
    they would have alone, and the test items those that overlap with them as Σx says.
    """
    if test_items is not None:
        return _inputs_with_test_items(values, correlation, test_items)
    similarity = values @ values.T
    squared_norm = np.trace(similarity)
    if squared_norm == 0:
        return np.eye(len(values))
    eigenvalues, vectors = np.linalg.eigh(similarity)
    gains = input_gains(np.maximum(eigenvalues, 0), squared_norm / len(values), correlation)
    half = vectors * gains**0.25
    return np.asarray(half @ half.T)


def _inputs_with_test_items(values: Array, correlation: float, test: Array) -> Array:
    train, inputs = ~test, np.zeros((len(values), len(values)))
    root = correlated_inputs(values[train], correlation)
    mean_square = np.sum(values[train] ** 2) / train.sum()
    overlaps = correlation / mean_square * values[test] @ values.T if mean_square else inputs[test]
    shared = np.linalg.solve(root, overlaps[:, train].T).T
    private = (1 - correlation) * np.eye(test.sum()) + overlaps[:, test] - shared @ shared.T
    inputs[np.ix_(train, train)] = root
    inputs[np.ix_(test, train)] = shared
    inputs[np.ix_(test, test)] = np.linalg.cholesky(private)
    return inputs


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
    resolved = {label: _resolve(label, names, groups, "frequency") for label in entries}
    for label, (precedence, items) in sorted(resolved.items(), key=lambda pair: pair[1][0]):
        value = entries[label]
        if not 0 <= value < math.inf:
            raise InputError(f"{label} has {value:g}. Give a number, 0 or more.", key="frequency")
        other = seen.setdefault((precedence, items[0]), label)
        if other != label:
            raise InputError(f"{other} and {label} mean the same. Keep one.", key="frequency")
        frequencies[items] = rounded(value)
    return {int(item) + 1: float(frequencies[item]) for item in np.flatnonzero(frequencies != 1)}


def find_items(
    labels: Sequence[str], names: Sequence[str], groups: Mapping[str, Array], *, key: str
) -> list[Array]:
    """Return the indices of the items that each label means: a name, a group or positions."""
    by_name = defaultdict(list)  # spares a long list of names one search of the table each
    for item, name in enumerate(names):
        by_name[name].append(item)
    return [
        np.array(by_name[label])
        if label and label in by_name and label not in groups
        else _resolve(label, names, groups, key)[1]
        for label in labels
    ]


def _resolve(
    label: str | int, names: Sequence[str], groups: Mapping[str, Array], key: str
) -> tuple[float, Array]:
    """Return a label's precedence in `frequency`, and the items that it refers to.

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
                    key=key,
                )
            if matches:
                return matches[0]
    if not re.fullmatch(r"[\d –-]+", text):
        known = [*filter(None, names), *groups]
        fix = suggest(text, known) if known else f"Give positions, from 1 to {len(names)}."
        raise InputError(f"the table has no item or group {quoted(text)}. {fix}", key=key)
    positions = locate_all([text], [""] * len(names), "item", "the table", key=key)
    if len(positions) == 1:
        return math.inf, positions
    return len(groups) + 1 / len(positions), positions  # a shorter range overrides a longer one
