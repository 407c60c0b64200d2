"""The torch code that the benchmarks time. peers_modules.py has modules.py's networks in JAX."""

import torch
from torch import Tensor, nn


class ThreeLayers(nn.Module):
    """The Rumelhart network's layers. The sweep adds the sigmoid of the outputs."""

    def __init__(self, n_inputs: int, n_features: int, hidden: int = 15) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(n_inputs, hidden), nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, n_features)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.second(self.first(x).sigmoid()).sigmoid())  # type: ignore[no-any-return]


class Autoencoder(nn.Module):
    """Tied weights: x Wᵀ W."""

    def __init__(self, n_inputs: int, hidden: int = 15) -> None:
        super().__init__()
        self.code = nn.Linear(n_inputs, hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.code.weight.T @ self.code.weight


class Classifier(nn.Module):
    """A layer of tanh units, and then a softmax."""

    def __init__(self, n_inputs: int, n_features: int, hidden: int = 15) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(n_inputs, hidden), nn.Linear(hidden, n_features)

    def forward(self, x: Tensor) -> Tensor:
        return torch.softmax(self.last(self.first(x).tanh()), -1)


class Pathways(nn.Module):
    """Two linear pathways, between which the input sets a gate."""

    def __init__(self, n_inputs: int, n_features: int, hidden: int = 15) -> None:
        super().__init__()
        self.gate = nn.Linear(n_inputs, 1)
        self.left_in, self.right_in = (nn.Linear(n_inputs, hidden, bias=False) for _ in range(2))
        self.left, self.right = (nn.Linear(hidden, n_features, bias=False) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        gate = self.gate(x).sigmoid()
        left, right = gate * self.left_in(x), (1 - gate) * self.right_in(x)
        return self.left(left) + self.right(right)  # type: ignore[no-any-return]


class Settling(nn.Module):
    """A recurrent layer of tanh units, which is read after some ticks."""

    def __init__(self, n_inputs: int, n_features: int, hidden: int = 15, ticks: int = 8) -> None:
        super().__init__()
        self.first, self.loop = nn.Linear(n_inputs, hidden), nn.Linear(hidden, hidden, bias=False)
        self.last, self.ticks = nn.Linear(hidden, n_features), ticks

    def forward(self, x: Tensor) -> Tensor:
        drive = self.first(x)
        state = drive.tanh()
        for _ in range(self.ticks - 1):
            state = (drive + self.loop(state)).tanh()
        return self.last(state)  # type: ignore[no-any-return]


class Tokens(nn.Module):
    """Attention among four tokens made of each pattern. Its stacks of matrices do not compile."""

    def __init__(self, n_inputs: int, n_features: int, hidden: int = 8) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(n_inputs, 4 * hidden), nn.Linear(4 * hidden, n_features)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.first(x).reshape(len(x), 4, -1)
        mixed = torch.softmax(tokens @ tokens.mT, -1) @ tokens
        return self.last(mixed.flatten(1))  # type: ignore[no-any-return]


class Dropping(Classifier):
    """Its noise makes each run need a module of its own."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(nn.functional.dropout(x, 0.1, self.training))


def muon(gradient: Tensor, slots: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Momentum, which five Newton–Schulz steps make nearly orthogonal for a matrix."""
    velocity = 0.95 * slots[0] + gradient
    x = gradient + 0.95 * velocity
    if x.ndim == 2:
        tall = len(x) > x.shape[1]
        x = (x.T if tall else x) / (x.norm() + 1e-7)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
        x = x.T if tall else x
    return x, (velocity, slots[1])
