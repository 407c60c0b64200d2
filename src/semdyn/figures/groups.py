"""The groups by which figures colour items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures.labels import tick_names
from semdyn.figures.results import Place, Results
from semdyn.figures.style import GREY, PALETTE


@dataclass(frozen=True, eq=False)
class Grouping:
    """One level of a point's groups: the finest with a colour for each, or else the broadest."""

    positions: Array  # of the coloured groups, along `group`
    names: list[str]
    of_item: Array  # each item's position along `group`

    @classmethod
    def at(cls, results: Results, place: Place) -> Self | None:
        """The grouping of a point's first run, if the measure `errors` recorded one."""
        if "item_group" not in results.trajectories or "group_error" not in results.trajectories:
            return None
        runs = results.runs(place, ["item_group", "group_error"], 1, snapshot=np.arange(1))
        if not runs["item_group"].count():
            return None
        run = runs.isel(seed=0)
        rows = run["item_group"].dropna("group_level", how="all").values - 1  # it counts from 1
        levels = [(np.unique(row[row >= 0]), row) for row in rows]
        few = [level for level in levels if len(level[0]) <= len(PALETTE)]
        groups, of_item = few[-1] if few else levels[0]
        positions = groups[: len(PALETTE)].astype(int)
        names = tick_names(run["group_error"], "group")
        return cls(positions, [names[position] for position in positions], of_item)

    def labels(self, items: Array) -> list[str]:
        """The names of some items' groups, by the items' positions."""
        known = dict(zip(self.positions.tolist(), self.names, strict=True))
        return [known.get(group, "other groups") for group in self.of_item[items].tolist()]

    def colours(self, items: Array) -> list[str]:
        """The colours of some items, by their positions. Groups beyond the palette are grey."""
        known = dict(zip(self.positions.tolist(), PALETTE, strict=False))
        return [known.get(group, GREY) for group in self.of_item[items].tolist()]

    def handles(self) -> list[Line2D]:
        """The legend."""
        pairs = zip(self.names, PALETTE, strict=False)
        return [Line2D([], [], color=colour, label=name) for name, colour in pairs]
