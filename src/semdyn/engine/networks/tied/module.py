"""An embedding that reads its own vectors back, as word2vec does with tied weights."""

from torch import Tensor, nn


class Tied(nn.Module):
    """Predicts each pair of items by the inner product of their vectors, WWᵀ.

    Args:
        hidden: The length of an item's vector.
        eps0: The mean strength at which a mode starts.
    """

    def __init__(self, n_items: int, hidden: int = 16, eps0: float = 1e-6) -> None:
        super().__init__()
        if hidden < 1 or not 0 < eps0 <= 1e6:
            raise ValueError("hidden must be at least 1, and eps0 above 0 and at most 1e6")
        self.embed = nn.Linear(n_items, hidden, bias=False)
        nn.init.normal_(self.embed.weight, std=(eps0 / hidden) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        vectors: Tensor = self.embed(x)
        return vectors @ self.embed.weight
