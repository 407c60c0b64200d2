"""What is said about an analysis, in the same words on the terminal and in its report.

The text is plain data here, and `report` turns it into a page. So printing an analysis does not
load the package `figures`, with matplotlib and xarray.
"""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.learning import CUTOFF
from semdyn.analysis.people import Comparison
from semdyn.analysis.table_analysis import Analysis
from semdyn.intervals import CONFIDENCE, Interval
from semdyn.measures.illusions import THRESHOLD
from semdyn.terminal import text_table, wrap
from semdyn.wording import counted, names_text, number, number_text, printable, short

JUDGED = {
    "typicality": "rated typicality",
    "acquisition": "age of acquisition",
    "similarity": "rated similarity",
}
Result = Analysis | ExponentFit
_PREDICTED = {
    "typicality": "The prediction is each item's weight on the first mode of the rated items' "
    "rows. Family resemblance counts each of an item's features by how much of it the rated items "
    "have, and the centroid is their mean row.",
    "acquisition": "The prediction is the mean t_half of the modes, weighted by their shares of "
    "the item's features. The baselines have items learned later if they have fewer features, or "
    "are less like the other rated items.",
    "similarity": "The predictions are the cosines between two items' outputs, and between their "
    "hidden vectors, once the whole table is learned. The raw cosine is that of their rows.",
}
_MOST_UNMATCHED = 100
_INDENT = "  "
# A column is aligned on the right if all of its cells look like this.
_NUMBER = re.compile(r"[−\d.,e+%]*|–|stays")


class Caveat(NamedTuple):
    """A paragraph that the reader must not miss."""

    text: str


class TextTable(NamedTuple):
    """A table. The header may be empty."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = str | Caveat | TextTable


class Topic(NamedTuple):
    """A title, the text under it, and the name of the plot that follows in the report."""

    title: str
    blocks: Sequence[Block]
    plot: str | None = None


def describe(result: Result, comparisons: Sequence[Comparison] = (), *, width: int = 100) -> str:
    """Return an analysis as the text that the command prints.

    Args:
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.
        width: The longest line, in characters.

    Returns:
        Paragraphs and tables in plain text.

    Example:
        >>> print(describe(analyze("animals.csv")))
    """
    paragraphs = [": ".join(heading(result))]
    for topic in topics(result, comparisons):
        if topic.blocks:
            text = "\n\n".join(_lay_out(block, width - len(_INDENT)) for block in topic.blocks)
            paragraphs.append(f"{topic.title}\n{textwrap.indent(text, _INDENT)}")
    return "\n\n".join(paragraphs)


def _lay_out(block: Block, width: int) -> str:
    if isinstance(block, TextTable):
        right = [
            index
            for index, column in enumerate(zip(*block.rows, strict=True))
            if all(_NUMBER.fullmatch(str(cell)) for cell in column)
        ]
        rows = [block.header, *block.rows] if block.header else block.rows
        return text_table(rows, right=right, width=width)
    text = f"Note: {block.text}" if isinstance(block, Caveat) else block
    return "\n".join(wrap(text, width))


def interval_text(interval: Interval | None, form: str = ".3f") -> str:
    """Return an estimate with its interval, as `0.574 [0.250, 0.780]`, or a dash."""
    if interval is None or math.isnan(interval.value):
        return "–"
    value, low, high = (number(part, form) for part in interval)
    return f"{value} [{low}, {high}]"


def plot_names(comparisons: Sequence[Comparison]) -> list[str]:
    """Name each comparison's plot: `typicality`, then `typicality_2`, and so on."""
    names, seen = list[str](), Counter[str]()
    for one in comparisons:
        seen[one.kind] += 1
        names.append(one.kind if seen[one.kind] == 1 else f"{one.kind}_{seen[one.kind]}")
    return names


def heading(result: Result) -> tuple[str, str]:
    """Return the title, and the shape of what was read."""
    if isinstance(result, ExponentFit):
        items, pairs = counted(len(result.match.names), "item"), len(result.observed)
        return printable(" against ".join(result.sources)), f"{items}, {counted(pairs, 'pair')}"
    inputs, learning = result.table.inputs, result.learning
    shape = f"{counted(len(result.items), 'item')} × {counted(len(result.features), 'feature')}"
    if inputs is not None:
        shape += f", with {counted(inputs.shape[1], 'input')}"
    if learning.complete:
        shape += f", of rank {len(learning.s):,}"
    return printable(result.name), shape


def topics(result: Result, comparisons: Sequence[Comparison]) -> list[Topic]:
    """Return all that is said about a result and its comparisons, in order."""
    if isinstance(result, ExponentFit):
        title = "Behavioural similarity as a power of neural similarity"
        return [Topic(title, _exponent(result), "exponent")]
    found = [
        Topic("The table as read", _as_read(result)),
        Topic("Spectrum and learning times", _spectrum(result), "spectrum"),
        Topic("Typical items and prototypes", _ends(result), "modes"),
        Topic("Illusory correlations (predicted)", _illusions(result), "illusions"),
        Topic("Hidden paths (predicted)", [], "paths"),
    ]
    for one, name in zip(comparisons, plot_names(comparisons), strict=True):
        found.append(Topic(f"Against people: {JUDGED[one.kind]}", _people(one), name))
    return found


def _as_read(analysis: Analysis) -> list[Block]:
    values = analysis.as_read
    span = f"from {number(values.min(), 'g')} to {number(values.max(), 'g')}"
    rows = [
        ("items", _both_ends(analysis.items)),
        ("features", _both_ends(analysis.features)),
        ("values", f"{span}; {(values != 0).mean():.1%} are not 0"),
    ]
    keys = [
        f"{name}: {f'[{names_text(value)}]' if isinstance(value, tuple) else value}"
        for name, value in analysis.keys.items()
    ]
    if keys:
        rows.append(("keys", printable(", ".join(keys))))
    return [TextTable((), rows), *map(Caveat, analysis.notes)]


def _both_ends(names: Sequence[str]) -> str:
    return names_text(names if len(names) <= 7 else [*names[:5], "…", names[-1]])


def _spectrum(analysis: Analysis) -> list[Block]:
    form = ".3f" if 1 <= analysis.learning.s[0] < 1e5 else "#.4g"
    rows = [
        (
            mode.number,
            number(mode.singular_value, form),
            f"{mode.share:.1%}",
            number(mode.noise_floor, form),
            "the mean" if mode.is_mean else {True: "yes", False: "no", None: "–"}[mode.above_floor],
            number(mode.t_half),
            number(mode.t_tot),
        )
        for mode in analysis.modes
    ]
    header = ("mode", "singular value", "share", "noise floor", "above it", "t_half", "t_tot")
    parts: list[Block] = [TextTable(header, rows)]
    floor = analysis.floor
    if floor and analysis.above_floor is not None:
        count = int((analysis.above_floor & ~analysis.is_mean).sum())
        besides = ", besides the mean" if analysis.is_mean.any() else ""
        parts.append(
            f"Above the noise floor{besides}: {counted(count, 'mode')}. The floor is the "
            f"{floor.level:.0%} level of the singular value of the same rank in "
            f"{counted(floor.shuffles, 'shuffled table')} (seed {analysis.settings.seed}): "
            f"{floor.null}."
        )
    if not analysis.learning.timed:
        return parts
    parts.append(
        "The times are the theory's predictions; no network was trained. They are for a linear "
        f"network with one hidden layer whose modes start at ε₀ = "
        f"{number_text(analysis.settings.eps0)}. A mode is half learned at t_half and "
        f"{1 - CUTOFF:.0%} learned at t_tot, in units of τ (learning rate × epochs)."
    )
    return parts


def _ends(analysis: Analysis) -> list[Block]:
    rows = []
    for mode in analysis.modes:
        for sign, end in (("+", mode.positive), ("−", mode.negative)):
            if end.items or end.features:
                label = f"{mode.number} {sign} (tied)" if mode.tied else f"{mode.number} {sign}"
                names = [
                    names_text(each, 100) if each else "–" for each in (end.items, end.features)
                ]
                rows.append([label, *names])
    width = 2 if analysis.from_similarities else 3
    text = "A mode sets the items at its + end against those at its − end, most typical first."
    if any(mode.tied for mode in analysis.modes):
        text += " Tied modes are learned together, and any rotation of them serves as well."
    header = ("mode", "typical items", "features of the prototype")
    return [TextTable(header[:width], [row[:width] for row in rows]), text]


def _illusions(analysis: Analysis) -> list[Block]:
    if analysis.illusions is None:
        return []
    if not analysis.illusions:
        return [f"None reaches {THRESHOLD:.0%} of the table's largest value."]
    rows = []
    for one in analysis.illusions:
        pair = short(one.item, 60), short(one.feature, 60)
        peak = number(one.peak, "#.3g"), number(one.time, "#.3g")
        duration = "stays" if math.isnan(one.duration) else number(one.duration, "#.3g")
        rows.append((*pair, number(one.truth, ".3g"), *peak, duration))
    return [
        TextTable(("item", "feature", "true value", "peak", "at time", "duration"), rows),
        "The network will credit these items with features that they lack, until a later mode "
        "corrects it. The duration is taken at half the height.",
    ]


def _people(comparison: Comparison) -> list[Block]:
    rows = [
        (f"theory: {one.name}", interval_text(one.rho), interval_text(one.lead))
        for one in comparison.predictions
    ]
    rows += [(f"baseline: {one.name}", interval_text(one.rho), "") for one in comparison.baselines]
    noise = "There is no noise ceiling, which needs each rater's column beside their mean."
    ceiling = comparison.ceiling
    if ceiling:
        rows.append(("noise ceiling", number(ceiling.value, ".3f"), ""))
        noise = f"The ceiling is the ρ that {ceiling.raters:,} raters' disagreement allows."
    size = counted(len(comparison.match.names), "item")
    if comparison.kind == "similarity":
        size += f", {counted(len(comparison.observed), 'pair')}"
    source = ", ".join(filter(None, (comparison.source, comparison.column)))
    return [
        f"{printable(source)}: {size}. {comparison.verdict}",
        TextTable(("predictor", "Spearman's ρ", "lead over the best baseline"), rows),
        f"{_PREDICTED[comparison.kind]} {noise} {_intervals(comparison.resamples)}",
        *_caveats(comparison, "the table"),
    ]


def _exponent(fit: ExponentFit) -> list[Block]:
    rows = [
        (
            f"{one.exponent:g}",
            interval_text(one.r),
            "" if one.exponent == 2 else interval_text(one.lead_of_square),
        )
        for one in fit.rivals
    ]
    return [
        f"Best exponent: {interval_text(fit.exponent, '.2f')}, with r = {interval_text(fit.r)}. "
        f"{fit.verdict}",
        TextTable(("exponent", "Pearson's r", "lead of the square"), rows),
        "The theory predicts 2. Each matrix power of the neural similarities is correlated with "
        f"the behavioural ones over pairs of distinct items. {_intervals(fit.resamples)} They "
        "take the neural matrix as exact: noise in it can bias the exponent.",
        *_caveats(fit, printable(fit.sources[1])),
    ]


def _intervals(resamples: int) -> str:
    return f"In brackets are {CONFIDENCE:.0%} intervals from {resamples:,} resamples of the items."


def _caveats(result: Comparison | ExponentFit, known: str) -> Iterator[Block]:
    found = result.match
    if found.unmatched:
        names = [
            short(name, 60) + (f" (did you mean {short(near, 60)}?)" if near else "")
            for name, near in list(found.unmatched.items())[:_MOST_UNMATCHED]
        ]
        more = len(found.unmatched) - len(names)
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        text = f"Not in {known}, and left out: {listed}."
        if any(found.unmatched.values()):
            text += " To accept a match, use --rename OLD=NEW."
        yield Caveat(text)
    if found.unrated:
        yield f"In {known}, but not rated: {names_text(found.unrated, 8)}."
    yield from (Caveat(printable(note)) for note in result.notes)
