"""The sweep file as pydantic models, built from the keys that each part declares."""

from collections.abc import Mapping
from dataclasses import Field, dataclass
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from semdyn.data import MODELS
from semdyn.engine.settings import NetworkKeys, RecordKeys, TrainKeys
from semdyn.errors import InputError, suggest
from semdyn.keys import declared, key
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.sampling import SampleKeys
from semdyn.sweep.values import MAX_AXIS, Axis, Reader

MAX_SEEDS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class DataKeys:
    """The keys of `data` that belong to no one model."""

    model: str | None = key(None, "The data model, or a function of your own as `file.py:name`.")
    data_seed: int | None = key(
        None, "Seed of the table, in place of the run's. Fix it to vary only the network.", ge=0
    )


SECTIONS: dict[str, Mapping[str, Field[Any]]] = {
    "data": {
        name: entry
        for owner in reversed([DataKeys, *MODELS.values()])
        for name, entry in declared(owner).items()
    },
    "network": declared(NetworkKeys),
    "train": declared(TrainKeys),
    "record": declared(RecordKeys),
}
HOMES = {name: section for section, keys in SECTIONS.items() for name in keys} | {"extra": "record"}


class Section(BaseModel):
    """Keys, each read as a value, an `Axis`, or a vector of those."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _empty_is_fine(cls, raw: Any) -> Any:
        return raw or {}


def _section(name: str, **more: Any) -> Any:
    fields: dict[str, Any] = {
        key: (Annotated[Any, PlainValidator(Reader.of(entry).read)], None)
        for key, entry in SECTIONS[name].items()
    }
    return create_model(name.title(), __base__=Section, **fields | more)


def _read_extras(raw: Any) -> dict[str, dict[str, Any]]:
    """Each measure's name and raw options."""
    extras: dict[str, dict[str, Any]] = {}
    for entry in raw if isinstance(raw, list | tuple) else [raw] if raw else []:
        for name, options in (entry if isinstance(entry, Mapping) else {str(entry): {}}).items():
            if options and not isinstance(options, Mapping):
                raise ValueError(f"write the options of {name} as {{{name}: {{option: value}}}}.")
            if name in extras:
                raise ValueError(f"{name} is listed twice. Keep one.")
            extras[name] = dict(options or {})
    return extras


def _single(kind: Any, raw: Any) -> Any:
    """A section whose keys are never swept."""
    raw = {"count": raw} if kind is SampleKeys and not isinstance(raw, Mapping) else raw
    if not isinstance(raw, Mapping):
        raise ValueError(f"give its keys: {', '.join(declared(kind))}.")
    known, values = declared(kind), {}
    for name, value in raw.items():
        try:
            if name not in known:
                raise ValueError(f"there is no such key. {suggest(name, known)}")
            values[name] = Reader.of(known[name]).one(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if "axis" in values:
        values["axis"] = values["axis"].rpartition(".")[2]
    return kind(**values)


Data, Network, Train = _section("data"), _section("network"), _section("train")
Record = _section("record", extra=(Annotated[Any, PlainValidator(_read_extras)], {}))


class SweepFile(BaseModel):
    """A sweep file whose every value has the right type and range."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    data: Data  # type: ignore[valid-type]
    network: Network = Network()  # type: ignore[valid-type]
    train: Train = Train()  # type: ignore[valid-type]
    record: Record = Record()  # type: ignore[valid-type]
    seeds: tuple[int, ...] = (0,)
    zip: tuple[tuple[str, ...], ...] = ()
    exclude: tuple[dict[str, Any], ...] = ()
    sample: Annotated[SampleKeys | None, PlainValidator(partial(_single, SampleKeys))] = None
    refine: Annotated[RefineKeys | None, PlainValidator(partial(_single, RefineKeys))] = None

    @field_validator("name", mode="plain")
    @classmethod
    def _folder_name(cls, raw: Any) -> str:
        name: str = Reader(str, {}).one(raw)
        unusable = name[0] == "." or {*'/\\{}%$`"'} & {*name} or not name.isprintable()
        if unusable or len(name.encode()) > 200:
            raise ValueError(
                f"{name!r} cannot name a results folder. Set a name of up to 200 letters, digits, "
                "spaces, - and _."
            )
        return name

    @field_validator("seeds", mode="plain")
    @classmethod
    def _seed_list(cls, raw: Any) -> tuple[int, ...]:
        seeds = Reader(int, {"ge": 0}).read(raw)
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

    @classmethod
    def check(cls, document: Mapping[str, Any]) -> Self:
        """Validate, and turn pydantic's first complaint into one that names the mend."""
        try:
            return cls.model_validate(document)
        except ValidationError as failure:
            errors = failure.errors()
        error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
        place = [str(part) for part in error["loc"]]
        if error["type"] == "extra_forbidden":
            message = f"there is no such key. {_mend_unknown(place)}"
        elif error["type"] == "value_error":
            message = str(error["ctx"]["error"])
        else:
            place = place[:1]
            message = f"is missing or has the wrong form. Write it as {_FORMS[place[0]]}."
        raise InputError(message, key=".".join(place))


_FORMS = {
    "data": "data: {model: four_items}",
    "network": "network: {hidden: 16}",
    "train": "train: {algorithm: gd}",
    "record": "record: {modes: 2}",
    "zip": "zip: [[n_items, n_features]]",
    "exclude": "exclude: [{depth: 3, eps0: {below: 1e-16}}]",
}


def _mend_unknown(place: list[str]) -> str:
    name = place[-1]
    if name in HOMES:
        return f"Move it into the section {HOMES[name]}."
    if name in SweepFile.model_fields:
        return "Move it to the top level."
    if len(place) == 1:
        return suggest(name, SweepFile.model_fields)
    return suggest(name, [known for known, home in HOMES.items() if home == place[0]])
