"""Gradient descent: one step, and the signs that a run has diverged."""

import math
from collections.abc import Sequence

import numpy as np

from semdyn.dynamics.layout import Layout
from semdyn.dynamics.network import Network
from semdyn.dynamics.ops import Matrix

# A rise of the objective by less than this many roundings of its scale is no rise.
ROUNDINGS = 1000
# Where the loss may rise in healthy training, only this multiple of its scale means divergence.
BLOW_UP = 10


def descend(network: Network, state: Sequence[Matrix], share: Matrix = 1) -> list[Matrix]:
    """The matrices of the state after one step on the items that `network` is shown.

    All layers move at once. `share` is the part of an epoch that those items are.
    """
    layout, xp, directions = network.layout, network.xp, network.directions(share)
    moved = [
        [weights, *slots]
        if index % layout.depth in layout.frozen
        else layout.optimizer.update(xp, network.constants, directions[index], weights, *slots)
        for index, (weights, slots) in enumerate(
            zip(network.weights, layout.slots(state), strict=True)
        )
    ]
    return [new[0] for new in moved] + [slot for new in moved for slot in new[1:]]


def finite(objective: Matrix) -> Matrix:
    """Whether a run can go on. It ends at the first epoch where it cannot."""
    return objective < math.inf


def diverged(layout: Layout, objective: Matrix, previous: Matrix, scale: Matrix) -> Matrix:
    """Whether an epoch shows divergence. `scale` is the starting objective plus ½‖O‖²."""
    lost = ~finite(objective) | (objective > BLOW_UP * scale)
    if not layout.monotone:
        return lost
    return lost | (objective - previous > ROUNDINGS * float(np.finfo(layout.dtype).eps) * scale)
