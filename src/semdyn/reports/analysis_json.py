"""An analysis as plain data, for JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.item_bootstrap import CONFIDENCE
from semdyn.analysis.people import Comparison
from semdyn.analysis.table_analysis import Analysis
from semdyn.reports.strict_json import plain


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
    record = _analysis(result) if isinstance(result, Analysis) else _exponent(result)
    record |= {comparison.kind: _comparison(comparison) for comparison in comparisons}
    return dict(plain(record))


def _analysis(analysis: Analysis) -> dict[str, Any]:
    above, paths = analysis.above_floor, analysis.paths
    return {
        "source": analysis.name,
        "n_items": len(analysis.items),
        "n_features": len(analysis.features),
        "singular_values": analysis.singular_values,
        "spectrum_complete": analysis.learning.complete,
        "keys": analysis.keys,
        "settings": analysis.settings,
        "noise_floor": analysis.floor,
        "modes_above_floor": None if above is None else np.flatnonzero(above) + 1,
        "modes": analysis.modes,
        "closed_forms_exact": analysis.learning.exact,
        "illusions": analysis.illusions,
        "hidden_paths": {
            "modes": paths.modes,
            "stress": paths.stress,
            "time": paths.time[::-5][::-1],
            "points": dict(zip(paths.items, paths.points[::-5][::-1].swapaxes(0, 1), strict=True)),
        },
        "notes": analysis.notes,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    found = {"predictions": comparison.predictions, "baseline": comparison.baseline}
    return {"source": comparison.source, **_with_sample(comparison, found)}


def _exponent(fit: ExponentFit) -> dict[str, Any]:
    found = {"exponent": fit.exponent, "r": fit.r, "verdict": fit.verdict, "rivals": fit.rivals}
    return {"behavioural": fit.sources[0], "neural": fit.sources[1], **_with_sample(fit, found)}


def _with_sample(result: Comparison | ExponentFit, found: dict[str, Any]) -> dict[str, Any]:
    """What was `found`, between the sample that it rests on and the terms of its bootstrap."""
    return {
        "n_items": len(result.match.names),
        "unmatched": result.match.unmatched,
        "unrated": result.match.unrated,
        "n_values": len(result.observed),
        **found,
        "confidence": CONFIDENCE,
        "resamples": result.resamples,
        "notes": result.notes,
    }
