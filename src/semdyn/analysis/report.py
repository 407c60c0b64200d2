"""An analysis as plain data, for JSON.

What is said about an analysis, in the same words on the terminal and in its report.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.illusions import LEAST
from semdyn.analysis.item_bootstrap import CONFIDENCE
from semdyn.analysis.learning import CUTOFF
from semdyn.analysis.people import Comparison
from semdyn.analysis.plots import JUDGED, draw, plot_names
from semdyn.analysis.table_analysis import Analysis
from semdyn.errors import InputError
from semdyn.figures import Plot, save_plots
from semdyn.figures.page import Notice, PageTable, Part, Section, write_page
from semdyn.figures.terminal import as_text
from semdyn.store.folder import Store
from semdyn.store.outputs import check_output
from semdyn.store.strict_json import plain, write_json
from semdyn.wording import bounds, counted, names_text, number, number_text, printable, short


def to_record(
    result: Analysis | ExponentFit, comparisons: Sequence[Comparison] = ()
) -> dict[str, Any]:
    """An analysis as the data that `--json` prints.

    Args:
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.

    Returns:
        Dicts, lists and scalars. What is undefined is None, never NaN.

    Example:
        >>> to_record(analyze("animals.csv"))["singular_values"]
    """
    if isinstance(result, Analysis):
        record = _analysis(result)
    else:
        record = {"behavioural": result.sources[0], "neural": result.sources[1]}
        record |= _bootstrapped(result, "exponent", "r", "verdict", "rivals")
    for one in comparisons:  # each kind's own entry is its last
        fields = "predictions", "baseline", "baselines", "best_baseline", "ceiling", "verdict"
        record[one.kind] = {"source": one.source, "column": one.column} | _bootstrapped(
            one, *fields
        )
        record.setdefault("comparisons", []).append({"kind": one.kind} | record[one.kind])
    return dict(plain(record))


def _analysis(analysis: Analysis) -> dict[str, Any]:
    above, paths = analysis.above_floor, analysis.paths
    return {
        "source": analysis.name,
        "n_items": len(analysis.items),
        "n_features": len(analysis.features),
        "first_and_last_item": [analysis.items[0], analysis.items[-1]],
        "first_and_last_feature": [analysis.features[0], analysis.features[-1]],
        "singular_values": analysis.singular_values,
        "spectrum_complete": analysis.learning.complete,
        "keys": analysis.keys,
        "settings": analysis.settings,
        "noise_floor": analysis.floor,
        "modes_above_floor": None if above is None else np.flatnonzero(above) + 1,
        "modes": analysis.modes,
        "closed_forms_exact": analysis.learning.exact,
        "illusions": analysis.illusions,
        "hidden_paths": paths
        and {
            "modes": paths.modes,
            "stress": paths.stress,
            "time": paths.time[::-5][::-1],
            "points": dict(zip(paths.items, paths.points[::-5][::-1].swapaxes(0, 1), strict=True)),
        },
        "notes": analysis.notes,
    }


def _bootstrapped(result: Comparison | ExponentFit, *fields: str) -> dict[str, Any]:
    """Some `fields`, between the sample that they rest on and the terms of its bootstrap."""
    return {
        "n_items": len(result.match.names),
        "unmatched": result.match.unmatched,
        "unrated": result.match.unrated,
        "n_values": len(result.observed),
        **{name: getattr(result, name) for name in fields},
        "confidence": CONFIDENCE,
        "resamples": result.resamples,
        "notes": result.notes,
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


def describe(result: Result, comparisons: Sequence[Comparison] = (), *, width: int = 100) -> str:
    """An analysis as the text that the command prints.

    Args:
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.
        width: The longest line, in characters.

    Returns:
        Paragraphs and tables in plain text.

    Example:
        >>> print(describe(analyze("animals.csv")))
    """
    return as_text(": ".join(_heading(result)), _sections(result, comparisons, {}), width)


def write_report(
    folder: str | PathLike[str], result: Result, comparisons: Sequence[Comparison] = ()
) -> Path:
    """Write an analysis as `report.html`, `analysis.json` and `figures/`.

    Args:
        folder: Where they go. It must not hold a sweep.
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.

    Returns:
        The path of `report.html`.

    Example:
        >>> write_report("my-report", analyze("animals.csv"))
    """
    folder = Path(folder)
    if blocking := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{blocking} is a file. Give a folder for the report.")
    if Store(folder).sweep_file.exists():
        raise InputError(f"{folder} holds a sweep, with its own report. Give another folder.")
    for name in ("report.html", "analysis.json"):
        check_output(folder / name)
    plots = draw(result, comparisons)
    save_plots(plots.values(), folder / "figures")
    write_json(folder / "analysis.json", to_record(result, comparisons))
    title, shape = _heading(result)
    sections = _sections(result, comparisons, plots)
    return write_page(folder / "report.html", title, sections, lead=f"{shape}.")


def _heading(result: Result) -> tuple[str, str]:
    """The title, and the shape of what was read."""
    if isinstance(result, ExponentFit):
        items, pairs = counted(len(result.match.names), "item"), len(result.observed)
        return printable(" against ".join(result.sources)), f"{items}, {counted(pairs, 'pair')}"
    inputs, learning = result.table.inputs, result.learning
    shape = f"{counted(len(result.items), 'item')} × {counted(len(result.features), 'feature')}"
    shape += "" if inputs is None else f", with {counted(inputs.shape[1], 'input')}"
    return printable(result.name), shape + f", of rank {len(learning.s):,}" * learning.complete


def _sections(
    result: Result, comparisons: Sequence[Comparison], plots: Mapping[str, Plot]
) -> list[Section]:
    """The text, with each of `plots` under the part that it belongs to. The terminal has none."""

    def section(title: str, parts: list[Part], plot: str) -> Section:
        return Section(title, [*parts, plots[plot]] if plot in plots else parts)

    if isinstance(result, ExponentFit):
        title = "Behavioural similarity as a power of neural similarity"
        return [section(title, _exponent(result), "exponent")]
    return [
        Section("The table as read", _as_read(result)),
        section("Spectrum and learning times", _spectrum(result), "spectrum"),
        section("Typical items and prototypes", _ends(result), "modes"),
        section("Illusory correlations (predicted)", _illusions(result), "illusions"),
        section("Hidden paths (predicted)", [], "paths"),
        *(
            section(f"Against people: {JUDGED[one.kind]}", _people(one), name)
            for one, name in zip(comparisons, plot_names(comparisons), strict=True)
        ),
    ]


def _as_read(analysis: Analysis) -> list[Part]:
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
    return [PageTable((), rows), *map(Notice, analysis.notes)]


def _both_ends(names: Sequence[str]) -> str:
    return names_text(names if len(names) <= 7 else [*names[:5], "…", names[-1]])


def _spectrum(analysis: Analysis) -> list[Part]:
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
    parts: list[Part] = [PageTable(header, rows)]
    if (floor := analysis.floor) and analysis.above_floor is not None:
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


def _ends(analysis: Analysis) -> list[Part]:
    rows = [
        [f"{mode.number} {sign}" + " (tied)" * mode.tied]
        + [names_text(names, 100) or "–" for names in (end.items, end.features)]
        for mode in analysis.modes
        for sign, end in (("+", mode.positive), ("−", mode.negative))
        if end.items or end.features
    ]
    width = 2 if analysis.from_similarities else 3
    text = "A mode sets the items at its + end against those at its − end, most typical first."
    if any(mode.tied for mode in analysis.modes):
        text += " Tied modes are learned together, and any rotation of them serves as well."
    header = ("mode", "typical items", "features of the prototype")
    return [PageTable(header[:width], [row[:width] for row in rows]), text]


def _illusions(analysis: Analysis) -> list[Part]:
    if analysis.illusions is None:
        return []
    if not analysis.illusions:
        return [f"None reaches {LEAST:.0%} of the table's largest value."]
    rows = []
    for one in analysis.illusions:
        pair = short(one.item, 60), short(one.feature, 60)
        peak = number(one.peak, "#.3g"), number(one.time, "#.3g")
        duration = "stays" if math.isnan(one.duration) else number(one.duration, "#.3g")
        rows.append((*pair, number(one.truth, ".3g"), *peak, duration))
    return [
        PageTable(("item", "feature", "true value", "peak", "at time", "duration"), rows),
        "The network will credit these items with features that they lack, until a later mode "
        "corrects it. The duration is taken at half the height.",
    ]


def _people(comparison: Comparison) -> list[Part]:
    rows = [
        (f"theory: {one.name}", bounds(one.rho), bounds(one.lead)) for one in comparison.predictions
    ]
    rows += [(f"baseline: {one.name}", bounds(one.rho), "") for one in comparison.baselines]
    noise = "There is no noise ceiling, which needs each rater's column beside their mean."
    if ceiling := comparison.ceiling:
        rows.append(("noise ceiling", number(ceiling.value, ".3f"), ""))
        noise = f"The ceiling is the ρ that {ceiling.raters:,} raters' disagreement allows."
    pairs = f", {counted(len(comparison.observed), 'pair')}" * (comparison.kind == "similarity")
    source = ", ".join(filter(None, (comparison.source, comparison.column)))
    return [
        f"{printable(source)}: {counted(len(comparison.match.names), 'item')}{pairs}. "
        + comparison.verdict,
        PageTable(("predictor", "Spearman's ρ", "lead over the best baseline"), rows),
        f"{_PREDICTED[comparison.kind]} {noise} {_intervals(comparison.resamples)}",
        *_caveats(comparison, "the table"),
    ]


def _exponent(fit: ExponentFit) -> list[Part]:
    rows = [
        (f"{one.exponent:g}", bounds(one.r), bounds(one.lead_of_square) * (one.exponent != 2))
        for one in fit.rivals
    ]
    return [
        f"Best exponent: {bounds(fit.exponent, '.2f')}, with r = {bounds(fit.r)}. {fit.verdict}",
        PageTable(("exponent", "Pearson's r", "lead of the square"), rows),
        "The theory predicts 2. Each matrix power of the neural similarities is correlated with "
        f"the behavioural ones over pairs of distinct items. {_intervals(fit.resamples)} They "
        "take the neural matrix as exact: noise in it can bias the exponent.",
        *_caveats(fit, printable(fit.sources[1])),
    ]


def _intervals(resamples: int) -> str:
    return f"In brackets are {CONFIDENCE:.0%} intervals from {resamples:,} resamples of the items."


def _caveats(result: Comparison | ExponentFit, known: str) -> Iterator[Part]:
    if (found := result.match).unmatched:
        names = [
            short(name, 60) + (f" (did you mean {short(near, 60)}?)" if near else "")
            for name, near in list(found.unmatched.items())[:_MOST_UNMATCHED]
        ]
        more = len(found.unmatched) - len(names)
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        mend = " To accept a match, use --rename OLD=NEW." * any(found.unmatched.values())
        yield Notice(f"Not in {known}, and left out: {listed}.{mend}")
    if found.unrated:
        yield f"In {known}, but not rated: {names_text(found.unrated, 8)}."
    yield from (Notice(printable(note)) for note in result.notes)
