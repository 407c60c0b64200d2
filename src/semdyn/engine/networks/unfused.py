"""torch's fused layers in plain operations, since neither `vmap` nor the compiler can take them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

# Takes the drive from the input, the drive from the last output, and the state. Returns the next
# state, whose first tensor is the output.
Cell: TypeAlias = Callable[[Tensor, Tensor, Sequence[Tensor]], list[Tensor]]


def _tanh(given: Tensor, fed_back: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    return [torch.tanh(given + fed_back)]


def _relu(given: Tensor, fed_back: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    return [torch.relu(given + fed_back)]


def _gru(given: Tensor, fed_back: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    new, old = given.chunk(3, -1), fed_back.chunk(3, -1)
    reset, update = torch.sigmoid(new[0] + old[0]), torch.sigmoid(new[1] + old[1])
    candidate = torch.tanh(new[2] + reset * old[2])
    return [candidate + update * (state[0] - candidate)]


def _lstm(given: Tensor, fed_back: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    write, keep, candidate, read = (given + fed_back).chunk(4, -1)
    memory = torch.sigmoid(keep) * state[1] + torch.sigmoid(write) * torch.tanh(candidate)
    return [torch.sigmoid(read) * torch.tanh(memory), memory]


def _step(
    cell: Cell,
    inputs: Tensor,
    state: Tensor | Sequence[Tensor],
    reading: Tensor,
    feedback: Tensor,
    reading_bias: Tensor | None = None,
    feedback_bias: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Stand in for `torch.gru_cell` and its relatives."""
    parts = [state] if isinstance(state, Tensor) else state
    drives = linear(inputs, reading, reading_bias), linear(parts[0], feedback, feedback_bias)
    new = cell(*drives, parts)
    return new[0] if isinstance(state, Tensor) else tuple(new)


def _sequence(
    cell: Cell,
    inputs: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Stand in for `torch.gru` and its relatives."""
    starts = [state] if isinstance(state, Tensor) else state
    directions, time = 1 + bidirectional, int(batch_first)
    each = len(weights) // (layers * directions)
    ticks, ends = list(inputs.unbind(time)), []
    for layer in range(layers):
        if layer:
            ticks = [torch.dropout(tick, dropout, training) for tick in ticks]
        passes = []
        for index, order in enumerate((1, -1)[:directions], layer * directions):
            reading, feedback, *rest = weights[index * each : (index + 1) * each]
            biases = rest[:2] if has_biases else (None, None)
            now, outputs = [start[index] for start in starts], []
            for tick in ticks[::order]:
                now = cell(
                    linear(tick, reading, biases[0]), linear(now[0], feedback, biases[1]), now
                )
                if len(rest) % 2:  # an LSTM's projection
                    now[0] = linear(now[0], rest[-1])
                outputs.append(now[0])
            passes.append(outputs[::order])
            ends.append(now)
        ticks = [torch.cat(both, -1) for both in zip(*passes, strict=True)]
    return torch.stack(ticks, time), *(torch.stack(part) for part in zip(*ends, strict=True))


_CELLS = {"rnn_tanh": _tanh, "rnn_relu": _relu, "gru": _gru, "lstm": _lstm}
_PLAIN: dict[Any, Callable[..., Any]] = {
    **{getattr(torch, name): partial(_sequence, cell) for name, cell in _CELLS.items()},
    **{getattr(torch, f"{name}_cell"): partial(_step, cell) for name, cell in _CELLS.items()},
}


class _PlainRecurrence(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A packed sequence has its lengths, which are integers, where others have their state.
        if func in _PLAIN and not kwargs and getattr(args[1], "dtype", None) != torch.int64:
            return _PLAIN[func](*args)
        return func(*args, **(kwargs or {}))


@contextmanager
def unfused() -> Iterator[None]:
    """Compute recurrent layers and attention from products and elementwise functions."""
    with sdpa_kernel(SDPBackend.MATH), _PlainRecurrence():
        yield
