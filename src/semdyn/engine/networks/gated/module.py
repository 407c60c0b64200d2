"""Gated linear networks, after Saxe, Sodhani and Lewallen (2022)."""

import math

import torch
from torch import Tensor, nn


def gated(
    n_inputs: int,
    n_features: int,
    n_context: int,
    hidden: int = 8,
    routed: bool = False,
    eps0: float = 1e-4,
    aligned: bool = False,
) -> nn.Module:
    """Return a network of linear pathways, whose gates are the table's context columns.

    Args:
        hidden: The units in each hidden layer of a pathway.
        routed: Whether the context picks an encoder and a decoder, or else a private pathway.
        eps0: The strength at which an aligned pathway starts.
        aligned: Whether each layer starts as a multiple of I. Otherwise it is Gaussian, and its
            units' weights to an input or an output have that length on average.
    """
    if not n_context or (routed and n_context % 2):
        raise ValueError("the table needs context columns: if routed, encoders and then decoders")
    if hidden < 1 or not 0 < eps0 <= 1e6:
        raise ValueError("hidden must be at least 1, and eps0 above 0 and at most 1e6")
    size: float = eps0 ** (1 / 3 if routed else 1 / 2)

    def start(count: int, rows: int, columns: int) -> Tensor:
        if aligned:
            return size * torch.eye(rows, columns).repeat(count, 1, 1)
        return size / math.sqrt(hidden) * torch.randn(count, rows, columns)

    count = n_context // 2 if routed else n_context
    encoders, decoders = start(count, hidden, n_inputs), start(count, n_features, hidden)
    if routed:
        return Routes(encoders, start(1, hidden, hidden)[0], decoders)
    shared = Pathways(start(1, hidden, n_inputs), start(1, n_features, hidden))
    return Contexts(shared, Pathways(encoders, decoders))


class Pathways(nn.Module):
    """Pathways of two layers, each with its own gate. Weights are (pathway, to, from)."""

    def __init__(self, encoders: Tensor, decoders: Tensor) -> None:
        super().__init__()
        self.encoders, self.decoders = nn.Parameter(encoders), nn.Parameter(decoders)

    def forward(self, x: Tensor, gates: Tensor) -> Tensor:
        hidden: Tensor = (x @ self.encoders.flatten(0, 1).T).unflatten(1, (len(self.encoders), -1))
        return (gates[:, :, None] * hidden).flatten(1) @ self.decoders.mT.flatten(0, 1)


class Contexts(nn.Module):
    """A shared pathway that is always on, beside a private one for each context."""

    def __init__(self, shared: Pathways, private: Pathways) -> None:
        super().__init__()
        self.shared, self.private = shared, private

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        outputs: Tensor = self.shared(x, torch.ones_like(x[:, :1])) + self.private(x, context)
        return outputs


class Routes(nn.Module):
    """Encoders and decoders about one shared layer. The context has the gates of both."""

    def __init__(self, encoders: Tensor, shared: Tensor, decoders: Tensor) -> None:
        super().__init__()
        self.encoders, self.shared, self.decoders = map(nn.Parameter, (encoders, shared, decoders))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        source, target = context.chunk(2, dim=1)
        return _through(self.decoders, target, _through(self.encoders, source, x) @ self.shared.T)


def _through(layers: Tensor, gates: Tensor, x: Tensor) -> Tensor:
    """Return the sum of some layers' outputs, each times its gate."""
    return (gates[:, :, None] * x[:, None]).flatten(1) @ layers.mT.flatten(0, 1)
