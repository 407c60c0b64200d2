"""The exact flow of two linear layers from any start with W₁W₁ᵀ − W₂ᵀW₂ = δI, for white inputs.

The idea is Fukumizu's (1998), as extended by Braun et al. (2022) and Dominé et al. (2025). The
stacked layers Q = [W₁ᵀ; W₂] obey Q̇ = FQ − ½QQᵀQ, with F = [[δ/2, Oᵀ], [O, −δ/2]] − decay. In the
eigenvectors of F, with eigenvalues f, a step of any length h is

    Q ← e^(fh)·Q·R⁻¹,    RᵀR = I + Qᵀ·diag((e^(2fh) − 1)/2f)·Q,

up to a rotation of the hidden layer.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats, padded
from semdyn.errors import InputError

# The strongest mode grows by so many e-folds in a step. A longer step would round weak modes away.
REACH = 4
# The largest defect (see `balance`) that the public functions accept in a start.
MAX_DEFECT = 1e-8


def balance(w1: Array, w2: Array) -> tuple[float, float]:
    """Return the imbalance δ that fits two layers best, and the relative error of that fit.

    The error, called the defect, is 0 if W₁W₁ᵀ − W₂ᵀW₂ = δI. Directions of the hidden layer that
    have no weights never move, and are ignored.
    """
    stack = np.vstack([w1.T, w2])
    size = float(np.abs(stack).max())
    if size == 0:
        return 0.0, 0.0
    stack, first = stack / size, w1 / size
    gram = stack.T @ stack
    difference = 2 * first @ first.T - gram
    imbalance = float(np.vdot(gram, difference) / np.trace(gram))
    defect = np.linalg.norm(stack @ difference - imbalance * stack)
    return imbalance * size**2, float(defect / np.linalg.norm(stack) / np.linalg.norm(gram))


class BalancedFlow:
    """The solution for the table u·diag(s)·vᵀ, from time 0 to `end`.

    A state is Q in the eigenvectors of F. Its rows are the modes' growing directions, their
    shrinking directions, and then the parts of the two layers that lie outside the modes. So
    a tiny row is never added to a large one, and keeps its precision. The constructor stores the
    state at regular steps, and a query advances from the last one before its time.
    """

    def __init__(
        self,
        modes: tuple[Array, Array, Array],
        layers: Sequence[Array],
        imbalance: float,
        decay: float,
        end: float,
    ) -> None:
        (u, s, v), (w1, w2) = modes, layers
        (self._inputs, reading), (self._outputs, writing) = (
            _extend_basis(v, w1.T),
            _extend_basis(u, w2),
        )
        rank, half = len(s), imbalance / 2
        self._rank, self._units = rank, len(w1)
        angle, rates = np.arctan2(s, half)[:, None] / 2, np.hypot(s, half)
        self._cos, self._sin = np.cos(angle), np.sin(angle)
        reflected = self._reflect(reading[:rank], writing[:rank])
        self._start = np.vstack([reading, writing])
        state = np.vstack([*reflected, reading[rank:], writing[rank:]])
        if self._units > len(state):  # drop the hidden directions that have no weights
            used = np.linalg.qr(self._start.T)[0]
            state, self._start = state @ used, self._start @ used
        outside = np.repeat([half, -half], [len(reading) - rank, len(writing) - rank])
        self._rates = np.concatenate([rates, -rates, outside]) - decay
        self._step = REACH / max(rates.max(initial=abs(half)), 1e-300)
        states = [state]
        for _ in range(int(end / self._step)):
            states.append(self._advance(states[-1], np.array(self._step)))
        self._states = np.array(states)

    def _reflect(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Map the layers' rows to F's eigenvectors, or back. The map is a reflection."""
        return self._cos * first + self._sin * second, self._sin * first - self._cos * second

    def _advance(self, states: Array, lengths: Array) -> Array:
        """Advance each state by its length of time, with the step in the module's docstring."""
        rates, lengths, units = self._rates[:, None], lengths[..., None, None], states.shape[-1]
        spread = np.expm1(2 * rates * lengths) / np.where(rates == 0, 1, 2 * rates)
        scaled = np.sqrt(np.where(rates == 0, lengths, spread)) * states
        eye = np.broadcast_to(np.eye(units), (*states.shape[:-2], units, units))
        inverse = np.linalg.qr(np.concatenate([eye, scaled], axis=-2))[0][..., :units, :]
        return np.asarray(np.exp(rates * lengths) * states @ inverse)

    def rotated(self, time: Array) -> tuple[Array, Array]:
        """Return W₁ᵀ and W₂, both (…, row, unit), in bases that begin with the modes' v and u."""
        steps = np.minimum(time // self._step, len(self._states) - 1).astype(int)
        states = self._advance(self._states[steps], np.maximum(time - steps * self._step, 0))
        rank, inputs = self._rank, self._inputs.shape[1]
        reading, writing = self._reflect(states[..., :rank, :], states[..., rank : 2 * rank, :])
        outside = states[..., 2 * rank : rank + inputs, :], states[..., rank + inputs :, :]
        stack = np.concatenate([reading, outside[0], writing, outside[1]], axis=-2)
        # The reflection would round away a layer that starts far smaller than the other.
        stack[time == 0] = self._start
        return stack[..., :inputs, :], stack[..., inputs:, :]

    def layers(self, time: Array) -> tuple[Array, Array]:
        """Return W₁ and W₂ in their original bases, up to a rotation of the hidden layer."""
        reading, writing = (
            padded(part, (*part.shape[:-1], self._units)) for part in self.rotated(time)
        )
        return (self._inputs @ reading).mT, self._outputs @ writing


def _extend_basis(vectors: Array, weights: Array) -> tuple[Array, Array]:
    """Extend orthonormal vectors to a basis that spans the weights' columns too.

    Returns the basis, and the weights' coordinates in it.
    """
    inside = vectors.T @ weights
    if vectors.shape[0] == vectors.shape[1]:
        return vectors, inside
    others, outside = np.linalg.qr(weights - vectors @ inside)
    return np.hstack([vectors, others]), np.vstack([inside, outside])


def balanced_weights(
    time: ArrayLike, table: ArrayLike, w1: ArrayLike, w2: ArrayLike, *, decay: float = 0.0
) -> tuple[Array, Array]:
    """Return two layers under gradient flow, from any start with W₁W₁ᵀ − W₂ᵀW₂ = δI.

    The start may have any size and direction, and the table any shape, rank and ties. The work
    grows with the last time, by a step for each 4/√(s₁² + δ²/4).

    Args:
        time: Times from 0, in τ, in any shape.
        table: (item, feature), learned from one-hot inputs.
        w1, w2: The start, (unit, item) and (feature, unit).
        decay: The weight decay. It needs δ = 0.

    Returns:
        W₁ and W₂, after the axes of `time`. They are exact up to a rotation of the hidden layer,
        so `w2 @ w1`, `w1.mT @ w1` and `w2 @ w2.mT` are exact.

    Example:
        >>> start = [[1.25, 0], [0, 1]], [[0, 0], [0.45, 0], [-0.6, 0]]
        >>> w1, w2 = balanced_weights([0, 1], [[2, 0, 1], [1, 1, -1]], *start)
    """
    time, table, w1, w2 = floats(time, table, w1, w2)
    if w1.ndim != 2 or (w1.shape[1:], w2.shape) != (table.shape[:1], (*table.shape[1:], len(w1))):
        raise InputError(
            f"the shapes {table.shape}, {w1.shape} and {w2.shape} do not fit. Give table as "
            "(item, feature), w1 as (unit, item) and w2 as (feature, unit)."
        )
    if not np.all((time >= 0) & (time < np.inf)):
        raise InputError("time has a value that is negative or not finite. Count it from 0.")
    imbalance, defect = balance(w1, w2)
    if not defect <= MAX_DEFECT:
        raise InputError(
            f"W₁W₁ᵀ − W₂ᵀW₂ is no multiple of I, by {defect:.2g} of the weights' size, and no "
            "exact solution is known from there. Start as `init: balanced` does."
        )
    if decay and abs(imbalance) > MAX_DEFECT * (np.sum(w1**2) + np.sum(w2**2)):
        raise InputError(f"decay needs balanced layers, and these have δ = {imbalance:.3g}.")
    u, s, vt = np.linalg.svd(table.T, full_matrices=False)
    return BalancedFlow((u, s, vt.T), (w1, w2), imbalance, decay, time.max(initial=0)).layers(time)


def balanced_sequence(
    time: ArrayLike,
    tables: Sequence[ArrayLike],
    switches: Sequence[float],
    w1: ArrayLike,
    w2: ArrayLike,
    *,
    decay: float = 0.0,
) -> tuple[Array, Array]:
    """Return two layers that learn several tables in turn, as `balanced_weights` does for one.

    Args:
        time, w1, w2, decay: As for `balanced_weights`. Time counts from the first table's start.
        tables: Each (item, feature).
        switches: The times at which the second and each later table begin, in rising order.

    Returns:
        W₁ and W₂, as for `balanced_weights`.

    Example:
        >>> start = 0.1 * np.eye(2)
        >>> w1, w2 = balanced_sequence([1, 6], [np.eye(2), np.ones((2, 2))], [5], start, start)
    """
    time, w1, w2 = floats(time, w1, w2)
    begins = np.array([0, *switches], dtype=float)
    if len(begins) != len(tables) or not np.all(np.diff(begins) >= 0):
        raise InputError(f"{len(tables)} tables need {len(tables) - 1} switches, in rising order.")
    first, second = np.empty(time.shape + w1.shape), np.empty(time.shape + w2.shape)
    which = np.searchsorted(begins[1:], time, side="right")
    lengths = np.diff(begins, append=begins[-1])
    for index, (table, begin, length) in enumerate(zip(tables, begins, lengths, strict=True)):
        wanted = which == index
        a, b = balanced_weights(np.append(time[wanted] - begin, length), table, w1, w2, decay=decay)
        first[wanted], second[wanted], w1, w2 = a[:-1], b[:-1], a[-1], b[-1]
    return first, second
