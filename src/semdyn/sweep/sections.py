"""The keys of a sweep, read: the built-in ones, users' parameters, and measures' options."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from semdyn.data import MODELS
from semdyn.errors import InputError, suggest
from semdyn.keys import given
from semdyn.sweep.namespace import RESERVED
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, SECTIONS, SweepFile
from semdyn.sweep.values import Axis, Reader, plain
from semdyn.usercode import names_function


@dataclass(frozen=True, eq=False)
class Sections:
    """Each section's keys in the order of the file, as values, axes, or vectors of those."""

    file: SweepFile
    keys: dict[str, dict[str, Any]]  # by section
    extras: dict[str, dict[str, Any]]  # each measure's options

    @classmethod
    def read(cls, document: Mapping[str, Any], registry: Registry) -> Self:
        """Check the type and the range of every value."""
        data = document.get("data")
        own = _own_parameters(data, registry) if isinstance(data, Mapping) else {}
        if own and isinstance(data, Mapping):
            file = SweepFile.check(
                {**document, "data": {k: v for k, v in data.items() if k not in own}}
            )
        else:
            file = SweepFile.check(document)
        keys = {
            section: {
                name: own[name]
                if section == "data" and name in own
                else getattr(getattr(file, section), name)
                for name in document.get(section) or {}
            }
            for section in SECTIONS
        }
        if "model" not in keys["data"]:
            raise InputError("is missing. Add model: four_items, say.", key="model")
        extras = {
            name: _options(name, options, registry)
            for name, options in sorted(keys["record"].pop("extra", {}).items())
        }
        return cls(file, keys, extras)

    @cached_property
    def option_axes(self) -> dict[tuple[str, str], str]:
        """The dimension of each measure's option that is swept: its name, if that is free."""
        taken, axes = {*RESERVED, *HOMES, *self.keys["data"]}, {}

        def claim(measure: str, *names: str) -> str:
            if (free := next((name for name in names if name not in taken), None)) is None:
                raise InputError(
                    f"{measure}: the results already have something called {names[0]}. Rename it.",
                    key="extra",
                )
            taken.add(free)
            return free

        for measure, options in self.extras.items():
            stem = measure.rpartition(":")[2]
            if names_function(measure):
                claim(measure, stem)
            for name, value in options.items():
                if isinstance(value, Axis):
                    axes[measure, name] = claim(
                        measure, name, f"{stem}_{name}", f"{stem}_{name}_option"
                    )
        return axes

    @property
    def swept_options(self) -> dict[str, Axis]:
        """Those options by their dimensions."""
        return {
            dim: self.extras[measure][name] for (measure, name), dim in self.option_axes.items()
        }

    def options_at(self, cell: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Each measure's options in one cell of the grid."""
        options = {measure: dict(values) for measure, values in self.extras.items()}
        for (measure, name), dim in self.option_axes.items():
            options[measure][name] = cell[dim]
        return options

    def understood(self) -> dict[str, Any]:
        """A document that means the same as the file, and does not depend on its formatting."""
        file = self.file
        counted = file.seeds == tuple(range(len(file.seeds)))
        document = {
            "name": file.name,
            **self.keys,
            "record": self.keys["record"] | ({"extra": self.extras} if self.extras else {}),
            "seeds": len(file.seeds) if counted else file.seeds,
            "zip": file.zip,
            "exclude": file.exclude,
            "sample": file.sample and given(file.sample),
            "refine": file.refine and given(file.refine),
        }
        return {name: plain(value) for name, value in document.items() if value}


def _own_parameters(data: Mapping[str, Any], registry: Registry) -> dict[str, Any]:
    """The keys of `data` that belong to users' functions alone, read."""
    named = data.get("model")
    models = [str(name) for name in (named if isinstance(named, list | tuple) else [named])]
    readers = {n: r for model in models for n, r in registry.own_keys(model, "model").items()}
    shared = {name for model in models if model in MODELS for name in registry.model_keys(model)}
    own = {}
    for name, raw in data.items():
        if name in readers and name not in shared | {"model", "data_seed"}:
            if name in RESERVED or HOMES.get(name, "data") != "data":
                raise InputError(
                    "the results already have something of this name. Rename the parameter.",
                    key=f"data.{name}",
                )
            own[name] = _read(readers[name], raw, f"data.{name}")
        elif readers and name not in SECTIONS["data"]:
            raise InputError(f"there is no such key. {suggest(name, readers)}", key=f"data.{name}")
    return own


def _options(measure: str, options: Mapping[str, Any], registry: Registry) -> dict[str, Any]:
    readers = registry.measure_options(measure)
    for name in options:
        if name not in readers:
            mend = suggest(name, readers) if readers else "It takes none."
            raise InputError(f"{measure} has no option {name}. {mend}", key="extra")
    return {
        n: _read(readers[n], raw, f"record.extra: {measure}: {n}") for n, raw in options.items()
    }


def _read(reader: Reader, raw: Any, place: str) -> Any:
    try:
        return reader.read(raw)
    except ValueError as error:
        raise InputError(str(error), key=place) from None
