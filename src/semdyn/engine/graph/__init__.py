"""Turns plain torch code into a `TensorGraph`: plain data, which runs on any `Ops` and so compiles.

    graph, constants = trace(lambda w, x: [torch.tanh(w @ x)], [weights, inputs])
    (hidden,) = graph.run(xp, [weights, inputs], row_of_constants)

The function runs once, while `recording` watches each operation that reaches torch's kernels. Those
of a backward pass do too, so torch does all the differentiating. `rules` rewrites the arithmetic as
`nodes`, which are operations on matrices. `entries` follows each number through views, copies and
in-place changes. `scheduling` then chooses how matrices lie in memory and which are stored, and
makes the `TensorGraph` of `program`. Only `recording` imports torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

from semdyn.arrays import Array
from semdyn.engine.graph.nodes import Unsupported
from semdyn.engine.graph.program import TensorGraph, matrix_shape

__all__ = ["TensorGraph", "Unsupported", "matrix_shape", "trace"]


def trace(
    function: Callable[..., Sequence[Any]], examples: Sequence[Any]
) -> tuple[TensorGraph, Array]:
    """Trace a function of tensors, and check the graph against it.

    Args:
        function: Takes tensors, and returns a sequence of tensors. It may call autograd.
        examples: Its arguments, on the CPU. They fix the shapes and the dtype. The check uses their
            values, which should be unremarkable.

    Returns:
        The graph, and its constants: the function's own numbers and tensors as one flat array.
        Functions that differ only in these have equal graphs.

    Raises:
        Unsupported: If no graph can stand for the function. The message tells its author why.
    """
    from semdyn.engine.graph.recording import checked_trace

    return checked_trace(function, examples)
