"""Finds the data model or the measure that a sweep names."""

from semdyn.data import MODELS, Model
from semdyn.errors import InputError, suggest
from semdyn.measures import EXTRAS, Measure


def model_class(name: str) -> type[Model]:
    """The class of a data model."""
    if name not in MODELS:
        raise InputError(f"{name!r} is not a data model. {suggest(name, MODELS)}", key="model")
    return MODELS[name]


def measure_class(name: str) -> type[Measure]:
    """The class of an extra measure."""
    if name not in EXTRAS:
        raise InputError(f"{name!r} is not a measure. {suggest(name, EXTRAS)}", key="extra")
    return EXTRAS[name]
