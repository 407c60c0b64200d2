"""The data models and measures that a sweep can name, and the keys that each takes."""

import inspect
import warnings
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from semdyn.data import MODELS, Model
from semdyn.data.user_model import SUPPLIED, UserModel
from semdyn.engine.training import own_start
from semdyn.errors import InputError, suggest
from semdyn.keys import declared
from semdyn.measures import EXTRAS, Measure
from semdyn.measures.supplied import ALWAYS
from semdyn.measures.user import UserMeasure
from semdyn.sweep.schema import HOMES
from semdyn.sweep.values import Reader, readers_of
from semdyn.usercode import UserFunction, names_function

_OWN = "Or name a function of your own, as file.py:name."


def model_class(name: str) -> type[Model]:
    """The class of a stored data model."""
    return UserModel if name == UserModel.name else MODELS[name]


def measure_class(name: str) -> type[Measure]:
    """The class of a stored extra measure."""
    return UserMeasure if name == UserMeasure.name else EXTRAS[name]


class Registry:
    """The lookup of names as a sweep file gives them. Users' paths start at `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own_keys = cache(self._own_keys)
        self._note_default = cache(self._note_default_once)

    def _own_keys(self, name: str, key: str) -> dict[str, Reader]:
        """The parameters of a user's function that is given under `key`; else none."""
        if not names_function(name):
            return {}
        supplied = {"model": SUPPLIED, "init": own_start.SUPPLIED, "extra": ALWAYS}[key]
        try:
            parameters = UserFunction.read(name, self.folder).parameters(supplied)
        except InputError as error:
            raise InputError(error.message, key=key) from None
        return {name: Reader(_kind(parameter)) for name, parameter in parameters.items()}

    def model_keys(self, name: str) -> Collection[str]:
        """The keys of `data` that apply to a model."""
        if names_function(name):
            return [*declared(Model), *self.own_keys(name, "model")]
        if name not in MODELS:
            raise InputError(
                f"{name!r} is not a data model. {suggest(name, MODELS)} {_OWN}", key="model"
            )
        return declared(MODELS[name])

    def model(self, name: str, keys: Mapping[str, Any]) -> Model:
        """A settled model. A function's parameters come before the keys that all models have."""
        if not names_function(name):
            return MODELS[name](**keys).settle(self.folder)
        own = self.own_keys(name, "model")
        common = {key: value for key, value in keys.items() if key not in own}
        arguments = {key: value for key, value in keys.items() if key in own}
        try:
            return UserModel(function=name, arguments=arguments, **common).settle(self.folder)
        except InputError as error:
            raise InputError(error.message, key=error.key or "model") from None

    def measure_options(self, name: str) -> Mapping[str, Reader]:
        """How to read each option of a measure."""
        if names_function(name):
            return self.own_keys(name, "extra")
        if name not in EXTRAS:
            raise InputError(
                f"{name!r} is not a measure. {suggest(name, EXTRAS)} {_OWN}", key="extra"
            )
        return readers_of(declared(EXTRAS[name]))

    def measure(self, name: str, options: Mapping[str, Any]) -> Measure:
        """A measure that is not yet settled."""
        if names_function(name):
            return UserMeasure(function=name, arguments=dict(options))
        return EXTRAS[name](**options)

    def note_namesakes(
        self, options: Mapping[str, Collection[str]], model: str, given: Collection[str]
    ) -> None:
        """Warn of each own measure that keeps its default for a parameter named like a key.

        `options` are those given to each measure, and `given` the keys that the sweep gives.
        """
        for measure in filter(names_function, options):
            own = self.own_keys(model, "model")
            for name in self.own_keys(measure, "extra"):
                if name not in options[measure] and (name in own or name in given):
                    self._note_default(measure, name, "data" if name in own else HOMES.get(name))

    def _note_default_once(self, measure: str, name: str, section: str | None) -> None:
        code = UserFunction.read(measure, self.folder)
        if name in (defaults := code.defaults()):
            line = getattr(getattr(code.function, "__code__", None), "co_firstlineno", 1)
            warnings.warn_explicit(
                f"{measure} keeps its own {name}={defaults[name]!r}, whatever {section or 'data'}."
                f"{name} is. For the point's value, give it a parameter `keys` and read "
                f"keys[{name!r}]. If they differ on purpose, rename one, or give this one in "
                f"record.extra, as {{{measure}: {{{name}: …}}}}.",
                UserWarning,
                str(self.folder / measure.rpartition(":")[0]),
                line,
            )


def _kind(parameter: inspect.Parameter) -> Any:
    """Its annotation if that is a plain type; else text or a flag if its default is one."""
    for kind in (int, float, bool, str):
        if parameter.annotation in (kind, kind.__name__):
            return kind
    return (
        type(parameter.default) if isinstance(parameter.default, bool | str) else int | float | str
    )
