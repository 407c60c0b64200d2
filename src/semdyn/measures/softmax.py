"""The twins of two linear layers whose softmax learns the identity by cross-entropy."""

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.measures.validity import is_plain_training

# The share of its largest entry by which a start may miss the form that the solution needs.
ROUNDING = 1e-13
# A mode that starts below this share of the strongest is not known to enough digits.
WEAKEST = 1e-8


def may_have_twins(settings: Settings) -> bool:
    network, train = settings.network, settings.train
    kind = network.depth, network.output_activation, train.objective, train.algorithm
    return kind == (2, "softmax", "cross_entropy", "flow")


def twins(problem: Problem, time: Array) -> dict[str, Array]:
    """Return the exact `strength` and `loss`, or nothing for another table or start."""
    task, classes = problem.task, problem.task.shape.n_items
    if not is_plain_training(problem, "output_activation", "objective"):
        return {}
    if task.shape.entrywise or task.shape.n_context or not task.white or classes < 2:
        return {}
    if not np.array_equal(task.table.values, np.eye(classes)):
        return {}
    first, second = problem.state.weights
    gaps = _gaps(first, second, time, problem.settings.train.weight_decay)
    if gaps is None:
        return {}
    odds = np.exp(-gaps)
    rivals = odds[:, 1:].sum(axis=1)
    # Item i gives class j the probability of class i XOR j, or the same to all wrong classes.
    order = np.arange(classes)
    places = order[:, None] ^ order if _is_power_of_2(classes) else 1 - np.eye(classes, dtype=int)
    strength = np.linalg.svdvals((odds / (1 + rivals[:, None]))[:, places])  # all modes are tied
    return {
        "strength": padded(strength, (len(time), problem.layout.modes)),
        "loss": classes * np.log1p(rivals),
    }


def _gaps(first: Array, second: Array, time: Array, decay: float) -> Array | None:
    """Return by how much each class's logit trails the right one's for the first item, over time.

    The layers must be balanced, and their product a multiple of I or diagonal in Hadamard's basis.
    What a layer does alike for all classes does not count, as long as it reaches no other mode.
    """
    from scipy.linalg import hadamard

    classes = len(second)
    centring = np.eye(classes) - 1 / classes
    writing = centring @ second
    logits = writing @ first
    if not _equal(first @ centring, writing.T):
        return None
    start = float(np.trace(logits)) / (classes - 1)
    if _equal(logits, start * centring):
        strength = theory.softmax_strength(time, classes, start, decay=decay)
        return np.outer(strength, np.arange(classes) > 0)
    if not _is_power_of_2(classes):
        return None
    signs = hadamard(classes)[:, 1:]
    starts = np.diagonal(signs.T @ logits @ signs) / classes
    diagonal = _equal(logits, signs * starts @ signs.T / classes)
    if not diagonal or starts.min() <= WEAKEST * starts.max():
        return None
    return np.asarray(
        theory.hadamard_strengths(time, starts, decay=decay) @ (1 - signs.T) / classes
    )


def _equal(found: Array, wanted: Array) -> bool:
    return bool(np.abs(found - wanted).max() < ROUNDING * np.abs(wanted).max())


def _is_power_of_2(number: int) -> bool:
    return number.bit_count() == 1
