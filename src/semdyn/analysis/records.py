"""Results as plain data for JSON. What is undefined is None, never NaN."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from semdyn.analysis.bootstrap import CONFIDENCE
from semdyn.analysis.core import Analysis
from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.matching import Match
from semdyn.analysis.people import Comparison, Predictor


def to_record(
    result: Analysis | ExponentFit, comparisons: Sequence[Comparison] = ()
) -> dict[str, Any]:
    """What `--json` prints."""
    record = _analysis(result) if isinstance(result, Analysis) else _exponent(result)
    record |= {comparison.kind: _comparison(comparison) for comparison in comparisons}
    return {name: _plain(value) for name, value in record.items()}


def _analysis(analysis: Analysis) -> dict[str, Any]:
    above, illusions, paths = analysis.above_floor, analysis.illusions, analysis.paths
    return {
        "source": analysis.name,
        "n_items": len(analysis.items),
        "n_features": len(analysis.features),
        "singular_values": analysis.singular_values,
        "spectrum_complete": analysis.learning.complete,
        "keys": analysis.keys,
        "settings": asdict(analysis.settings),
        "noise_floor": analysis.floor and asdict(analysis.floor),
        "modes_above_floor": None if above is None else np.flatnonzero(above) + 1,
        "modes": [asdict(mode) for mode in analysis.modes],
        "closed_forms_exact": analysis.learning.exact,
        "illusions": illusions
        and [{k: v for k, v in vars(one).items() if k != "course"} for one in illusions],
        "hidden_paths": {
            "modes": paths.modes,
            "stress": paths.stress,
            "time": paths.time[::-5][::-1],
            "points": dict(zip(paths.items, paths.points[::-5][::-1].swapaxes(0, 1), strict=True)),
        },
        "notes": analysis.notes,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    def predictor(one: Predictor) -> dict[str, Any]:
        return {"name": one.name, "rho": one.rho, "advantage": one.advantage}

    return {
        "source": comparison.source,
        **_match(comparison.match),
        "n_values": len(comparison.observed),
        "predictions": [predictor(one) for one in comparison.predictions],
        "baseline": predictor(comparison.baseline),
        "confidence": CONFIDENCE,
        "resamples": comparison.resamples,
        "notes": comparison.notes,
    }


def _exponent(fit: ExponentFit) -> dict[str, Any]:
    return {
        "behavioural": fit.sources[0],
        "neural": fit.sources[1],
        **_match(fit.match),
        "n_values": len(fit.observed),
        "exponent": fit.exponent,
        "r": fit.r,
        "verdict": fit.verdict,
        "rivals": fit.rivals,
        "confidence": CONFIDENCE,
        "resamples": fit.resamples,
        "notes": fit.notes,
    }


def _match(found: Match) -> dict[str, Any]:
    return {"n_items": len(found.names), "unmatched": found.unmatched, "unrated": found.unrated}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
