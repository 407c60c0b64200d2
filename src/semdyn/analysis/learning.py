"""How a network with one hidden layer learns a table, by the closed forms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from semdyn import theory
from semdyn.analysis.leading_modes import LEADING, is_large, modes_of
from semdyn.arrays import Array
from semdyn.data import Table
from semdyn.errors import InputError

CUTOFF = 0.01
# The most that Σx may turn a mode, as a tangent, for the closed forms to time the modes.
MAX_COUPLING = 0.2
LARGEST = 1e100  # squares of squares of larger values overflow


@dataclass(frozen=True, eq=False)
class Learning:
    """The table's modes, each rising from the strength `eps0` (Eq. 6). Time is in units of τ."""

    u: Array  # (feature, mode)
    s: Array  # (mode,)
    v: Array  # (item, mode): each item's input, projected on the mode
    ties: tuple[tuple[int, int], ...]
    eps0: float
    energy: float  # the sum of all squared singular values
    complete: bool  # whether these are all of the table's modes
    coupling: float  # how far the modes are from eigenvectors of Σx, as the closed forms assume

    @classmethod
    def of(cls, table: Table, eps0: float) -> Self:
        """Decompose a table. Raises `InputError` if there is nothing in it to learn."""
        inputs = table.inputs
        if max(table.values.max(), -table.values.min()) > LARGEST:
            raise InputError(f"the table has values beyond {LARGEST:g}. Use larger units.")
        matrix = table.values.T if inputs is None else table.values.T @ inputs
        if not matrix.any():
            raise InputError(
                "the table is all zeros, as read or once centred, so it has no modes to learn."
            )
        modes = modes_of(matrix)
        v, coupling = modes.v, 0.0
        if inputs is not None:
            v = inputs @ modes.v
            turned = inputs.T @ v / np.sum(v**2, axis=0) - modes.v
            coupling = float(np.linalg.norm(turned, axis=0).max())
        complete = not is_large(matrix.shape) or len(modes.s) < LEADING
        energy = float(np.einsum("ij,ij->", matrix, matrix))
        learning = cls(modes.u, modes.s, v, modes.ties, eps0, energy, complete, coupling)
        if eps0 > CUTOFF * learning.final[0]:
            raise InputError(
                f"{eps0:g} is no small start for a first mode that ends at "
                f"{learning.final[0]:.3g}. Use at most {CUTOFF * learning.final[0] / 2:.0e}.",
                key="eps0",
            )
        return learning

    @property
    def exact(self) -> bool:
        """Whether the inputs leave the modes uncoupled."""
        return self.coupling < 1e-7

    @property
    def timed(self) -> bool:
        """Whether the closed forms give the modes' course. If not, times and strengths are NaN."""
        return self.coupling <= MAX_COUPLING

    @cached_property
    def gain(self) -> Array:
        """The inputs' variance along each mode: 1 for one-hot inputs."""
        return np.asarray(np.sum(self.v**2, axis=0))

    @property
    def final(self) -> Array:
        """Each mode's strength at the end."""
        return np.asarray(self.s / self.gain)

    @cached_property
    def times(self) -> theory.Transition:
        """When each mode is learned. NaN for one that is weaker than its start."""
        times = theory.transition(2, self.s, self.eps0, CUTOFF, gain=self.gain)
        rises = (self.final > 2 * self.eps0) & self.timed
        return theory.Transition(*(np.where(rises, part, np.nan) for part in times))

    def end(self, count: int) -> float:
        """A time by which the first `count` modes are learned."""
        return 1.1 * float(np.nanmax(self.times.t_tot[:count]))

    def strength(self, time: ArrayLike) -> Array:
        """Every mode's strength, (…, mode)."""
        time = np.asarray(time)[..., None]
        strength = theory.deep_strength(time, self.s, self.eps0, gain=self.gain)
        return strength if self.timed else np.full_like(strength, np.nan)

    def hidden(self, time: ArrayLike) -> Array:
        """Every item's hidden vector, up to a rotation, as (…, item, mode) (Eq. 7)."""
        return np.asarray(np.sqrt(self.strength(time))[..., None, :] * self.v)

    def predictions(self, time: ArrayLike) -> Array:
        """The network's output, (…, item, feature)."""
        return theory.predictions(self.v, self.strength(time), self.u)
