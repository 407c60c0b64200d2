"""A sweep file as a pydantic model, in which every value has its key's type and range."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Self, cast

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidationInfo, field_validator

from semdyn.errors import InputError, suggest
from semdyn.keys import declared, given
from semdyn.measures import AUTOMATIC, EXTRAS, Measure
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.figure_list import read_figures
from semdyn.sweep.grid import flatten
from semdyn.sweep.names import DIMENSIONS, RESERVED, VARIABLES, check_not_reserved, labels_of
from semdyn.sweep.registry import OWN_CODE, Registry
from semdyn.sweep.sampling import SampleKeys
from semdyn.sweep.schema import HOMES, PHASE_KEYS, SECTIONS, bare
from semdyn.sweep.values import MAX_AXIS, Axis, Draw, Reader, plain, read_keys, readers_of
from semdyn.usercode import names_function

MAX_SEEDS = 1_000_000
MAX_PHASES = 1000
_FORMS = {
    "data": "data: {model: four_items}",
    "network": "network: {hidden: 16}",
    "train": "train: {algorithm: gd}",
    "record": "record: {modes: 2}",
    "phases": "phases: {first: {}, damage: {lesion_units: 0.5, epochs: 0}}",
    "zip": "zip: [[n_items, n_features]]",
    "exclude": "exclude: [{depth: 3, eps0: {below: 1e-16}}]",
}
_REPEATS = ("repeat", "repeats", "repetitions")
_TO_REPEAT = "For more runs, give seeds. To show groups in turn, give blocks and block_epochs."


def _none_as_empty(raw: Any) -> Any:
    if hasattr(raw, "ndim") or raw:  # an array has no truth value, and pydantic will refuse it
        return raw
    return {}


# Keys in the order of the file, as values, axes, or vectors of those. It may be left empty.
Section = Annotated[dict[str, Any], BeforeValidator(_none_as_empty)]


class SweepFile(BaseModel, extra="forbid", frozen=True):
    """A validated sweep file. `record["extra"]` holds each measure's options."""

    name: str
    data: Section
    network: Section = {}
    train: Section = {}
    record: Section = {}
    phases: dict[str, Section] = {}
    seeds: tuple[int, ...] = (0,)
    zip: tuple[tuple[str, ...], ...] = ()
    exclude: tuple[dict[str, Any], ...] = ()
    sample: SampleKeys | None = None
    refine: RefineKeys | None = None
    figures: tuple[dict[str, Any], ...] = ()  # no part of any id

    @classmethod
    def read(cls, document: Mapping[str, Any], registry: Registry) -> Self:
        """Validate a document. Raises `InputError` for the first fault that pydantic finds."""
        try:
            return cls.model_validate(document, context=registry)
        except ValidationError as failure:
            error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        name, cause = str(error["loc"][0]), error.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise cause
        if name not in cls.model_fields:
            raise _unknown(name, cls.model_fields, key=name)
        if cause:
            raise InputError(str(cause), key=name)
        raise InputError(f"is missing or has the wrong form. Write it as {_FORMS[name]}.", key=name)

    @field_validator(*SECTIONS)
    @classmethod
    def _section(cls, raw: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        section, registry = str(info.field_name), cast(Registry, info.context)
        own, owners = registry.own_parameters(raw, section), registry.owners(raw, section)
        readers = readers_of(SECTIONS[section]) | registry.exclusive_parameters(raw, section)
        extra = raw.pop("extra", None) if section == "record" else None
        for name in raw:
            if name in own:
                _check_parameter(name, owners, f"{section}.{name}")
            elif name not in readers:
                ours = [key for key, home in HOMES.items() if home == section]
                known = own if own and section == "data" else [*ours, *own]
                raise _unknown(name, known, key=f"{section}.{name}")
        keys = read_keys(raw, readers, f"{section}.")
        if section == "record" and isinstance(keys.get("keep"), Axis):
            raise InputError("changes no result, so it is no axis. Give one value.", key="keep")
        if section == "data" and "model" not in keys:
            raise InputError("is missing. Add model: four_items, say.", key="model")
        measures = _read_measures(extra, registry) if extra else {}
        if measures:
            keys["extra"] = measures
        return keys

    @field_validator("phases")
    @classmethod
    def _phases(cls, raw: dict[str, dict[str, Any]], info: ValidationInfo) -> dict[str, Any]:
        if len(raw) > MAX_PHASES:
            raise ValueError(f"there are {len(raw):,}, and the limit is {MAX_PHASES:,}. Join some.")
        registry, phases = cast(Registry, info.context), {}
        network = info.data.get("network", {})
        for name, keys in raw.items():
            if not name.isidentifier():
                raise ValueError(
                    f"{name!r} cannot name a phase. Use a letter, then letters, digits or _."
                )
            try:
                owners, own = phase_parameters(info.data, keys, registry)
            except InputError as error:
                raise InputError(error.message, key=f"phases.{name}.{error.key}") from None
            readers = readers_of(PHASE_KEYS) | own
            for key in keys:
                if any(key in owners[owner] for owner in owners.keys() - {"model"}):
                    _check_parameter(key, owners, f"phases.{name}.{key}")
            for key in keys.keys() - readers.keys():
                fix = f"there is no such key. {suggest(key, readers)}"
                if key in SECTIONS:
                    fix = "a phase has no sections. Write its keys directly under its name."
                elif key in HOMES or key in registry.own_parameters(network, "network"):
                    section = HOMES.get(key, "network")
                    fix = f"all phases share it. Move it into the section {section}."
                elif key in _REPEATS:
                    fix = f"there is no such key. {_TO_REPEAT}"
                raise InputError(fix, key=f"phases.{name}.{key}")
            phases[name] = read_keys(keys, readers, f"phases.{name}.")
        return phases

    @field_validator("sample", "refine", mode="plain")
    @classmethod
    def _unswept_section(cls, raw: Any, info: ValidationInfo) -> Any:
        kind = SampleKeys if info.field_name == "sample" else RefineKeys
        if kind is SampleKeys and not isinstance(raw, Mapping):
            raw = {"count": raw}
        if not isinstance(raw, Mapping):
            raise ValueError(f"give its keys: {', '.join(declared(kind))}.")
        values = read_keys(raw, readers_of(declared(kind)), f"{info.field_name}: ", axes=False)
        if "axis" in values:
            values["axis"] = bare(values["axis"])
        return kind(**values)

    @field_validator("figures", mode="plain")
    @classmethod
    def _figures(cls, raw: Any) -> tuple[dict[str, Any], ...]:
        return tuple(map(given, read_figures(raw or [])))

    @field_validator("name", mode="plain")
    @classmethod
    def _folder_name(cls, raw: Any) -> str:
        name: str = Reader(str).one(raw)
        unusable = name[0] == "." or {*'/\\{}%$`"'} & {*name} or not name.isprintable()
        if unusable or len(name.encode()) > 200:
            raise ValueError(
                f"{name!r} cannot name a results folder. Set a name of up to 200 letters, digits, "
                "spaces, - and _."
            )
        try:
            os.fsencode(name)
        except UnicodeEncodeError:
            fix = "Set LANG=C.UTF-8, or use a name in plain ASCII."
            raise ValueError(f"this shell's locale cannot spell a folder {name}. {fix}") from None
        return name

    @field_validator("seeds", mode="plain")
    @classmethod
    def _seed_list(cls, raw: Any) -> tuple[int, ...]:
        if isinstance(raw, str) and re.fullmatch(r"\d+ *(-|–|:|\.\.+) *\d+", raw):
            raise ValueError(
                f"{raw} is a range, which is not read. Give a count, such as 4 for the seeds 0 to "
                "3, or list them: [0, 1, 2, 3]."
            )
        if isinstance(raw, list | tuple | range) and len(raw) > MAX_AXIS:
            raise ValueError(
                f"{len(raw):,} are listed, and the limit is {MAX_AXIS:,}. Give a count instead, "
                f"of up to {MAX_SEEDS:,}."
            )
        seeds = Reader(int, {"ge": 0}).read(raw)
        if isinstance(seeds, Draw):
            raise ValueError("they cannot be drawn. Give a count, or list them: [0, 5].")
        if not isinstance(seeds, Axis):
            if not 0 < seeds <= MAX_SEEDS:
                raise ValueError(
                    f"{seeds:,} is a count of seeds. Give 1 to {MAX_SEEDS:,}, or list up to "
                    f"{MAX_AXIS:,} of them: [0, 5]."
                )
            return tuple(range(seeds))
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice. Keep one of each.")
        return tuple(seeds)

    @cached_property
    def sections(self) -> dict[str, dict[str, Any]]:
        """The keys of `data`, `network`, `train` and `record`, without the measures."""
        record = {name: value for name, value in self.record.items() if name != "extra"}
        return {"data": self.data, "network": self.network, "train": self.train, "record": record}

    @cached_property
    def key_names(self) -> list[str]:
        """The name of each key in the results. A name that is used twice is listed twice."""
        parts = [*self.sections.values(), self.phase_keys]
        names = [name for keys in parts for name in flatten(keys)]
        if self.phases:
            names += ["phase", "phase_start"]
        if self.sample:
            names.append("sample")
        return names

    @property
    def phase_keys(self) -> dict[str, Any]:
        """The keys of all phases, each as `<phase>_<key>`."""
        return {f"{phase}_{k}": v for phase, keys in self.phases.items() for k, v in keys.items()}

    @property
    def extras(self) -> dict[str, dict[str, Any]]:
        """Each extra measure's options, in order of their names."""
        return dict(self.record.get("extra", {}))

    @property
    def own_measures(self) -> list[str]:
        """The function names of the user's own measures."""
        return [name.rpartition(":")[2] for name in self.extras if names_function(name)]

    @cached_property
    def _option_axes(self) -> dict[tuple[str, str], str]:
        """The dimension of each swept option, by (measure, option).

        It has the option's name if that is free, and otherwise gets the measure's name in front. A
        user's option avoids only what this sweep uses. One of our options avoids all our names.
        """
        listed = [EXTRAS[name] for name in self.extras if name in EXTRAS]
        measures: list[Measure | type[Measure]] = [*AUTOMATIC, *listed]
        variables = [v for measure in measures for v in measure.variables.values()]
        used = {*RESERVED, *self.key_names, *self.own_measures, *labels_of(variables)}
        used.update(name for keys in self.sections.values() for name in keys)  # of whole vectors
        ours = {*HOMES, *VARIABLES, *DIMENSIONS}

        axes = {}
        # The user's measures choose first.
        for measure in sorted(self.extras, key=lambda name: not names_function(name)):
            stem = measure.rpartition(":")[2]
            for option, value in self.extras[measure].items():
                if not isinstance(value, Axis):
                    continue
                taken = used if names_function(measure) else used | ours
                choices = option, f"{stem}_{option}", f"{stem}_{option}_option"
                free = [name for name in choices if name not in taken]
                if not free:
                    message = f"{measure}: two things are called {option}. Rename your parameter."
                    raise InputError(message, key="extra")
                axes[measure, option] = free[0]
                used.add(free[0])
        return dict(sorted(axes.items(), key=lambda entry: entry[0][0]))

    @property
    def swept_options(self) -> dict[str, Axis]:
        """The values of each swept option of a measure, by its dimension."""
        return {
            dim: self.extras[measure][name] for (measure, name), dim in self._option_axes.items()
        }

    def options_at(self, cell: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Return each measure's options in one cell of the grid."""
        options = {measure: dict(values) for measure, values in self.extras.items()}
        for (measure, name), dim in self._option_axes.items():
            options[measure][name] = cell[dim]
        return options

    def understood(self) -> dict[str, Any]:
        """Return a document that means the same as the file, however that is formatted."""
        counted = self.seeds == tuple(range(len(self.seeds)))
        document = {name: getattr(self, name) for name in type(self).model_fields} | {
            "seeds": len(self.seeds) if counted else self.seeds,
            "sample": given(self.sample) if self.sample else None,
            "refine": given(self.refine) if self.refine else None,
        }
        return {name: plain(value) for name, value in document.items() if value}


def phase_parameters(
    sections: Mapping[str, Any], phase: Mapping[str, Any], registry: Registry
) -> tuple[dict[str, dict[str, Reader]], dict[str, Reader]]:
    """Return the `Registry.owners` and the `Registry.exclusive_parameters` within a phase."""
    owners: dict[str, dict[str, Reader]] = {}
    exclusive: dict[str, Reader] = {}
    for section in "data", "train":
        changes = {name: value for name, value in phase.items() if name not in exclusive}
        keys = {**sections.get(section, {}), **changes}
        owners |= registry.owners(keys, section)
        exclusive |= registry.exclusive_parameters(keys, section)
    return owners, exclusive


def _check_parameter(name: str, owners: Mapping[str, Collection[str]], place: str) -> None:
    """Refuse a key that two of the user's functions would both get, or whose name is reserved."""
    keys = [key for key, parameters in owners.items() if name in parameters]
    if len(keys) > 1:
        both = " and the ".join(keys)
        raise InputError(f"the {both} both have this parameter. Rename one.", key=place)
    if name not in OWN_CODE[keys[0]].takes_over:
        check_not_reserved(name, "parameter", key=place)


def _unknown(name: str, known: Iterable[str], *, key: str) -> InputError:
    fix = suggest(name, known)
    if {":", "="} & {*name}:
        fix = "Write key: value, with a colon and a space."
    elif name in HOMES:
        fix = f"Move it into the section {HOMES[name]}."
    elif name in SweepFile.model_fields:
        fix = "Move it to the top level."
    elif name in PHASE_KEYS:
        fix = f"Give it in a phase, as in {_FORMS['phases']}."
    elif name in _REPEATS:
        fix = _TO_REPEAT
    return InputError(f"there is no such key. {fix}", key=key)


def _read_measures(raw: Any, registry: Registry) -> dict[str, dict[str, Any]]:
    """Read the value of `record.extra`, and return each measure's options."""
    measures = {}
    for entry in raw if isinstance(raw, list | tuple) else [raw]:
        for name, options in (entry if isinstance(entry, Mapping) else {str(entry): {}}).items():
            if options and not isinstance(options, Mapping):
                fix = f"write the options of {name} as {{{name}: {{option: value}}}}."
                raise InputError(fix, key="extra")
            if name in measures:
                raise InputError(f"{name} is listed twice. Keep one.", key="extra")
            readers = registry.measure_options(name)
            if names_function(name):
                check_not_reserved(name.rpartition(":")[2], "function", key="extra")
            unknown = [option for option in options or {} if option not in readers]
            if unknown:
                fix = suggest(unknown[0], readers) if readers else "It takes none."
                raise InputError(f"{name} has no option {unknown[0]}. {fix}", key="extra")
            measures[name] = read_keys(options or {}, readers, f"record.extra: {name}: ")
    return dict(sorted(measures.items()))
