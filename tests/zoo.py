"""Torch modules as users write them. Nothing here knows of semdyn."""

import random

import numpy as np
import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, h):
        return h + torch.tanh(self.inner(self.norm(h)))


class Gated(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.left = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.gain = nn.Parameter(torch.tensor(0.7))

    def forward(self, h):
        gate = torch.sigmoid(self.gate(h))
        return gate * self.left(h) + (1 - gate) * self.gain * h


class Shared(nn.Module):
    """One matrix under two names, which is also used transposed."""

    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.second.weight = self.first.weight

    def forward(self, h):
        return torch.tanh(self.second(torch.tanh(self.first(h)))) @ self.first.weight


class Unused(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.spare = nn.Linear(width, 2)

    def forward(self, h):
        return h


class Reservoir(nn.Module):
    """Three kinds of fixed tensor that differ by seed, and one that does not."""

    def __init__(self, width):
        super().__init__()
        self.loop = nn.Parameter(torch.randn(width, width) / width, requires_grad=False)
        self.register_buffer("mask", torch.rand(width, width) < 0.7)
        self.offset = torch.from_numpy(np.random.normal(size=width))  # noqa: NPY002
        self.register_buffer("ramp", torch.linspace(0.5, 1, width))

    def forward(self, h):
        return h + torch.tanh(h @ (self.loop * self.mask) + self.offset) * self.ramp


class Recurrent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gru = nn.GRU(width, width)

    def forward(self, h):
        return self.gru(torch.stack([h, -h]))[0][-1]


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.heads = nn.MultiheadAttention(width // 2, 1, batch_first=True)

    def forward(self, h):
        tokens = h.reshape(len(h), 2, -1)
        return h + self.heads(tokens, tokens, tokens, need_weights=False)[0].flatten(1)


class Branching(nn.Module):
    """Each step uses only one of two layers."""

    def __init__(self, width):
        super().__init__()
        self.even, self.odd = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, h):
        return self.even(h) if int(1e3 * h.detach().abs().sum()) % 2 else self.odd(h)


class Clamped(nn.Module):
    """Keeps its weights positive, by writing to them."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width, width) / 50)

    def forward(self, h):
        self.weight.data.clamp_(min=0)
        return h - h @ self.weight


class Hooked(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
        mask = torch.rand(width, width) < 0.5
        self.weight.register_hook(lambda gradient: gradient * mask)


class Annealed(nn.Module):
    """Counts its steps in a Python number."""

    def __init__(self, width):
        super().__init__()
        self.steps = 0

    def forward(self, h):
        if self.training:
            self.steps += 1
        return h * (1 + 1 / (2 + self.steps))


class Chosen(nn.Module):
    """Its function depends on the seed."""

    def __init__(self, width):
        super().__init__()
        self.function = random.choice([torch.tanh, torch.sin, torch.sigmoid])

    def forward(self, h):
        return self.function(h)


class Centred(nn.Module):
    """Mixes the items."""

    def __init__(self, width):
        super().__init__()

    def forward(self, h):
        return h - h.mean(0) / 2


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        return h.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class Rounded(Centred):
    def forward(self, h):
        return _Through.apply(4 * h) / 4


class Rotating(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, width, dtype=torch.complex128) / width)

    def forward(self, h):
        return ((h + 1j * h * h) @ self.weight).real


class Root(Centred):
    """Its factorisation raises once the numbers overflow."""

    def forward(self, h):
        return h + torch.linalg.cholesky(h.T @ h + torch.eye(h.shape[1])).diagonal()


class Assorted(nn.Module):
    """Has every kind of step that a graph can hold."""

    def __init__(self, width):
        super().__init__()
        self.norm, self.scale = nn.LayerNorm(width), nn.Parameter(torch.tensor(0.7))

    def forward(self, h):
        left, right = self.norm(h).chunk(2, 1)
        h = torch.cat([nn.functional.gelu(right), left.log_softmax(1)], 1)
        return self.scale * nn.functional.softplus(h) + (h.floor() > 0) * h[:, :1] * 0.1


BLOCKS = {
    "assorted": Assorted,
    "tanh": lambda width: nn.Sequential(nn.Linear(width, width), nn.Tanh()),
    "relu": lambda width: nn.ReLU(inplace=True),
    "dropout": lambda width: nn.Dropout(0.3),
    "batch_norm": nn.BatchNorm1d,
    "lazy": nn.LazyLinear,
    "spectral": lambda width: nn.utils.parametrizations.spectral_norm(nn.Linear(width, width)),
    "residual": Residual,
    "gated": Gated,
    "shared": Shared,
    "unused": Unused,
    "reservoir": Reservoir,
    "gru": Recurrent,
    "attention": Attention,
    "branching": Branching,
    "clamped": Clamped,
    "hooked": Hooked,
    "annealed": Annealed,
    "chosen": Chosen,
    "centred": Centred,
    "rounded": Rounded,
    "complex": Rotating,
    "root": Root,
}


class Stack(nn.Module):
    """Some of `BLOCKS`, between two linear layers."""

    def __init__(self, n_inputs, n_features, n_context, blocks="", width=4, gain=1.0):
        super().__init__()
        self.encode, self.gain = nn.Linear(n_inputs + n_context, width), gain
        self.blocks = nn.Sequential(*(BLOCKS[name](width) for name in blocks.split()))
        self.decode = nn.Linear(width, n_features)

    def forward(self, x, context=None):
        if context is not None:
            x = torch.cat([x, context], dim=1)
        return self.decode(self.blocks(self.gain * self.encode(x)))


class Folded(nn.Module):
    """With targets below zero, its flow runs into a kink and stays there."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(0.5))

    def forward(self, x):
        return x * self.weight.abs()


class Tied(nn.Module):
    def __init__(self, n_inputs, hidden=3):
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(n_inputs, hidden) / 10)

    def forward(self, x):
        return x @ self.embedding @ self.embedding.T
