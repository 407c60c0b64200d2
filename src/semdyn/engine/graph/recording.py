"""Runs a function under torch's dispatcher to record its graph, and checks the graph against it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from semdyn.arrays import Array
from semdyn.engine.dynamics.ops import EagerOps
from semdyn.engine.graph import rules
from semdyn.engine.graph.entries import Entries
from semdyn.engine.graph.nodes import (
    MAX_ENTRIES,
    MAX_LOOPS,
    TOO_LARGE,
    TOO_LONG,
    Node,
    NodeBuilder,
    Unsupported,
)
from semdyn.engine.graph.program import TensorGraph, matrix_shape
from semdyn.engine.graph.scheduling import scheduled

# The largest difference from eager torch, relative to the largest entry of the same output.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3}

# These share their argument's memory, although torch does not mark them as views.
UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
# These read only their argument's shape.
SHAPE_ONLY = {"empty_like", "zeros_like", "ones_like", "full_like", "is_same_size"}
SHAPE_ONLY |= {"new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"}
# These only move the entries of their first argument, or add zeros. So they can be run on the ids.
MOVES = {"clone", "cat", "stack", "flip", "roll", "repeat", "index", "index_select"}
MOVES |= {"slice_backward", "select_backward", "diagonal_backward", "constant_pad_nd"}
COPIES = {"_to_copy", "copy", "fill"}
# These only choose among their arguments' entries or positions, and so are exact in any dtype.
SELECTIONS = {"where", "masked_fill", "gather", "argmax", "argmin", "max", "min", "any", "all"}
READS_VALUES = "it reads a tensor's values in Python, as `if`, `.item()` and `.numpy()` do"


def _storage(tensor: Tensor) -> int:
    if tensor.layout != torch.strided:
        raise Unsupported("it uses a sparse tensor")
    return int(tensor.untyped_storage()._cdata)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Recording(TorchDispatchMode):
    """Lets each of torch's operations run, and adds it to a graph if it depends on an input.

    Memory that depends on an input has a *shadow*: an array of the same length, with the id of each
    number in it. A tensor's ids lie in the shadow at the tensor's own offset and strides. So views
    need no rules, and a change in place is seen through every view, just as in torch. All other
    memory is constant, and its numbers are simply read when they meet a traced one.
    """

    def __init__(self, inputs: Sequence[Tensor], dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.builder, self.dtype = NodeBuilder(), dtype
        self.entries = Entries(self.builder)
        self.refusal: Unsupported | None = None  # kept, since the function might catch it
        self._rules = rules.ArrayRules(self.entries)
        self._shadows: dict[int, Array] = {}
        # The memory that the function has allocated. It is held, so that no address is used twice.
        self._allocated: dict[int, Tensor] = {}
        self._decomposing: list[str] = []
        for index, tensor in enumerate(inputs):
            node = self.builder.node("input", (), matrix_shape(tensor.shape), index)
            self._write(tensor, self.entries.ids(node).reshape(tensor.shape))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes over a second

    def node(self, tensor: Tensor) -> Node:
        """Return a tensor as the node of an output."""
        return self.entries.node(self._ids(tensor).reshape(matrix_shape(tensor.shape)))

    def _is_traced(self, tree: Any) -> bool:
        return any(_storage(tensor) in self._shadows for tensor in _tensors(tree))

    def _shadow_view(self, tensor: Tensor) -> Array:
        shadow = self._shadows[_storage(tensor)][int(tensor.storage_offset()) :]
        strides = [stride * shadow.itemsize for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(shadow, tensor.shape, strides)

    def _ids(self, tensor: Tensor) -> Array:
        if tensor.numel() > MAX_ENTRIES:
            raise Unsupported(TOO_LARGE)
        if self._is_traced(tensor):
            return self._shadow_view(tensor).copy()
        if tensor.is_complex():
            raise Unsupported("it uses complex numbers")
        if not tensor.numel():
            return np.zeros(tensor.shape, dtype=np.int64)
        values = tensor.detach().double().numpy()
        matrix = values.reshape(matrix_shape(values.shape))
        return self.entries.ids(self.builder.constant(matrix)).reshape(values.shape)

    def _write(self, tensor: Tensor, ids: Array) -> None:
        """Record a tensor's new entries. The rest of its memory keeps the constants that it had."""
        if not self._is_traced(tensor):
            length = tensor.untyped_storage().nbytes() // tensor.element_size()
            shadow = np.zeros(length, dtype=np.int64)
            if tensor.numel() < length:
                whole = tensor.as_strided([length], [1], 0).clone()
                whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).zero_()
                shadow[:] = self._ids(whole)
            self._shadows[_storage(tensor)] = shadow
        self._shadow_view(tensor)[...] = ids

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        try:
            return self._record(func, args, kwargs or {})
        except Unsupported as refusal:
            self.refusal = refusal
            raise

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
            raise Unsupported("it draws random numbers")
        if func.is_view or name in UNMARKED_VIEWS or torch.Tag.inplace_view in func.tags:
            return self._view(func, name, args, kwargs)
        changed = _changed(func, args, kwargs)
        if any(_storage(tensor) not in self._allocated for tensor in changed):
            raise Unsupported("it changes a parameter, a buffer or an argument in place")
        ids = None
        if self._is_traced((args, kwargs)) and name not in SHAPE_ONLY:
            pure = _out_of_place(func, name) if changed else func
            name = pure.overloadpacket.__name__
            ids = self._lower(pure, name, args, kwargs)
        result = func(*args, **kwargs)
        self._allocated |= {_storage(tensor): tensor for tensor in _tensors(result)}
        if ids is not None:
            for tensor, part in zip(tree_leaves(result), tree_leaves(ids), strict=True):
                if tensor is not None:
                    self._check_dtype(name, tensor.dtype, args)
                    self._write(tensor, part)
        return result

    def _view(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        traced, dtype = self._is_traced((args, kwargs)), args[0].dtype
        if traced and name in ("resize_", "resize_as_", "set_", "_neg_view"):
            raise self._unknown(name)
        result = func(*args, **kwargs)
        if traced and any(view.dtype != dtype for view in _tensors(result)):
            raise Unsupported("it reads a tensor's bits as another dtype")
        if name == "lift_fresh":  # the result of `torch.tensor`
            self._allocated[_storage(result)] = result
        return result

    def _lower(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Add an operation to the graph, and return the ids of its results."""
        if torch.Tag.data_dependent_output in func.tags:
            raise Unsupported(READS_VALUES)
        if name == "constant_pad_nd":
            filler = self._ids(torch.tensor(args[2] if len(args) > 2 else 0, dtype=args[0].dtype))
            args = args[0], args[1], int(filler)
        if name in MOVES and not self._is_traced((args[1:], kwargs)):
            first = tree_map_only(Tensor, lambda x: torch.tensor(self._ids(x)), args[0])
            return func(first, *args[1:], **kwargs).numpy()
        if name in COPIES or name == "zero":
            return self._copied(name, args, kwargs)
        if name == "index_put" and _is_masked_fill(*args):
            name, args = "masked_fill", (args[0], args[1][0], args[2])
        if not _has_rule(name):
            return self._decomposed(func, name, args, kwargs)
        rule = rules.ELEMENTWISE.get(name) or rules.LOGICAL.get(name)
        if not all(tensor.numel() for tensor in _tensors((args, kwargs))):
            raise Unsupported("it computes with an empty tensor")
        ids, keyword_ids = tree_map_only(Tensor, self._ids, (args, kwargs))
        try:
            if rule is None:
                return getattr(self._rules, name)(*ids, **keyword_ids)
            return self._rules.elementwise(rule, *ids, **keyword_ids)
        except (NotImplementedError, TypeError):  # a form of the operation that its rule lacks
            raise self._unknown(name) from None

    def _copied(self, name: str, args: Any, kwargs: dict[str, Any]) -> Array:
        """Return the ids of a copy, or of the number with which a tensor is filled."""
        source = 0.0 if name == "zero" else args[0 if name == "_to_copy" else 1]
        dtype = kwargs.get("dtype") or args[0].dtype
        if not (isinstance(source, Tensor) and self._is_traced(source)):
            return self._ids(torch.as_tensor(source, dtype=dtype))
        if dtype == torch.bool:
            return self._rules.elementwise(lambda x: x.select(1, 0), self._ids(source))
        if source.dtype.is_floating_point and dtype not in (source.dtype, self.dtype):
            raise Unsupported(f"it converts {_name(source.dtype)} numbers to {_name(dtype)}")
        return self._ids(source)

    def _decomposed(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Record an operation as the simpler ones into which torch can rewrite it."""
        if name in self._decomposing:
            raise self._unknown(name)
        self._decomposing.append(name)
        with self:
            result = decomposition_table.get(func, func.decompose)(*args, **kwargs)
        if result is NotImplemented:
            raise self._unknown(name)
        self._decomposing.pop()
        return tree_map_only(Tensor, self._ids, result)

    def _unknown(self, name: str) -> Unsupported:
        outermost = self._decomposing[0] if self._decomposing else name
        return Unsupported(f"it uses `{outermost.strip('_')}`, which the compiler does not know")

    def _check_dtype(self, name: str, dtype: torch.dtype, args: Any) -> None:
        """Refuse a result that torch rounds otherwise than the graph, which has one precision."""
        if dtype == self.dtype or name in COPIES | MOVES | SELECTIONS:
            return
        if dtype == torch.bool:
            exact = name in rules.LOGICAL or name == "mul"
        else:
            exact = name == "sum" and (args[0].dtype, dtype) == (torch.bool, torch.int64)
        if not exact and _has_rule(name):  # the parts of a decomposition have been checked
            raise Unsupported(f"it computes in {_name(dtype)}, and not in {_name(self.dtype)}")


def _has_rule(name: str) -> bool:
    return name in rules.ELEMENTWISE or name in rules.LOGICAL or name in rules.ON_ARRAYS


def _is_masked_fill(x: Tensor, indices: Sequence[Any], value: Tensor, add: bool = False) -> bool:
    """Return whether the arguments of `index_put` are those of `x[mask] = number`."""
    mask = indices[0]
    fits = mask is not None and mask.dtype == torch.bool and mask.shape == x.shape
    return fits and value.ndim == 0 and not add


def _changed(func: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    """Return the tensors that an operation writes to."""
    parameters = func._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return _tensors([given.get(p.name) for p in parameters if p.alias_info and p.is_write])


def _out_of_place(func: Any, name: str) -> Any:
    """Return the operation that computes what an in-place one writes, such as `add` for `add_`."""
    packet = getattr(torch.ops.aten, name.removesuffix("_"), None)
    if not name.endswith("_") or packet is None:
        raise Unsupported(f"it uses `{name}` to write into a tensor, as `out=` does")
    return getattr(packet, func._overloadname, None) or getattr(packet, packet.overloads()[0])


class NoReading(TorchFunctionMode):
    """Refuses the ways out of a tensor that do not pass the dispatcher."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__name__", "") in ("tolist", "numpy", "__array__", "__dlpack__"):
            self._recording.refusal = Unsupported(READS_VALUES)
            raise self._recording.refusal
        return func(*args, **(kwargs or {}))


def checked_trace(
    function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor]
) -> tuple[TensorGraph, Array]:
    """Do what `engine.graph.trace` describes."""
    (dtype,) = {example.dtype for example in examples if example.is_floating_point()}
    inputs = _copies(examples)
    recording = Recording(inputs, dtype)
    with NoReading(recording), recording:
        try:
            outputs = function(*inputs)
        except Exception:
            if recording.refusal is None:
                raise
    if recording.refusal is not None:
        raise recording.refusal
    graph, constants = scheduled(recording.builder, [recording.node(x) for x in outputs])
    if graph.loops > MAX_LOOPS:
        raise Unsupported(TOO_LONG)
    row = torch.tensor(constants, dtype=dtype)[None]
    _compare(graph, row, examples, outputs)
    others = _varied(examples)
    _compare(graph, row, others, function(*_copies(others)))
    return graph, constants


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors]


def _varied(examples: Sequence[Tensor]) -> list[Tensor]:
    """Return the examples with each entry shrunk by a factor of its own, which keeps its sign."""
    rng, varied = np.random.default_rng(0), _copies(examples)
    for tensor in varied:
        if tensor.is_floating_point():
            tensor *= torch.tensor(rng.uniform(0.5, 1, tensor.shape))
    return varied


def _compare(
    graph: TensorGraph, constants: Tensor, inputs: Sequence[Tensor], expected: Sequence[Tensor]
) -> None:
    """Raise `Unsupported` unless the graph gives the outputs that the function gave."""
    dtype = constants.dtype
    matrices = [x.detach().to(dtype).reshape(matrix_shape(x.shape)) for x in inputs]
    found = graph.run(EagerOps(torch, torch.sigmoid), matrices, constants)
    wanted = [x.detach().to(dtype).reshape(matrix_shape(x.shape)) for x in expected]
    # An output that is zero but for rounding has errors of the other outputs' size.
    scales = [float(x.nan_to_num(0, 0, 0).abs().max()) for x in wanted]
    noise = 100 * torch.finfo(dtype).eps * max(scales)
    for ours, theirs, scale in zip(found, wanted, scales, strict=True):
        allowed = TOLERANCES[dtype] * scale + noise
        if not torch.allclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True):
            raise Unsupported(
                "its traced form gives other numbers than torch. "
                "It may keep a state between calls, or draw noise outside torch"
            )
