"""Thresholds and exponents with intervals, from a sweep's summary. See docs/estimates.md."""

from semdyn.estimates.bootstrap import Interval
from semdyn.estimates.power_law import PowerLaw, power_law
from semdyn.estimates.scaling import Threshold, threshold

__all__ = ["Interval", "PowerLaw", "Threshold", "power_law", "threshold"]
