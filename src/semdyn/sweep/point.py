"""A point of a sweep, its id, and the form in which points are stored."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, get_args

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.networks.builtin import MODULES
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import layout_of
from semdyn.engine.training.settings import NetworkKeys, Settings, TrainKeys
from semdyn.engine.training.task import TaskShape
from semdyn.keys import declared, given
from semdyn.measures import AUTOMATIC, Measure
from semdyn.sweep.registry import measure_class, model_class
from semdyn.usercode import (
    PLACES,
    BoundFunction,
    Function,
    InstalledFunction,
    StoredFunction,
    UserFunction,
)

# The arrays that were read from users' files, by the digest of their content.
Inputs = Mapping[str, Mapping[str, Array]]
Part = TypeVar("Part", Model, Measure, OwnStart)
# Which weights are kept or read, from least to most.
WEIGHTS = ("none", "final", "snapshots")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def digest(content: Any) -> str:
    """Return a short hash of JSON data, whatever the order of its keys."""
    return hashlib.sha256(_CANONICAL.encode(content).encode()).hexdigest()[:20]


def digest_arrays(arrays: Mapping[str, Array]) -> str:
    """Return a short hash of named arrays. The location of a user's code is left out."""
    return digest(
        {
            name: [array.dtype.str, array.shape, hashlib.sha256(_bytes(array)).hexdigest()]
            for name, array in arrays.items()
            if name != PLACES
        }
    )


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Description(NamedTuple):
    """A model, a measure, a start or other code, in a form that can be stored and hashed."""

    name: str
    version: int  # a measure's is always 1 here, since its real one is no part of an id
    keys: Mapping[str, Any]  # those that differ from their defaults, as JSON data
    input: str | None = None  # the digest of its attachment

    @classmethod
    def of(cls, part: Model | Measure | OwnStart, inputs: dict[str, Any]) -> Self:
        """Describe a model, a measure or a start, and add its attachment to `inputs`."""
        name = digest_arrays(part.attachment) if part.attachment else None
        if name:
            inputs[name] = part.attachment
        version = 1 if isinstance(part, Measure) else part.version
        # Settled keys may be of any type, and must compare equal to their stored form.
        return cls(part.name, version, json.loads(json.dumps(given(part))), name)

    @classmethod
    def of_code(cls, bound: BoundFunction, inputs: dict[str, Any]) -> Self:
        """Describe an entry of `Settings.code`, and add the user's code to `inputs`."""
        function, keys = bound.unbound, {"arguments": dict(bound.literals)}
        if isinstance(function, InstalledFunction):
            name = next(name for name, known in MODULES.items() if known == function)
            return cls(name, function.version, {"function": name, **keys})
        assert isinstance(function, UserFunction)
        source = digest_arrays(function.attachment)
        inputs[source] = function.attachment
        return cls("function", 1, {"function": function.reference, **keys}, source)

    def bind(self, inputs: Inputs) -> BoundFunction:
        """Undo `of_code`. It imports nothing, and reads no file of a sweep's folder."""
        reference = self.keys["function"]
        function: Function
        if self.input is None:
            function = MODULES[self.name]
        elif isinstance(inputs, dict):
            function = UserFunction.attached(reference, inputs[self.input])
        else:
            function = StoredFunction(reference, self.input, inputs)
        return BoundFunction(function, tuple(sorted(self.keys["arguments"].items())))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def build(self, kind: type[Part], inputs: Inputs) -> Part:
        """Build the object again. Raises if a model or a start now has another version."""
        if not issubclass(kind, Measure) and self.version != kind.version:
            raise RuntimeError(
                f"{kind.name} was planned at version {self.version} and is now at {kind.version}. "
                "Run or submit the sweep file again."
            )
        keys = _keys_from_json(self.keys, kind)
        return kind(**keys, attachment=inputs[self.input] if self.input else {})


@dataclass(frozen=True, kw_only=True)
class Point:
    """Everything but the seed that decides a run's numbers, and what planning needs to know.

    In a sweep with phases each phase is a point, which holds the one before it as `previous`. A
    chain may be a thousand phases long, so no method recurses along it or walks it again for each
    point.
    """

    id: str  # `hashed(extra)`
    data: Description
    data_seed: int | None
    extra: Sequence[Description]
    algorithm_version: int = 1  # only stored: `sweep.versions` has what counts
    # Each section's keys, resolved and without defaults; and the names of those that were `auto`.
    network: Mapping[str, Any]
    train: Mapping[str, Any]
    record: Mapping[str, Any]
    auto: Sequence[str]
    shape: Sequence[int]  # items and features
    n_inputs: int | None
    steps: float  # about how many a run takes
    numbers: int  # that a run stores
    keeps_states: bool  # whether a measure reads the weights at every snapshot
    coordinates: Mapping[str, Any]  # for the summary
    # The rest is stored only where it differs from these defaults. Format 1 has none of it.
    n_context: int = 0
    weighted: bool = False
    masked: bool = False
    weighted_entries: bool = False
    n_blocks: int = 0
    start: Description | None = None  # the user's own
    code: Mapping[str, Description] | None = None  # as in `Settings`
    facts: Mapping[str, Any] | None = None  # likewise; they are no part of the id
    damage: Mapping[str, Any] | None = None
    previous: "Point | None" = field(default=None, compare=False, repr=False)  # `id` covers it
    keep: str = "none"  # the `WEIGHTS` that its runs store
    reads: Sequence[str] | None = None  # the `WEIGHTS` that each of `extra` reads
    whole_table: bool = False  # whether a measure that reads all modes made `t_max: auto` longer
    tested: bool = False  # whether training follows a test loss
    shown: float = 1  # the mean frequency of its items, where `sgd` shows them that often
    inputs: Inputs = field(compare=False, repr=False)  # the sweep's

    def to_json(self) -> dict[str, Any]:
        """Return its stored form, which names the previous phase and the input files by id."""
        data = {n: getattr(self, n) for n in _DEFAULTS if getattr(self, n) != _DEFAULTS[n]}
        data |= {name: _keys_to_json(data[name]) for name in _TYPED}
        data |= {name: data[name].to_json() for name in ("data", "start") if name in data}
        data["extra"] = [part.to_json() for part in self.extra]
        if self.code:
            data["code"] = {key: part.to_json() for key, part in self.code.items()}
        if self.previous:
            data["previous"] = self.previous.id
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any], previous: "Point | None", inputs: Inputs) -> Self:
        """Undo `to_json`, given the previous phase."""
        parts: dict[str, Any] = {n: Description(**data[n]) for n in ("data", "start") if n in data}
        parts["extra"] = [Description(**part) for part in data["extra"]]
        if "code" in data:
            parts["code"] = {key: Description(**part) for key, part in data["code"].items()}
        parts |= {name: _keys_from_json(data[name], owner) for name, owner in _TYPED.items()}
        return cls(**{**data, **parts, "previous": previous}, inputs=inputs)

    def hashed(self, extra: Sequence[Description]) -> str:
        """Return the id that the point has with some extra measures.

        It covers the keys that apply and were not `auto`, and the content of input files.
        """
        content: dict[str, Any] = {
            "data": self.data.to_json(),
            "data_seed": self.data_seed,
            "extra": [measure.to_json() for measure in extra],
            "algorithm_version": 1,
        }
        for section, keys in zip(("network", "train", "record"), self.resolved, strict=True):
            content[section] = _keys_to_json({k: v for k, v in keys.items() if k not in self.auto})
        if self.start:
            content["start"] = self.start.to_json()
        if self.code:
            content["code"] = {key: part.to_json() for key, part in self.code.items()}
        if self.damage:
            content["damage"] = self.damage
        if self.previous:
            content["previous"] = self.previous.training_id
        if self.whole_table:
            content["whole_table"] = True
        return digest(content)

    @cached_property
    def training_id(self) -> str:
        """The id without the extra measures. Points that share it are trained only once."""
        if not self.extra:
            return self.id
        self._cache_earlier("training_id")
        return self.hashed([])

    @property
    def resolved(self) -> tuple[Mapping[str, Any], ...]:
        """The sections in which `auto` was resolved."""
        return self.network, self.train, self.record

    @property
    def chain(self) -> list["Point"]:
        """The phases of its runs, from the first to this one."""
        return self.phases_after(lambda _: False)

    def phases_after(self, known: Callable[["Point"], bool]) -> list["Point"]:
        """Return the part of `chain` that follows the last phase for which `known` is true."""
        phases = []
        phase: Point | None = self
        while phase and not known(phase):
            phases.append(phase)
            phase = phase.previous
        return phases[::-1]

    def _cache_earlier(self, name: str) -> None:
        """Fill a cached property of the earlier phases in order, so that none has to recurse."""
        if self.previous:
            for phase in self.previous.phases_after(lambda phase: name in vars(phase)):
                getattr(phase, name)

    @property
    def first(self) -> "Point":
        """The first phase of its runs."""
        return self.previous._first if self.previous else self

    @cached_property
    def _first(self) -> "Point":
        self._cache_earlier("_first")
        return self.first

    @property
    def trains(self) -> bool:
        """Whether it takes any step. A phase that does not only measures."""
        return self.train.get("t_max") != 0

    @property
    def phase_start(self) -> float:
        """The time at which this phase begins."""
        return float(self.previous._phase_end) if self.previous else 0.0

    @cached_property
    def _phase_end(self) -> Fraction:
        """The time at its end. The sum is exact, so that ten phases of 0.1 end at 1."""
        self._cache_earlier("_phase_end")
        start = self.previous._phase_end if self.previous else 0
        return start + Fraction(self.settings.duration)

    @property
    def input_digests(self) -> list[str]:
        """The entries of the sweep's inputs that this phase needs."""
        parts = self.data, self.start, *self.extra, *(self.code or {}).values()
        return [part.input for part in parts if part and part.input]

    @property
    def extra_reads(self) -> Sequence[str]:
        """The `WEIGHTS` that each of `extra` reads, or an upper bound if that was not stored."""
        if self.reads:
            return self.reads
        return ["snapshots" if self.keeps_states else "final"] * len(self.extra)

    @cached_property
    def settings(self) -> Settings:
        keys = {**self.network, **self.train, **self.record, **(self.damage or {})}
        code = {key: part.bind(self.inputs) for key, part in (self.code or {}).items()}
        return Settings.of(keys, code, self.facts)

    @property
    def task_shape(self) -> TaskShape:
        options = self.n_inputs, self.n_context, self.weighted, self.masked
        return TaskShape(
            self.shape[0], self.shape[1], *options, self.weighted_entries, self.n_blocks
        )

    @cached_property
    def same_task(self) -> bool:
        """Whether it trains on the same table as the previous phase."""
        before = self.previous
        return bool(before and (before.data, before.data_seed) == (self.data, self.data_seed))

    @cached_property
    def layout(self) -> Layout:
        self._cache_earlier("layout")
        before = self.previous.layout if self.previous else None
        return layout_of(self.task_shape, self.settings, before, self.same_task)

    @property
    def kept_numbers(self) -> int:
        """How many numbers a run stores for its weights."""
        if self.keep == "none":
            return 0
        if self.keep == "final":
            return self.layout.state_size
        return self.layout.state_size + self.layout.snapshots * self.layout.size

    @cached_property
    def data_id(self) -> str:
        """A hash that is the same for all points that have the same model."""
        return digest(self.data.to_json())

    def table_seed(self, seed: int) -> int:
        """Return the seed from which a run's table is drawn."""
        return seed if self.data_seed is None else self.data_seed

    def build_model(self) -> Model:
        """Build the data model. Raises if this release would draw other tables than planned."""
        return self.data.build(model_class(self.data.name), self.inputs)

    def build_start(self) -> OwnStart | None:
        """Build the user's own start, if there is one."""
        return self.start.build(OwnStart, self.inputs) if self.start else None

    def build_measures(self, model: Model) -> list[Measure]:
        """Build the automatic measures that apply, followed by the extra ones."""
        automatic = [measure for measure in AUTOMATIC if measure.fits(model, self.settings)]
        return automatic + [
            part.build(measure_class(part.name), self.inputs) for part in self.extra
        ]


_DEFAULTS = {entry.name: entry.default for entry in fields(Point) if entry.compare}
# The sections that may hold a tuple, or a vector whose entries are numbered. JSON has neither.
_TYPED = {"network": NetworkKeys, "train": TrainKeys}


def _keys_to_json(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return keys with lists for tuples, and with text for the numbers of a vector's entries."""
    plain = dict(keys)
    for name, value in keys.items():
        if isinstance(value, tuple):
            plain[name] = list(value)
        elif isinstance(value, dict):
            plain[name] = {str(index): entry for index, entry in value.items()}
    return plain


def _keys_from_json(keys: Mapping[str, Any], owner: type) -> dict[str, Any]:
    """Undo `_keys_to_json`, given the class that declares the keys."""
    typed = dict(keys)
    for name, value in keys.items():
        if isinstance(value, list):
            typed[name] = tuple(value)
        elif isinstance(value, dict):
            kinds = get_args(declared(owner)[name].type)
            if any(get_args(kind)[:1] == (int,) for kind in kinds):
                typed[name] = {int(index): entry for index, entry in value.items()}
    return typed


# Marks the record of a point that is not in the list, but is an earlier phase of one that is.
EARLIER = "earlier"


def points_to_json(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Return a record for each point, then one for each earlier phase that is not among them."""
    records = [point.to_json() for point in points]
    written = {point.id for point in points}
    for point in points:
        phase = point.previous
        while phase and phase.id not in written:
            written.add(phase.id)
            records.append(phase.to_json() | {EARLIER: True})
            phase = phase.previous
    return records


def points_from_json(records: Sequence[Mapping[str, Any]], inputs: Inputs) -> list[Point]:
    """Undo `points_to_json`. Points that follow the same phase share its object."""
    by_id = _by_id(records)
    points: dict[str | None, Point] = {}
    for name in by_id:
        unbuilt = []
        while name is not None and name not in points:
            unbuilt.append(by_id[name])
            name = by_id[name].get("previous")
        for record in reversed(unbuilt):
            previous = points.get(record.get("previous"))
            points[record["id"]] = Point.from_json(record, previous, inputs)
    return [points[record["id"]] for record in records if EARLIER not in record]


def _by_id(records: Iterable[Mapping[str, Any]]) -> dict[Any, dict[str, Any]]:
    """Index records by id. Formats 2 and 3 nest each earlier phase's record, which this undoes."""
    flat: dict[str, dict[str, Any]] = {}
    pending = list(records)
    for record in pending:
        if record["id"] in flat:
            continue
        own = dict(record)
        flat[record["id"]] = own
        own.pop(EARLIER, None)
        if isinstance(record.get("previous"), Mapping):
            own["previous"] = record["previous"]["id"]
            pending.append(record["previous"])
    return flat
