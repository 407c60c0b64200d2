"""Thresholds and exponents with intervals, from a sweep's summary. See docs/guide/estimates.md."""

from semdyn.estimates.finite_size_scaling import Threshold, threshold
from semdyn.estimates.power_law import PowerLaw, power_law
from semdyn.estimates.spike_fit import spike_threshold
from semdyn.intervals import Interval
from semdyn.summary.boundary import boundary

__all__ = [
    "Interval",
    "PowerLaw",
    "Threshold",
    "boundary",
    "power_law",
    "spike_threshold",
    "threshold",
]
