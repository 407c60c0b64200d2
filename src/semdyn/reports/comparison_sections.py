"""What is said about comparisons with people, on the terminal and in the report."""

from collections.abc import Mapping

from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.item_bootstrap import CONFIDENCE
from semdyn.analysis.matching import Match
from semdyn.analysis.people import Comparison
from semdyn.figures.comparison_plots import JUDGED
from semdyn.reports.page import Notice, Part, Section, Table
from semdyn.wording import bounds, counted, names_text, printable, short

_PREDICTED = {
    "typicality": "The prediction is each item's weight on the first mode of the rated items' "
    "rows. The baseline is the sum of its row, which for zeros and ones counts its features.",
    "acquisition": "The prediction is the mean t_half of the modes, weighted by their shares of "
    "the item's features. The baseline has items with fewer features learned later.",
    "similarity": "The predictions are the cosines between two items' outputs, and between their "
    "hidden vectors, once the whole table is learned.",
}
_MOST_UNMATCHED = 100


def comparison_section(comparison: Comparison, plots: Mapping[str, Part]) -> Section:
    """One file of judgements against the theory."""
    rows = [
        (f"theory: {one.name}", bounds(one.rho), bounds(one.advantage))
        for one in comparison.predictions
    ]
    rows.append((f"baseline: {comparison.baseline.name}", bounds(comparison.baseline.rho), ""))
    pairs = f", {counted(len(comparison.observed), 'pair')}" * (comparison.kind == "similarity")
    parts: list[Part] = [
        f"{printable(comparison.source)}: {counted(len(comparison.match.names), 'item')}{pairs}.",
        Table(("predictor", "Spearman's ρ", "lead over the baseline"), rows),
        f"{_PREDICTED[comparison.kind]} {_intervals(comparison.resamples)}",
        *_unmatched(comparison.match, "the table"),
        *(Notice(printable(note)) for note in comparison.notes),
        *([plots[comparison.kind]] if comparison.kind in plots else []),
    ]
    return Section(f"Against people: {JUDGED[comparison.kind]}", parts)


def exponent_section(fit: ExponentFit, plots: Mapping[str, Part]) -> Section:
    """The squared relation against other powers."""
    rows = [
        (f"{one.exponent:g}", bounds(one.r), bounds(one.lead_of_square) * (one.exponent != 2))
        for one in fit.rivals
    ]
    parts: list[Part] = [
        f"Best exponent: {bounds(fit.exponent, '.2f')}, with r = {bounds(fit.r)}. {fit.verdict}",
        Table(("exponent", "Pearson's r", "lead of the square"), rows),
        "The theory predicts 2. Each matrix power of the neural similarities is correlated with "
        f"the behavioural ones over pairs of distinct items. {_intervals(fit.resamples)} They "
        "take the neural matrix as exact: noise in it can bias the exponent.",
        *_unmatched(fit.match, printable(fit.sources[1])),
        *(Notice(printable(note)) for note in fit.notes),
        *plots.values(),
    ]
    return Section("Behavioural similarity as a power of neural similarity", parts)


def _intervals(resamples: int) -> str:
    return f"In brackets are {CONFIDENCE:.0%} intervals from {resamples:,} resamples of the items."


def _unmatched(found: Match, known: str) -> list[Part]:
    parts: list[Part] = []
    if found.unmatched:
        names = [
            short(name, 60) + (f" (did you mean {short(near, 60)}?)" if near else "")
            for name, near in list(found.unmatched.items())[:_MOST_UNMATCHED]
        ]
        more = len(found.unmatched) - len(names)
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        mend = " To accept a match, use --rename OLD=NEW." * any(found.unmatched.values())
        parts.append(Notice(f"Not in {known}, and left out: {listed}.{mend}"))
    if found.unrated:
        parts.append(f"In {known}, but not rated: {names_text(found.unrated, 8)}.")
    return parts
