"""The data models, measures and user functions that a sweep can name, and the keys of each."""

import inspect
import re
import reprlib
import warnings
from collections import ChainMap
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from semdyn.data import MODELS, Model
from semdyn.data.user_model import SUPPLIED, UserModel
from semdyn.engine.dynamics.objectives import OBJECTIVES
from semdyn.engine.dynamics.optimizers import OPTIMIZERS
from semdyn.engine.dynamics.schedules import SCHEDULES
from semdyn.engine.networks.builtin import MODULES
from semdyn.engine.training import own_start
from semdyn.errors import InputError, suggest
from semdyn.keys import declared
from semdyn.measures import EXTRAS, Measure
from semdyn.measures.user import ALWAYS, UserMeasure
from semdyn.sweep.schema import HOMES, SECTIONS
from semdyn.sweep.values import AnyReader, Reader, plain, readers_of
from semdyn.usercode import BoundFunction, Function, UserFunction, names_function

_OWN = "Or name a function of your own, as file.py:name."


class OwnCode(NamedTuple):
    """A kind of code that a user may write. Its parameters are keys of the same section."""

    supplied: Collection[str]  # the parameters that semdyn fills in, which are no keys
    # The names of the built-in choices. A kind that has them is bound into `Settings.code`.
    built_in: Collection[str] = ()
    takes_over: Collection[str] = ()  # the reserved names that its parameters may have


# By the key that takes `file.py:name`. Reading, `--set` and the split of a cell's keys follow this.
OWN_CODE = {
    "model": OwnCode(SUPPLIED),
    "init": OwnCode(own_start.SUPPLIED),
    "module": OwnCode(
        ("n_inputs", "n_features", "n_items", "n_context"),
        ChainMap[str, Any](MODULES, {"dense": None}),
        takes_over=("depth", "hidden", "eps0"),
    ),
    "objective": OwnCode(("outputs", "targets"), OBJECTIVES),
    "optimizer": OwnCode(("gradient", "weights", "step", "slots"), OPTIMIZERS),
    "schedule": OwnCode(("progress",), SCHEDULES),
}
BOUND = [key for key, kind in OWN_CODE.items() if kind.built_in]


def model_class(name: str) -> type[Model]:
    """Return the class of a data model, given the name under which it is stored."""
    return UserModel if name == UserModel.name else MODELS[name]


def measure_class(name: str) -> type[Measure]:
    """Return the class of an extra measure, given the name under which it is stored."""
    return UserMeasure if name == UserMeasure.name else EXTRAS[name]


class Registry:
    """Looks up the names in one sweep file. Paths to users' code start at `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.function = cache(self._function)
        self.own_keys = cache(self._own_keys)
        self._warn_once = cache(self._warn_of_default)

    def _function(self, name: str, key: str) -> Function | None:
        """Return the code that a value of `key` names, or None for a choice without parameters."""
        if names_function(name):
            try:
                return UserFunction.read(name, self.folder)
            except InputError as error:
                raise InputError(error.message, key=key) from None
        if key in BOUND and name not in OWN_CODE[key].built_in:
            own = "Or name a class of your own, as file.py:Name." if key == "module" else _OWN
            fix = suggest(name[:100], OWN_CODE[key].built_in)
            raise InputError(f"{reprlib.repr(name)} is not known. {fix} {own}", key=key)
        return MODULES.get(name) if key == "module" else None

    def _own_keys(self, name: str, key: str) -> dict[str, Reader]:
        """Return the readers of the parameters of the code that a value of `key` names."""
        function = self.function(name, key)
        if function is None:
            return {}
        parameters = function.parameters(ALWAYS if key == "extra" else OWN_CODE[key].supplied)
        if key in BOUND:
            return {name: _any_reader(parameter) for name, parameter in parameters.items()}
        return {name: Reader(_type_of(parameter)) for name, parameter in parameters.items()}

    def owners(self, keys: Mapping[str, Any], section: str) -> dict[str, dict[str, Reader]]:
        """Return the parameters of the code that a section names, by the key that names it."""
        owners: dict[str, dict[str, Reader]] = {}
        for key in OWN_CODE:
            # A key may be an earlier function's parameter, and then it names no code.
            if HOMES[key] == section and not any(key in own for own in owners.values()):
                readers = [self.own_keys(choice, key) for choice in _choices(keys, key)]
                owners[key] = dict(ChainMap(*reversed(readers)))
        return owners

    def own_parameters(self, keys: Mapping[str, Any], section: str) -> dict[str, Reader]:
        """Return the readers of the parameters of all the code that a section names."""
        return dict(ChainMap(*self.owners(keys, section).values()))

    def exclusive_parameters(self, keys: Mapping[str, Any], section: str) -> dict[str, Reader]:
        """Return those `own_parameters` that replace our key of the same name, if we have one.

        In `model: [tree, mine.py:f]`, a parameter `n_features` is the tree's key too. It is read as
        ours, and goes to both. `data_seed` is always shared in this way.
        """
        exclusive: dict[str, Reader] = {}
        for key, own in self.owners(keys, section).items():
            shared = {"data_seed"} & SECTIONS[section].keys()
            for choice in _choices(keys, key):
                if key == "model":
                    shared.update(declared(MODELS[choice]) if choice in MODELS else ())
                elif self.function(choice, key) is None:
                    shared.update(SECTIONS[section])
            exclusive |= {name: reader for name, reader in own.items() if name not in shared}
        return exclusive

    def bind(self, name: str, key: str, arguments: Mapping[str, Any]) -> BoundFunction | None:
        """Return the code that a value of `key` names, with its arguments, if it names any."""
        function = self.function(name, key)
        if function is None:
            return None
        values = {name: plain(value) for name, value in arguments.items()}
        try:
            return BoundFunction.of(function, function.settled(values, OWN_CODE[key].supplied))
        except InputError as error:
            raise InputError(error.message, key=key) from None

    def model_keys(self, name: str) -> Collection[str]:
        """Return the keys of `data` that apply to a model."""
        if names_function(name):
            return [*declared(Model), *self.own_keys(name, "model")]
        if name not in MODELS:
            raise InputError(
                f"{name!r} is not a data model. {suggest(name, MODELS)} {_OWN}", key="model"
            )
        return declared(MODELS[name])

    def model(self, name: str, keys: Mapping[str, Any]) -> Model:
        """Build and settle a model. A user function's parameters win over our keys."""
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
        """Return the reader of each option of a measure."""
        if names_function(name):
            return self.own_keys(name, "extra")
        if name not in EXTRAS:
            raise InputError(
                f"{name!r} is not a measure. {suggest(name, EXTRAS)} {_OWN}", key="extra"
            )
        return readers_of(declared(EXTRAS[name]))

    def measure(self, name: str, options: Mapping[str, Any]) -> Measure:
        """Build a measure, which is not yet settled."""
        if names_function(name):
            return UserMeasure(function=name, arguments=dict(options))
        return EXTRAS[name](**options)

    def warn_of_namesakes(
        self, options: Mapping[str, Collection[str]], model: str, given: Collection[str]
    ) -> None:
        """Warn where a user's measure keeps its default for a parameter that is named like a key.

        The user may expect the key's value there. `options` are those given to each measure, and
        `given` are the keys that the sweep sets.
        """
        for measure in filter(names_function, options):
            own = self.own_keys(model, "model")
            for name in self.own_keys(measure, "extra"):
                if name not in options[measure] and (name in own or name in given):
                    self._warn_once(measure, name, "data" if name in own else HOMES.get(name))

    def _warn_of_default(self, measure: str, name: str, section: str | None) -> None:
        code = UserFunction.read(measure, self.folder)
        defaults = code.defaults()
        if name in defaults:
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


def _choices(keys: Mapping[str, Any], key: str) -> list[str]:
    """Return the values that a section gives to a key."""
    values = keys.get(key, [])
    return list(map(str, values if isinstance(values, list | tuple) else [values]))


def _any_reader(parameter: inspect.Parameter) -> Reader:
    """Return the reader of a parameter that may have any type that YAML gives."""
    for kind in (int, float, bool, str):
        if parameter.annotation in (kind, kind.__name__):
            return Reader(kind)
    default = parameter.default
    if isinstance(default, float):
        return AnyReader(float | str)
    if isinstance(default, int | str):
        return AnyReader()
    annotated = re.search(r"\b(list|tuple|sequence)\b", str(parameter.annotation), re.IGNORECASE)
    return AnyReader(listed=isinstance(default, list | tuple) or bool(annotated))


def _type_of(parameter: inspect.Parameter) -> Any:
    """Return the type to read a parameter as, from its annotation or else from its default."""
    for kind in (int, float, bool, str):
        if parameter.annotation in (kind, kind.__name__):
            return kind
    if isinstance(parameter.default, bool | str):
        return type(parameter.default)
    return int | float | str
