"""C5: typical members get stronger and earlier responses, and errors lean to the prototype."""

import numpy as np
import xarray as xr
from scipy.stats import pearsonr, spearmanr

from semdyn.arrays import Array
from semdyn.estimates.bootstrap import mean_interval
from semdyn.figures import Look, Plot, legend, panels, theory_handle
from semdyn.figures.style import INK
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.sweeps import pick

TITLE = "Typicality and prototypes"
STATEMENT = (
    "An item's typicality is its entry in a mode's analyzer, and the category's prototype is the "
    "mode's synthesizer. So the network responds more strongly to more typical members, "
    "recognises them sooner, and credits them with the prototype's features even where they lack "
    "them."
)
SWEEPS = ("typicality",)

# A member is recognised when its response reaches this share of the members' mean true value.
RECOGNISED = 0.25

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
SOONER = Criterion(
    statistic="rank correlation, over members, of the time until that response reaches a fixed "
    "level with the table's typicality; mean of seeds",
    expected=-1,
    tolerance=0.1,
    reason="It is −1 for the category's mode alone, and gets the same allowance.",
    control=_OTHER,
)
CREDITED = Criterion(
    statistic="correlation, over the category's features that members lack, of the false "
    "prediction with typicality × prototype, when the category is just learned; mean of seeds",
    expected=1,
    tolerance=0.1,
    reason="The same. The true values are all equal there, so the table itself predicts nothing.",
    control=_OTHER,
)


class _Behaviour:
    """How each seed's network treats the category, which has the first items and features.

    Attributes:
        response: (seed, member) mean output on the category's features, after training.
        recognised: (seed, member) time at which that response reaches the level `RECOGNISED`.
        credited: (seed, member, feature) outputs at the time when the category is just learned.
        lacking: (seed, member, feature) whether the member lacks the feature in the table.
        typicality: (seed, member) entry in the table's first analyzer.
        expected: (seed, member, feature) outputs of the table's first mode alone.
    """

    def __init__(self, sweep: xr.Dataset) -> None:
        runs = pick(sweep, ["table", "time", "t_tot", "w1", "w2"], mode=1)
        members, features = int(runs["category_items"]), int(runs["category_features"])
        tables, time = runs["table"].values, runs["time"].values
        block = tables[:, :members, :features]
        # (seed, snapshot, member, feature)
        outputs = (runs["w2"].values[:, :, :features] @ runs["w1"].values[..., :members]).mT
        responses = outputs.mean(axis=3)
        self.response = responses[:, -1]
        self.recognised = np.array(
            [
                [_crossing_time(times, course, RECOGNISED * true.mean()) for course in courses.T]
                for times, courses, true in zip(time, responses, block, strict=True)
            ]
        )
        learned = np.argmax(time >= runs["t_tot"].values[:, None], axis=1)
        self.credited, self.lacking = outputs[np.arange(len(time)), learned], block < 0

        # The theory's side is read from the tables alone, and not from any measure.
        v, s, u = np.linalg.svd(tables, full_matrices=False)
        sign = np.sign(v[:, :members, 0].sum(axis=1, keepdims=True))
        self.typicality, prototype = sign * v[:, :members, 0], sign * u[:, 0, :features]
        self.expected = s[:, :1, None] * self.typicality[..., None] * prototype[:, None]


def _crossing_time(time: Array, course: Array, level: float) -> float:
    """Return when a curve that starts below a level first reaches it, or inf if it never does."""
    after = int(np.argmax(course >= level))
    around = slice(after - 1, after + 1)
    return float(np.interp(level, course[around], time[around])) if after else np.inf


def judge(sweep: xr.Dataset) -> list[Check]:
    """Compare each network with its own table, and as a control with the next seed's."""
    net = _Behaviour(sweep)

    def correlations(seed: int, table: int) -> list[float]:
        lacking, typicality = net.lacking[seed], net.typicality[table]
        return [
            pearsonr(net.response[seed], typicality).statistic,
            spearmanr(net.recognised[seed], typicality).statistic,
            pearsonr(net.credited[seed][lacking], net.expected[table][lacking]).statistic,
        ]

    seeds = range(len(net.response))
    own = np.array([correlations(seed, seed) for seed in seeds])
    other = np.array([correlations(seed, (seed + 1) % len(seeds)) for seed in seeds])
    return [
        criterion.judge(mean_interval(own[:, index]), mean_interval(other[:, index]))
        for index, criterion in enumerate((RESPONSE, SOONER, CREDITED))
    ]


def draw(sweep: xr.Dataset) -> list[Plot]:
    net, look = _Behaviour(sweep.isel(seed=[0])), Look.nth(0)
    figure, (stronger, sooner, credited) = panels(3, height=2.2)
    typicality, lacking = net.typicality[0], net.lacking[0]
    stronger.plot(typicality, net.expected[0].mean(axis=1), color=INK)
    stronger.plot(typicality, net.response[0], **look.markers())
    stronger.set(xlabel="the table's typicality", ylabel="response to the category")
    sooner.plot(typicality, net.recognised[0], **look.markers())
    sooner.set(xlabel="the table's typicality", ylabel="time until recognised (τ)")
    expected = net.expected[0][lacking]
    credited.plot(expected, net.credited[0][lacking], alpha=0.5, **look.markers())
    credited.plot(np.sort(expected), np.sort(expected), color=INK)
    credited.set(xlabel="s × typicality × prototype", ylabel="prediction of a lacking feature")
    legend(figure, [look.handle("trained network"), theory_handle()])
    caption = (
        f"One category of {len(typicality)} items, in noise. The more typical a member is, (a) the "
        "more strongly the trained network responds with the category's features, and (b) the "
        "sooner that response reaches a fixed level. (c) Once the category is learned, members are "
        "credited with its features that they lack. Lines are the category's mode alone (Eq. 14)."
    )
    return [Plot("c05_typicality", "Typicality and prototype", caption, figure)]
