"""The model `routing`: one task, given in several input domains and asked for in several others."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import by_number
from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Routing(Model):
    """The table diag(`signal`), once for each route from an encoder to a decoder.

    An item's input is its row's one-hot pattern. Its context is its encoder's one-hot pattern, and
    then its decoder's. The items of the routes that are not trained are test items.
    """

    name = "routing"
    sampled = False

    n_domains: int = key(4, "The number of encoders, and of decoders.", ge=2, le=100)
    n_routes: int = key(2, "The decoders that each encoder trains with, from its own on.", ge=1)
    signal: float | dict[int, float] = key(
        3.0, "The task's singular value, or one for each of its modes, numbered from 1.", ge=0
    )

    def settle(self, folder: Path) -> Self:
        if self.n_routes > self.n_domains:
            fix = f"Use 1 to {self.n_domains}, or raise n_domains."
            raise InputError(f"there are only {self.n_domains} decoders. {fix}", key="n_routes")
        entries = self._signal.tolist()
        if not any(entries):
            raise InputError("0 leaves nothing to learn. Raise it.", key="signal")
        signal = dict(enumerate(entries, 1)) if len(entries) > 1 else entries[0]
        return super(Routing, replace(self, signal=signal)).settle(folder)

    @cached_property
    def _signal(self) -> Array:
        return np.array(by_number(self.signal, key="signal"))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_domains**2 * len(self._signal), len(self._signal)

    def draw(self, rng: np.random.Generator) -> Table:
        domains, rows = np.eye(self.n_domains), np.eye(len(self._signal))
        items = list(product(range(len(domains)), range(len(domains)), range(len(rows))))
        encoder, decoder, row = np.array(items).T
        untrained = (decoder - encoder) % self.n_domains >= self.n_routes
        return Table(
            (rows * self._signal)[row],
            tuple(f"{i + 1} to {j + 1}: {k + 1}" for i, j, k in items),
            inputs=rows[row],
            context=np.hstack([domains[encoder], domains[decoder]]),
            groups=(tuple(f"{i + 1} to {j + 1}" for i, j, _ in items),),
            test_items=untrained if untrained.any() else None,
        )
