"""Turns nodes into a `TensorGraph`: chooses how each matrix lies in memory, and which are stored.

The compiler's vectors run along a matrix's rows, so elementwise work is fast only where all
operands lie the same way. But a product costs the same as AB or as (BᵀAᵀ)ᵀ. So each node is
computed either as it is or *flipped*, as its transpose, and most of torch's transposes vanish.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.graph.nodes import Node, NodeBuilder
from semdyn.engine.graph.program import ELEMENTWISE, REDUCTIONS, Instruction, TensorGraph

VECTOR = 4  # the numbers in a vector, fixed so that every processor gets the same graph
COSTLY = 30  # an elementwise operation of more effort is slow inside a product's loop
DEEPEST = 40  # a longer chain of operations is cut, since the compiler follows it by recursion


def scheduled(builder: NodeBuilder, outputs: Sequence[Node]) -> tuple[TensorGraph, Array]:
    """Return the graph that computes some nodes, and its constants."""
    oriented = _oriented(builder, outputs)
    nodes = _needed(oriented[0].builder, oriented)
    stored, index = _stored(nodes, oriented), {node: n for n, node in enumerate(nodes)}
    steps = []
    constants: list[Array] = []
    for node in nodes:
        detail = node.detail
        if node.operation == "constant":
            detail = len(constants)
            constants.append(node.builder.constants[node.detail])
        operands = tuple(index[operand] for operand in node.operands)
        steps.append(Instruction(node.operation, operands, node.shape, detail, node in stored))
    shapes = tuple(step.shape for step in steps if step.operation == "constant")
    flat = np.concatenate(constants, axis=None) if constants else np.zeros(1)
    return TensorGraph(tuple(steps), tuple(index[node] for node in oriented), shapes), flat


def _needed(builder: NodeBuilder, outputs: Sequence[Node]) -> list[Node]:
    """Return the nodes on which the outputs depend, in order."""
    needed = set(outputs)
    for node in reversed(builder.nodes.values()):
        if node in needed:
            needed.update(node.operands)
    return [node for node in builder.nodes.values() if node in needed]


def _flips(nodes: Sequence[Node], outputs: Sequence[Node]) -> dict[Node, bool]:
    """Choose which nodes are computed flipped.

    Nodes that share a loop should lie the same way, so each choice spreads to such neighbours.
    Inputs and outputs lie as the caller has them. The other choices are made at the products.
    """
    neighbours: dict[Node, list[tuple[Node, bool]]] = defaultdict(list)
    for node in nodes:
        for operand in node.operands:
            same_loop = node.operation in ELEMENTWISE and operand.size == node.size
            if same_loop or node.operation in ("transpose", "part", "join"):
                opposite = node.operation == "transpose"
                neighbours[node].append((operand, opposite))
                neighbours[operand].append((node, opposite))
    flipped: dict[Node, bool] = {}

    def spread(first: Node, flip: bool) -> None:
        queue = [(first, flip)]
        for node, choice in queue:
            if node not in flipped:
                flipped[node] = choice
                queue += [(other, choice != opposite) for other, opposite in neighbours[node]]

    def cost(product: Node, flip: bool) -> float:
        """Count the vector operations, and those of repacking a right factor that lies badly."""
        rows, columns = product.shape[::-1] if flip else product.shape
        right = product.operands[0 if flip else 1]
        repacked = right.size if flipped.get(right, flip) != flip else 0
        return rows * math.ceil(columns / VECTOR) * product.operands[0].shape[1] + 4 * repacked

    for node in [*outputs, *(node for node in nodes if node.operation == "input")]:
        spread(node, False)
    for node in nodes:
        if node.operation == "product":
            spread(node, cost(node, True) < cost(node, False))
    for node in nodes:
        spread(node, node.shape[0] > node.shape[1])
    return flipped


def _oriented(builder: NodeBuilder, outputs: Sequence[Node]) -> list[Node]:
    """Build the graph anew, with each node computed as `_flips` says. Return its outputs."""
    nodes = _needed(builder, outputs)
    flipped, new = _flips(nodes, outputs), NodeBuilder()
    rebuilt: dict[Node, Node] = {}  # each has the value of the old node, perhaps as a transpose
    for node in nodes:
        operation, detail, operands = (
            node.operation,
            node.detail,
            [rebuilt[x] for x in node.operands],
        )
        flip = flipped[node] and node.size > 1
        if operation in REDUCTIONS:
            flip = operands[0].operation == "transpose"
        if operation == "transpose":
            rebuilt[node] = operands[0].T
        elif operation == "broadcast":
            rebuilt[node] = operands[0].broadcast(node.shape)
        elif operation == "constant":
            values = builder.constants[detail]
            rebuilt[node] = new.constant(values.T).T if flip else new.constant(values)
        elif not flip or operation in ("input", "reshape"):
            rebuilt[node] = new.node(operation, tuple(operands), node.shape, detail)
        else:
            if operation == "product":
                operands.reverse()
            elif operation == "part":
                detail = detail[::-1]
            elif detail is not None:  # an axis
                detail = -3 - detail
            transposes = tuple(operand.T for operand in operands)
            rebuilt[node] = new.node(operation, transposes, node.shape[::-1], detail).T
    return [rebuilt[node] for node in outputs]


def _stored(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """Choose the nodes that get a loop of their own. Each other one is fused into its user's loop.

    A node is stored if several loops need it, since each would compute it again. A loop can hold
    one matrix product, but not together with a reduction or a costly function.
    """
    # The loops that need each node, named by their last node, and the node's distance from it.
    loops: dict[Node, set[Node | None]] = defaultdict(set, {node: {None} for node in outputs})
    depths: dict[Node, int] = defaultdict(int)
    users = Counter(operand for node in nodes for operand in set(node.operands))
    stored, occupied = set(), {node for node in nodes if node.operation in REDUCTIONS}
    for node in reversed(nodes):
        computed = node.operation == "product" or node.operation in ELEMENTWISE
        shared = len(loops[node]) > 1 or depths[node] > DEEPEST
        crowded = node.operation == "product" and loops[node] & occupied
        if (computed and node.size > 1 and shared) or crowded:
            stored.add(node)
        elif node.operation == "product":
            occupied |= {loop for loop in loops[node] if loop is not None}
        fused = computed and node not in stored and None not in loops[node]
        for operand in node.operands:
            if _needs_in_memory(node, operand, users):
                loops[operand] |= {node, operand}
            else:
                loops[operand] |= loops[node] if fused else {node}
                depths[operand] = max(depths[operand], depths[node] + 1 if fused else 0)
    return stored


def _needs_in_memory(node: Node, operand: Node, users: Counter[Node]) -> bool:
    """Return whether a node reads an operand from memory, and cannot compute it in its own loop."""
    if node.operation in ELEMENTWISE:
        costly = ELEMENTWISE[node.operation].effort > COSTLY
        return operand.shape != node.shape or (costly and _ends_a_product(operand, users))
    return node.operation not in ("join", *REDUCTIONS)


def _ends_a_product(node: Node, users: Counter[Node], steps: int = 3) -> bool:
    """Return whether a node is a product, or would be fused into the loop of one."""
    if node.operation in ELEMENTWISE and steps:
        return any(users[x] == 1 and _ends_a_product(x, users, steps - 1) for x in node.operands)
    return node.operation == "product"
