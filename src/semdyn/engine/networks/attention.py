"""Linear attention that learns to regress in context, after Zhang et al. (2025)."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """One layer of attention without softmax, which reads pairs (x, y) and predicts a query's y.

    A head scores each pair by comparing its x with the query, and returns the mean of y times the
    score, times its value. So all heads together give βᵀAq, for the query q and the mean β of y·x.
    An item's inputs are its pairs, one after another, and its context is the query.

    Args:
        heads: The number of heads.
        merged: Whether a head's key and query are one matrix.
        rank: The rank of a head's key and query, if they are separate.
    """

    def __init__(
        self,
        n_inputs: int,
        n_features: int,
        n_context: int,
        heads: int = 4,
        merged: bool = False,
        rank: int = 1,
    ) -> None:
        super().__init__()
        if not n_context or n_inputs % (n_context + 1) or n_features != 1:
            raise ValueError("the table must have pairs and a query, as model: in_context does")
        if min(heads, rank) < 1:
            raise ValueError("heads and rank must be at least 1")
        self.merged = merged
        self.value = nn.Parameter(0.02 * torch.randn(heads))
        if merged:
            self.key_query = nn.Parameter(0.02 * torch.randn(heads, n_context, n_context))
        else:
            self.key = nn.Parameter(0.02 * torch.randn(heads, rank, n_context))
            self.query = nn.Parameter(0.02 * torch.randn(heads, rank, n_context))

    def matrix(self) -> Tensor:
        """Return A, the sum of the heads."""
        value = self.value[:, None, None]
        if self.merged:
            return (value * self.key_query).sum(0)
        return (value * self.key).flatten(0, 1).T @ self.query.flatten(0, 1)

    def forward(self, x: Tensor, query: Tensor) -> Tensor:
        pairs = x.split(query.shape[1] + 1, dim=1)
        terms = [pair[:, :-1] * pair[:, -1:] for pair in pairs]
        beta: Tensor = sum(terms[1:], terms[0]) / len(terms)
        return (beta @ self.matrix() * query).sum(1, keepdim=True)
