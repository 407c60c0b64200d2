"""Follows single numbers through views, copies and in-place changes.

Every entry of every computed node has an id. A traced tensor is known by the array of its entries'
ids, so whatever only moves numbers about needs no rule: it moves their ids in the same way. When a
tensor is next computed with, `Entries.node` works out which view of which nodes its ids spell.
"""

from itertools import pairwise, product

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.graph.nodes import MAX_LOOPS, TOO_LONG, Node, NodeBuilder, Unsupported


class Entries:
    """Converts between nodes and matrices of ids. The id 0 is the number 0, which padding adds."""

    def __init__(self, builder: NodeBuilder) -> None:
        self.builder = builder
        self._owners: list[Node] = []
        self._starts = [0]  # the first id of each owner, and then the next free one
        self._first: dict[Node, int] = {}
        self.ids(builder.literal(0))

    def ids(self, node: Node) -> Array:
        """Return the ids of a node's entries. A view has those of the node that it shows."""
        match node.operation:
            case "transpose":
                return self.ids(node.operands[0]).T
            case "broadcast":
                return np.broadcast_to(self.ids(node.operands[0]), node.shape)
            case "reshape":
                return self.ids(node.operands[0]).reshape(node.shape)
            case "part":
                top, left = node.detail
                return self.ids(node.operands[0])[top:, left:][: node.shape[0], : node.shape[1]]
            case "join":
                return np.concatenate([self.ids(part) for part in node.operands], node.detail)
        if node not in self._first:
            self._first[node] = self._starts[-1]
            self._owners.append(node)
            self._starts.append(self._starts[-1] + node.size)
        return self._first[node] + np.arange(node.size).reshape(node.shape)

    def node(self, ids: Array) -> Node:
        """Return a node whose entries are those of a matrix of ids."""
        shape = ids.shape[0], ids.shape[1]
        if shape[0] > 1 and (ids == ids[:1]).all():
            return self.node(ids[:1]).broadcast(shape)
        if shape[1] > 1 and (ids == ids[:, :1]).all():
            return self.node(ids[:, :1]).broadcast(shape)
        view = self._view(ids)
        return self._joined(ids) if view is None else view

    def _owner_indices(self, ids: Array) -> Array:
        return np.searchsorted(self._starts, ids, side="right") - 1

    def _view(self, ids: Array) -> Node | None:
        """Return the ids as a block or a reshaped stretch of one node, if they are that."""
        owner = self._owners[int(self._owner_indices(ids[0, 0]))]
        whole = self.ids(owner)
        top, left = divmod(int(ids[0, 0] - whole[0, 0]), owner.shape[1])
        for transposed in (False, True):
            wanted = ids.T if transposed else ids
            rows, columns = wanted.shape
            if np.array_equal(whole[top : top + rows, left : left + columns], wanted):
                block = owner.part((rows, columns), top, left)
                return block.T if transposed else block
        for by_columns, transposed in product((False, True), repeat=2):
            wanted, flat = ids.T if transposed else ids, whole.ravel("F" if by_columns else "C")
            start = left * len(whole) + top if by_columns else top * owner.shape[1] + left
            if np.array_equal(flat[start : start + ids.size], wanted.ravel()):
                stretch = owner.T if by_columns else owner
                if ids.size < owner.size:
                    stretch = stretch.reshaped((1, owner.size)).part((1, ids.size), 0, start)
                stretch = stretch.reshaped((wanted.shape[0], wanted.shape[1]))
                return stretch.T if transposed else stretch
        return None

    def _joined(self, ids: Array) -> Node:
        """Cut a matrix of ids along the axis that gives the fewest pieces, and join their nodes."""
        options = [(self._cuts(ids), -2), (self._cuts(ids.T), -1)]
        if not any(cuts for cuts, _ in options):  # evenly spaced ids, such as those of a diagonal
            options = [(list(range(1, ids.shape[axis])), axis) for axis in (-2, -1)]
        cuts, axis = min((option for option in options if option[0]), key=lambda o: len(o[0]))
        if len(cuts) > MAX_LOOPS:
            raise Unsupported(TOO_LONG)
        pieces = tuple(self.node(piece) for piece in np.split(ids, cuts, axis))
        return self.builder.node("join", pieces, (ids.shape[0], ids.shape[1]), axis)

    def _cuts(self, ids: Array) -> list[int]:
        """Return the rows at which the ids pass to another node, or else change their spacing."""
        cuts = np.flatnonzero(np.diff(self._owner_indices(ids), axis=0).any(axis=1)) + 1
        if len(cuts):
            return cuts.tolist()
        changes = [0]
        for row, (step, next_step) in enumerate(pairwise(np.diff(ids, axis=0)), start=2):
            if row > changes[-1] + 1 and not np.array_equal(step, next_step):
                changes.append(row)
        return changes[1:]
