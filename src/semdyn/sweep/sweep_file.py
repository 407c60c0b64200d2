"""A sweep file as a pydantic model, in which every value has its key's type and range."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Self, cast

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidationInfo, field_validator

from semdyn.data import MODELS
from semdyn.errors import InputError, suggest
from semdyn.keys import declared, given
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.figure_list import read_figures
from semdyn.sweep.registry import Registry
from semdyn.sweep.sampling import SampleKeys
from semdyn.sweep.schema import HOMES, PHASE_KEYS, RESERVED, SECTIONS, YIELDING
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

# Keys in the order of the file, as values, axes, or vectors of those. It may be left empty.
Section = Annotated[
    dict[str, Any], BeforeValidator(lambda raw: raw if hasattr(raw, "ndim") else raw or {})
]


class SweepFile(BaseModel, extra="forbid", frozen=True):
    """A sweep file, validated. `record["extra"]` holds each measure's options."""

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
        """Validate a document, and make of pydantic's first error one that names the mend."""
        try:
            return cls.model_validate(document, context=registry)
        except ValidationError as failure:
            error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        name, cause = str(error["loc"][0]), error.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise cause
        if name not in cls.model_fields:
            raise _unknown(name, cls.model_fields, key=name)
        message = cause or f"is missing or has the wrong form. Write it as {_FORMS[name]}."
        raise InputError(str(message), key=name)

    @field_validator(*SECTIONS)
    @classmethod
    def _section(cls, raw: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        section, registry = str(info.field_name), cast(Registry, info.context)
        readers = readers_of(SECTIONS[section])
        if section == "data":
            readers |= _own_parameters(raw, registry)
        elif section == "network":
            readers |= _start_parameters(raw, registry)
        for name in raw:
            if name not in readers and HOMES.get(name) != section:
                known = [key for key, home in HOMES.items() if home == section]
                raise _unknown(name, known, key=f"{section}.{name}")
        extra = raw.pop("extra", None) if section == "record" else None
        keys = read_keys(raw, readers, f"{section}.")
        if isinstance(keys.get("keep"), Axis) and section == "record":
            raise InputError("changes no result, so it is no axis. Give one value.", key="keep")
        if section == "data" and "model" not in keys:
            raise InputError("is missing. Add model: four_items, say.", key="model")
        return keys | ({"extra": found} if extra and (found := _measures(extra, registry)) else {})

    @field_validator("phases")
    @classmethod
    def _phases(cls, raw: dict[str, dict[str, Any]], info: ValidationInfo) -> dict[str, Any]:
        if len(raw) > MAX_PHASES:
            raise ValueError(f"there are {len(raw):,}, and the limit is {MAX_PHASES:,}. Join some.")
        phases = {}
        for name, keys in raw.items():
            if not name.isidentifier():
                raise ValueError(
                    f"{name!r} cannot name a phase. Use a letter, then letters, digits or _."
                )
            model = {"model": keys.get("model", info.data.get("data", {}).get("model"))}
            readers = readers_of(PHASE_KEYS) | _own_parameters(model, cast(Registry, info.context))
            for key in keys.keys() - readers.keys():
                mend = f"there is no such key. {suggest(key, readers)}"
                if key in SECTIONS:
                    mend = "a phase has no sections. Write its keys directly under its name."
                elif key in HOMES:
                    mend = f"all phases share it. Move it into the section {HOMES[key]}."
                raise InputError(mend, key=f"phases.{name}.{key}")
            phases[name] = read_keys(keys, readers, f"phases.{name}.")
        return phases

    @field_validator("sample", "refine", mode="plain")
    @classmethod
    def _unswept_section(cls, raw: Any, info: ValidationInfo) -> Any:
        kind = SampleKeys if info.field_name == "sample" else RefineKeys
        raw = {"count": raw} if kind is SampleKeys and not isinstance(raw, Mapping) else raw
        if not isinstance(raw, Mapping):
            raise ValueError(f"give its keys: {', '.join(declared(kind))}.")
        values = read_keys(raw, readers_of(declared(kind)), f"{info.field_name}: ", Reader.one)
        if "axis" in values:
            values["axis"] = values["axis"].rpartition(".")[2]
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
            mend = "Set LANG=C.UTF-8, or use a name in plain ASCII."
            raise ValueError(f"this shell's locale cannot spell a folder {name}. {mend}") from None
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
    def settings(self) -> dict[str, Any]:
        """The keys of `network`, `train` and `record`, without the measures."""
        return {k: v for k, v in (self.network | self.train | self.record).items() if k != "extra"}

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
        """The names of the user's functions among them."""
        return [name.rpartition(":")[2] for name in self.extras if names_function(name)]

    @cached_property
    def _option_axes(self) -> dict[tuple[str, str], str]:
        """The dimension of each measure's option that is swept: its name, if that is free."""
        taken, axes = ({*RESERVED, *HOMES} - YIELDING) | {*self.data, *self.settings}, {}
        taken |= {"phase", "phase_start", *self.phase_keys} if self.phases else set()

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
        """The measures' options that are swept, by their dimensions."""
        return {
            dim: self.extras[measure][name] for (measure, name), dim in self._option_axes.items()
        }

    def options_at(self, cell: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Each measure's options in one cell of the grid."""
        options = {measure: dict(values) for measure, values in self.extras.items()}
        for (measure, name), dim in self._option_axes.items():
            options[measure][name] = cell[dim]
        return options

    def understood(self) -> dict[str, Any]:
        """A document that means the same as the file, and does not depend on its formatting."""
        counted = self.seeds == tuple(range(len(self.seeds)))
        document = {name: getattr(self, name) for name in type(self).model_fields} | {
            "seeds": len(self.seeds) if counted else self.seeds,
            "sample": self.sample and given(self.sample),
            "refine": self.refine and given(self.refine),
        }
        return {name: plain(value) for name, value in document.items() if value}


def _unknown(name: str, known: Iterable[str], *, key: str) -> InputError:
    mend = suggest(name, known)
    if {":", "="} & {*name}:
        mend = "Write key: value, with a colon and a space."
    elif name in HOMES:
        mend = f"Move it into the section {HOMES[name]}."
    elif name in SweepFile.model_fields:
        mend = "Move it to the top level."
    elif name in PHASE_KEYS:
        mend = f"Give it in a phase, as in {_FORMS['phases']}."
    return InputError(f"there is no such key. {mend}", key=key)


def _start_parameters(network: Mapping[str, Any], registry: Registry) -> dict[str, Reader]:
    """The readers of the keys of `network` that belong to users' starts."""
    named = network.get("init")
    starts = map(str, named if isinstance(named, list | tuple) else [named])
    own = {n: r for start in starts for n, r in registry.own_keys(start, "init").items()}
    for name in own.keys() & network.keys() & {*RESERVED, *HOMES, *PHASE_KEYS}:
        raise InputError("semdyn uses this name. Rename your parameter.", key=f"network.{name}")
    return own


def _own_parameters(data: Mapping[str, Any], registry: Registry) -> dict[str, Reader]:
    """The readers of the keys of `data` that belong to users' functions alone."""
    named = data.get("model")
    models = [str(name) for name in (named if isinstance(named, list | tuple) else [named])]
    readers = {n: r for model in models for n, r in registry.own_keys(model, "model").items()}
    shared = {name for model in models if model in MODELS for name in registry.model_keys(model)}
    own = {n: r for n, r in readers.items() if n not in {*shared, "model", "data_seed"}}
    for name in data:
        taken = name in RESERVED or HOMES.get(name, "data") != "data"
        if name in own and taken and name not in YIELDING:
            mend = "the results already have something of this name. Rename the parameter."
            raise InputError(mend, key=f"data.{name}")
        if readers and name not in readers and name not in SECTIONS["data"]:
            raise _unknown(name, readers, key=f"data.{name}")
    return own


def _measures(raw: Any, registry: Registry) -> dict[str, dict[str, Any]]:
    """The value of `record.extra`, as each measure's options."""
    measures = {}
    for entry in raw if isinstance(raw, list | tuple) else [raw]:
        for name, options in (entry if isinstance(entry, Mapping) else {str(entry): {}}).items():
            if options and not isinstance(options, Mapping):
                mend = f"write the options of {name} as {{{name}: {{option: value}}}}."
                raise InputError(mend, key="extra")
            if name in measures:
                raise InputError(f"{name} is listed twice. Keep one.", key="extra")
            readers = registry.measure_options(name)
            if unknown := [option for option in options or {} if option not in readers]:
                mend = suggest(unknown[0], readers) if readers else "It takes none."
                raise InputError(f"{name} has no option {unknown[0]}. {mend}", key="extra")
            measures[name] = read_keys(options or {}, readers, f"record.extra: {name}: ")
    return dict(sorted(measures.items()))
