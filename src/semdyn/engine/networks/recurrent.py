"""A hub with spokes that settles over ticks: the smallest form of Jackson et al. (2021)."""

import torch
from torch import Tensor, nn

RESTING = -3.0  # the fixed bias of a spoke's units
CUE = 6.0  # the weight of a cue on its unit


class Hub(nn.Module):
    """Sigmoid units that are connected with each other."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(units, units))
        self.bias = nn.Parameter(torch.zeros(units))
        # A lesion sets all of a unit's parameters to 0. With this one, that silences the unit.
        self.alive = nn.Parameter(torch.ones(units), requires_grad=False)

    def forward(self, drive: Tensor) -> Tensor:
        return self.alive * drive.sigmoid()


class Recurrent(nn.Module):
    """Spokes of sigmoid units, one for each feature, which reach each other only through a hub.

    An input cues some of them at first. The result is their drive at each of the last ticks, so
    train it with `output_activation: sigmoid` and `objective: cross_entropy`. The pathways are
    `to_hub.<spoke>` and `from_hub.<spoke>`.

    Args:
        hidden: The hub's units.
        spokes: The spokes' names. They share the features equally, in order.
        ticks: The number of updates.
        cued_ticks: How many of the first have the input.
        scored_ticks: How many of the last count in the loss.
        tick_length: The share of the way to its input that a drive moves in one tick.
    """

    def __init__(
        self,
        n_inputs: int,
        n_features: int,
        hidden: int = 18,
        spokes: tuple[str, ...] = ("name", "vision", "action"),
        ticks: int = 24,
        cued_ticks: int = 8,
        scored_ticks: int = 8,
        tick_length: float = 0.25,
    ) -> None:
        super().__init__()
        if n_inputs != n_features:
            raise ValueError("each feature needs an input, as in model: spokes or autoassociate")
        if not spokes or n_features % len(spokes) or len(set(spokes)) < len(spokes):
            raise ValueError(f"spokes must be distinct names that share {n_features} features")
        if hidden < 1 or not 0 < tick_length <= 1:
            raise ValueError("hidden must be at least 1, and tick_length above 0 and at most 1")
        if not (1 <= cued_ticks <= ticks and 1 <= scored_ticks <= ticks):
            raise ValueError("cued_ticks and scored_ticks must be from 1 to ticks")
        self.ticks, self.cued_ticks, self.scored_ticks = ticks, cued_ticks, scored_ticks
        self.tick_length, width = tick_length, n_features // len(spokes)
        self.hub = Hub(hidden)
        self.to_hub = nn.ParameterDict([(s, 0.1 * torch.randn(hidden, width)) for s in spokes])
        self.from_hub = nn.ParameterDict([(s, 0.1 * torch.randn(width, hidden)) for s in spokes])

    def forward(self, x: Tensor) -> list[Tensor]:
        to_hub = torch.cat([*self.to_hub.values()], 1).T
        from_hub = torch.cat([*self.from_hub.values()], 0).T
        spoke_drive, hub_drive = torch.full_like(x, RESTING), x.new_zeros(len(x), len(from_hub))
        hub, cued, drives = self.hub(hub_drive), RESTING + CUE * x, []
        for tick in range(self.ticks):
            outside = cued if tick < self.cued_ticks else RESTING
            spoke_drive = spoke_drive.lerp(hub @ from_hub + outside, self.tick_length)
            within = hub @ self.hub.weight.T + self.hub.bias
            hub_drive = hub_drive.lerp(spoke_drive.sigmoid() @ to_hub + within, self.tick_length)
            hub = self.hub(hub_drive)
            drives.append(spoke_drive)
        return drives[-self.scored_ticks :]
