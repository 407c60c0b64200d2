"""Gaussian fields on graphs in which the items are leaves, joined through latent nodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import GraphField, VariableSize, squarest_factors
from semdyn.data.limits import check_items
from semdyn.data.tree import RegularTree, TreeField, wavelets
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.theory import graph_tree_eigenvalues


@dataclass(frozen=True, kw_only=True)
class GraphTree(RegularTree, GraphField):
    """A Gaussian field on a tree, whose leaves are the items."""

    name = "graph_tree"

    def _level_variances(self) -> Array:
        return graph_tree_eigenvalues(self._branching, self.graph_sigma)


@dataclass(frozen=True, kw_only=True)
class Clusters(VariableSize, TreeField, GraphField):
    """Separate clusters of equal size, each a latent hub joined to its items.

    Level 0 is the mean, level 1 tells clusters apart, and level 2 tells items apart within a
    cluster. Levels 0 and 1 have the same singular value.
    """

    name = "clusters"
    _derived_keys = ("n_clusters",)

    n_clusters: int | None = key(
        None,
        "Number of clusters: the largest divisor of `n_items` up to its root, or 4 without "
        "`n_items`. Without `n_items`, a cluster has 4 items.",
        ge=2,
    )

    def _settle_items(self) -> Self:
        items, count = self.n_items, self.n_clusters
        if items is None:
            items = 16 if count is None else 4 * count
        check_items(items, key="n_clusters")
        if count is None:
            count = max(2, squarest_factors(items)[0])
        if items % count or items < 2 * count:
            below = max(2, items // count) * count
            raise InputError(
                f"{items} items do not make {count} equal clusters of at least 2. "
                f"Use {below} or {below + count} items, or change n_clusters.",
                key="n_items",
            )
        return replace(self, n_items=items, n_clusters=count)

    @property
    def _branching(self) -> tuple[int, ...]:
        assert self.n_clusters is not None, "the model is not settled"
        return self.n_clusters, self._item_count // self.n_clusters

    def _level_variances(self) -> Array:
        return graph_tree_eigenvalues(self._branching[1:], self.graph_sigma)[[0, 0, 1]]


@dataclass(frozen=True, kw_only=True)
class Crosscut(RegularTree, GraphField):
    """A tree, and for each j one more latent node that joins the j-th item of every family.

    The contrasts between those groups span all branches, as sex spans species. They leave the
    tree's last level and form one more level after it.
    """

    name = "crosscut"

    def _settle_items(self) -> Self:
        settled = super()._settle_items()
        if settled.levels == 1:
            raise InputError(
                "a tree of one level has no branches to cut across. Use at least 2 levels.",
                key="levels",
            )
        return settled

    def _multiplicities(self) -> Array:
        counts, spanning = super()._multiplicities(), self._branching[-1] - 1
        return np.append(counts[:-1], [counts[-1] - spanning, spanning])

    def _level_variances(self) -> Array:
        tree = 1 / graph_tree_eigenvalues(self._branching, self.graph_sigma)
        # No edge joins the two kinds of latent node, so their precisions add. In the circuit of
        # `graph_tree_eigenvalues`, a mode that sums to zero over a group grounds the group's node.
        # Only the mean and the contrasts between groups do not.
        leak, members = self.graph_sigma**-2, self._item_count // self._branching[-1]
        across = np.ones(len(tree) + 1)
        across[[0, -1]] = leak / (members + leak)
        return np.asarray(1 / (np.append(tree, tree[-1]) + across))

    def _analyzers_at(self, indices: Array) -> Array:
        """Build each analyzer as a wavelet over families times one over positions in a family."""
        children = self._branching[-1]
        families = self._item_count // children
        family, place = np.divmod(indices - families, children - 1)
        upper = indices < families
        between = wavelets(self._branching[:-1], np.where(upper, indices, (family + 1) % families))
        within = wavelets((children,), np.where(upper, 0, place + 1))
        return np.asarray(between[:, None] * within).reshape(self._item_count, len(indices))

    def _scale_modes(self, values: Array, factors: Array) -> Array:
        last, spanning = factors[self._level_starts[-2:]]
        shape = (-1, self._branching[-1], values.shape[1])
        groups = values.reshape(shape).mean(axis=0)
        result = super()._scale_modes(values, factors).reshape(shape)
        result += (spanning - last) * (groups - groups.mean(axis=0))
        return result.reshape(values.shape)
