"""The basis of the input or the output layer: the table's span, then the start's remainder.

Weights outside the table's span still count in the loss and the predictions, but only their own
span matters, so QR compresses them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.start import orthonormal


@dataclass(frozen=True, eq=False)
class Side:
    """Training needs neither part of the basis, so both wait until weights are restored."""

    basis: Callable[[], Array]  # gives `span`
    drawn: Array | None  # (unit, …): the starting weights at any scale, if they leave the span

    @cached_property
    def span(self) -> Array:
        """(unit, …), orthonormal."""
        return self.basis()

    @cached_property
    def complement(self) -> Array:
        """An orthonormal basis of the starting weights, less their part in the span."""
        span = self.span
        if self.drawn is None:
            return span[:, :0]
        drawn = self.drawn[:, : len(span) - span.shape[1]]
        q = orthonormal(drawn - span @ (span.T @ drawn))[0]
        return np.asarray(q - span @ (span.T @ q))

    def restore(self, weights: Array) -> Array:
        """(…, width, k) weights in the table's own basis, (…, unit, k)."""
        inside, outside = self.span.shape[1], self.complement.shape[1]
        return np.asarray(
            self.span @ weights[..., :inside, :]
            + self.complement @ weights[..., inside : inside + outside, :]
        )


def compress(sides: Sequence[Side], drawn: Array, inside: Array, width: int) -> Array:
    """(run, unit, k) weights in their sides' bases, (run, width, k), given their part `inside`."""
    (count, units, columns), rank = drawn.shape, inside.shape[1]
    spare = min(units - rank, columns)
    result = np.zeros((count, width, columns))
    result[:, :rank] = inside
    if units - rank >= 4 * columns + 16:
        # So tall a random matrix is well conditioned: Cholesky gives QR's R at less cost.
        gram = drawn.mT @ drawn - inside.mT @ inside
        result[:, rank : rank + spare] = np.linalg.cholesky(gram).mT
    elif spare:
        spans = np.array([side.span for side in sides])
        r = np.asarray(np.linalg.qr(drawn - spans @ inside, mode="r"))[:, :spare]
        signs = np.where(np.diagonal(r, axis1=1, axis2=2) < 0, -1.0, 1.0)
        result[:, rank : rank + spare] = r * signs[:, :, None]
    return result
