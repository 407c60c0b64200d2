"""A Gaussian field on the user's own graph."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import GraphField
from semdyn.data.modes import signed
from semdyn.data.reading.options import CellKeys, Options
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import declared, key


@dataclass(frozen=True, kw_only=True)
class Graph(CellKeys, GraphField):
    """A Gaussian field on a graph whose nodes are the items. `settle` reads the edge list."""

    name = "graph"

    path: str | None = key(
        None, "The edge list, relative to the sweep file: two node names and an optional weight."
    )

    def settle(self, folder: Path) -> Self:
        if self.path is not None:
            from semdyn.data.reading.edge_list import read_edges

            options = Options(**{name: getattr(self, name) for name in declared(CellKeys)})
            graph = read_edges(self.path, folder, options)
            return replace(self, path=None, attachment=graph, **vars(CellKeys())).settle(folder)
        if not self.attachment:
            raise InputError("the graph model needs an edge list. Add its path.", key="path")
        return super().settle(folder)

    @property
    def _item_count(self) -> int:
        return len(self.attachment["names"])

    @cached_property
    def _template(self) -> Table:  # type: ignore[override]
        return Table(np.empty((0, 0)), tuple(self.attachment["names"].tolist()))

    def draw(self, rng: np.random.Generator) -> Table:
        return replace(super().draw(rng), item_names=self._template.item_names)

    @cached_property
    def _laplacian(self) -> tuple[Array, Array]:
        edges = self.attachment["edges"].astype(np.int64).tobytes()
        weights = self.attachment["weights"].astype(np.float64).tobytes()
        return _diagonalise(self._item_count, edges, weights)

    def _variances(self) -> Array:
        return 1 / (self._laplacian[0] + self.graph_sigma**-2)

    def _analyzers_at(self, indices: Array) -> Array:
        return signed(self._laplacian[1][:, indices])

    def _scale_modes(self, values: Array, factors: Array) -> Array:
        vectors = self._laplacian[1]
        return np.asarray(vectors @ (factors[:, None] * (vectors.T @ values)))


@lru_cache(maxsize=4)
def _diagonalise(items: int, edges: bytes, weights: bytes) -> tuple[Array, Array]:
    """Return the Laplacian's eigenvalues, in ascending order, and its eigenvectors.

    The arrays arrive as bytes so that they can key the cache, which a sweep's points share.
    """
    one, other = np.frombuffer(edges, dtype=np.int64).reshape(-1, 2).T
    laplacian = np.zeros((items, items))
    laplacian[one, other] = laplacian[other, one] = -np.frombuffer(weights)
    degrees = -laplacian.sum(axis=1)
    np.fill_diagonal(laplacian, degrees)
    # Lowering the constant vector's eigenvalue puts it first even in a disconnected graph.
    laplacian -= degrees.max() / items
    values, vectors = np.linalg.eigh(laplacian)
    values[0] = 0
    # Ties are made exact, so that nothing depends on the basis that LAPACK picks within one.
    distinct = np.diff(values, prepend=-np.inf) > 1e-13 * degrees.max()
    return values[distinct][np.cumsum(distinct) - 1], vectors
