"""What is said about an analysis, in the same words on the terminal and in the report."""

import math
from collections.abc import Mapping

from semdyn.analysis.core import Analysis, Mode
from semdyn.analysis.illusions import LEAST
from semdyn.analysis.learning import CUTOFF
from semdyn.analysis.wording import counted, names_text, number, printable, short
from semdyn.figures.labels import number_text
from semdyn.figures.page import Notice, Part, Section, Table


def lead(analysis: Analysis) -> str:
    """The shape as read."""
    inputs, learning = analysis.table.inputs, analysis.learning
    shape = f"{counted(len(analysis.items), 'item')} × {counted(len(analysis.features), 'feature')}"
    patterns = "" if inputs is None else f", with {counted(inputs.shape[1], 'input')}"
    return f"{shape}{patterns}" + (f", of rank {len(learning.s):,}" if learning.complete else "")


def table_sections(analysis: Analysis, plots: Mapping[str, Part]) -> list[Section]:
    """`plots` go under the text that they belong to. The terminal has none."""

    def drawn(name: str) -> list[Part]:
        return [plots[name]] if name in plots else []

    return [
        Section("The table as read", _as_read(analysis)),
        Section("Spectrum and learning times", [*_spectrum(analysis), *drawn("spectrum")]),
        Section("Typical items and prototypes", [*_ends(analysis), *drawn("modes")]),
        Section("Illusory correlations (predicted)", [*_illusions(analysis), *drawn("illusions")]),
        Section("Hidden paths (predicted)", drawn("paths")),
    ]


def _as_read(analysis: Analysis) -> list[Part]:
    values = analysis.as_read
    rows = [
        ("items", names_text(analysis.items, 6)),
        ("features", names_text(analysis.features, 6)),
        (
            "values",
            f"from {number(values.min(), 'g')} to {number(values.max(), 'g')}; "
            f"{(values != 0).mean():.1%} are not 0",
        ),
    ]
    keys = [
        f"{name}: {f'[{names_text(value)}]' if isinstance(value, tuple) else value}"
        for name, value in analysis.keys.items()
    ]
    if keys:
        rows.append(("keys", printable(", ".join(keys))))
    return [Table((), rows), *map(Notice, analysis.notes)]


def _spectrum(analysis: Analysis) -> list[Part]:
    rows = [
        (
            mode.number,
            number(mode.singular_value, ".3f" if 1 <= analysis.learning.s[0] < 1e5 else "#.4g"),
            f"{mode.share:.1%}",
            number(mode.noise_floor, ".3f" if 1 <= analysis.learning.s[0] < 1e5 else "#.4g"),
            _standing(mode),
            number(mode.t_half),
            number(mode.t_tot),
        )
        for mode in analysis.modes
    ]
    header = ("mode", "singular value", "share", "noise floor", "above it", "t_half", "t_tot")
    parts: list[Part] = [Table(header, rows)]
    if (floor := analysis.floor) and analysis.above_floor is not None:
        count = int((analysis.above_floor & ~analysis.is_mean).sum())
        besides = ", besides the mean" if analysis.is_mean.any() else ""
        parts.append(
            f"Above the noise floor{besides}: {counted(count, 'mode')}. The floor is the "
            f"{floor.level:.0%} level of the singular value of the same rank in "
            f"{counted(floor.shuffles, 'shuffled table')} (seed {analysis.settings.seed}): "
            f"{floor.null}."
        )
    parts.append(
        "The times are the theory's predictions; no network was trained. They are for a linear "
        f"network with one hidden layer whose modes start at ε₀ = "
        f"{number_text(analysis.settings.eps0)}. A mode is half learned at t_half and "
        f"{1 - CUTOFF:.0%} learned at t_tot, in units of τ (learning rate × epochs)."
    )
    return parts


def _standing(mode: Mode) -> str:
    return "the mean" if mode.is_mean else {True: "yes", False: "no", None: "–"}[mode.above_floor]


def _ends(analysis: Analysis) -> list[Part]:
    rows = [
        (
            f"{mode.number} {sign}" + " (tied)" * mode.tied,
            names_text(end.items, 100) or "–",
            names_text(end.features, 100) or "–",
        )
        for mode in analysis.modes
        for sign, end in (("+", mode.positive), ("−", mode.negative))
        if end.items or end.features
    ]
    width = 2 if analysis.from_similarities else 3
    text = "A mode sets the items at its + end against those at its − end, most typical first."
    if any(mode.tied for mode in analysis.modes):
        text += " Tied modes are learned together, and any rotation of them serves as well."
    header = ("mode", "typical items", "features of the prototype")
    return [Table(header[:width], [row[:width] for row in rows]), text]


def _illusions(analysis: Analysis) -> list[Part]:
    if analysis.illusions is None:
        return []
    if not analysis.illusions:
        return [f"None reaches {LEAST:.0%} of the table's largest value."]
    rows = [
        (
            short(one.item, 60),
            short(one.feature, 60),
            number(one.truth, ".3g"),
            number(one.peak, "#.3g"),
            number(one.time, "#.3g"),
            "stays" if math.isnan(one.duration) else number(one.duration, "#.3g"),
        )
        for one in analysis.illusions
    ]
    return [
        Table(("item", "feature", "true value", "peak", "at time", "duration"), rows),
        "The network will credit these items with features that they lack, until a later mode "
        "corrects it. The duration is taken at half the height.",
    ]
