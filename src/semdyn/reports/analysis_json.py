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
