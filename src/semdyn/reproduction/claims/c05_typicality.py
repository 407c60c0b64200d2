"""C5: typicality and prototype define each other, and typical members get stronger responses."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.linalg import norm
from scipy.stats import pearsonr

from semdyn.arrays import Array
from semdyn.figures import Look, Plot, legend, panels, theory_handle
from semdyn.figures.matrices import draw_matrix
from semdyn.figures.style import GREY, INK
from semdyn.reproduction.claim import Check, Criterion
from semdyn.reproduction.runs import pick

TITLE = "Typicality and prototypes"
STATEMENT = (
    "An item's typicality is its entry in a mode's analyzer, and the category's prototype is the "
    "mode's synthesizer. Each is the table's sum weighted by the other, and the network responds "
    "more strongly to more typical members."
)
SWEEPS = ("typicality",)

_OTHER = "the table of another seed, which has the same category but other members' features"
RESPONSE = Criterion(
    statistic="correlation, over members, of the response to the category's features with the "
    "table's typicality; mean of seeds",
    expected=1,
    tolerance=0.1,
    reason="It is 1 for the category's mode alone. The network also holds three modes of noise, "
    "which should explain under a fifth of the variance.",
    control=_OTHER,
)
TYPICALITY = Criterion(
    statistic="relative gap between the network's typicalities and Oᵀu/s, with u its prototype",
    tolerance=0.01,
    reason="The identity is exact for a converged mode. Training lasts long enough to shrink "
    "the pull of the noise modes below 10⁻³.",
    control=_OTHER,
)
PROTOTYPE = replace(
    TYPICALITY,
    statistic="relative gap between the network's prototype and Ov/s, with v its typicalities",
)


class _Learned:
    """What each seed's network learned. The category takes the first items and features."""

    def __init__(self, sweep: xr.Dataset) -> None:
        names = ["table", "typicality", "prototype", "final_strength", "w1", "w2"]
        runs = pick(sweep.isel(snapshot=-1), names, mode=1)
        self.tables, self.typicality, self.prototype, s, w1, w2 = (runs[n].values for n in names)
        self.s = s[:, None]
        self.members, self.features = int(runs["category_items"]), int(runs["category_features"])
        # Each item's mean prediction over the category's features.
        self.response = (w2[:, : self.features] @ w1).mean(axis=1)

    def summed_typicality(self, tables: Array) -> Array:
        """Eq. 12: each item's features, weighted by the network's prototype."""
        return np.asarray(np.einsum("sif,sf->si", tables, self.prototype) / self.s)

    def summed_prototype(self, tables: Array) -> Array:
        """Eq. 13: each feature's items, weighted by the network's typicalities."""
        return np.asarray(np.einsum("sif,si->sf", tables, self.typicality) / self.s)

    def table_typicality(self, tables: Array) -> Array:
        """The tables' own first analyzers, positive on the category."""
        v = np.linalg.svd(tables, full_matrices=False)[0][..., 0]  # independent of the measure's
        return np.asarray(v * np.sign(v[:, : self.members].sum(axis=1, keepdims=True)))


def judge(sweep: xr.Dataset) -> list[Check]:
    """Each statistic against a network's own table, and against the next seed's."""
    net = _Learned(sweep)
    both, members = (net.tables, np.roll(net.tables, -1, axis=0)), np.s_[:, : net.members]
    r = (pearsonr(net.response[members], net.table_typicality(t)[members], axis=1)[0] for t in both)
    return [
        RESPONSE.judge(*map(np.mean, r)),
        TYPICALITY.judge(*(norm(net.summed_typicality(t) - net.typicality, axis=1) for t in both)),
        PROTOTYPE.judge(*(norm(net.summed_prototype(t) - net.prototype, axis=1) for t in both)),
    ]


def draw(sweep: xr.Dataset) -> list[Plot]:
    net = _Learned(sweep)
    figure, (table, duality, response) = panels(3, height=2.2)
    sign = np.sign(net.typicality[0, : net.members].sum())
    v, u = sign * net.typicality[0], sign * net.prototype[0]
    ordered = net.tables[0][np.ix_(np.argsort(-v), np.argsort(-u))]
    draw_matrix(table, ordered > 0).set(cmap="Greys", clim=(0, 1.15))
    table.set(xlabel="features, by weight in the prototype", ylabel="items, most typical on top")

    summed, own = sign * net.summed_typicality(net.tables)[0], net.table_typicality(net.tables)[0]
    duality.axline((0, 0), slope=1, color=INK)
    response.axline((0, 0), slope=net.s[0, 0] * u[: net.features].mean(), color=INK)
    inside = np.arange(len(v)) < net.members
    groups = {"members": (Look.nth(0), inside), "other items": (Look(GREY, "s"), ~inside)}
    for look, items in groups.values():
        duality.plot(summed[items], v[items], **look.markers())
        response.plot(own[items], net.response[0, items], **look.markers())
    duality.set(xlabel="features weighted by prototype", ylabel="the network's typicality")
    response.set(xlabel="the table's typicality", ylabel="response to the category")
    legend(figure, [*(look.handle(name) for name, (look, _) in groups.items()), theory_handle()])
    caption = (
        f"One category of {net.members} items and {net.features} features, in noise. (a) The "
        "table, sorted by what the network has learned. (b) An item's typicality is the sum of "
        "its features, weighted by the prototype (Eq. 12). (c) The network responds more strongly "
        "to more typical items; the line is the category's mode alone (Eq. 14)."
    )
    return [Plot("c05_typicality", "Typicality and prototype", caption, figure)]
