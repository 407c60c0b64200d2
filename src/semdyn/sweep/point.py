"""A point of a sweep: everything but the seed that decides a run's numbers."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.dynamics.layout import Layout
from semdyn.keys import given
from semdyn.measures import AUTOMATIC, Measure
from semdyn.sweep.registry import measure_class, model_class
from semdyn.training.phase import layout_of
from semdyn.training.settings import ALGORITHM_VERSIONS, Settings

# What was read from files, by the digest of its content.
Inputs = Mapping[str, Mapping[str, Array]]
Part = TypeVar("Part", Model, Measure)


def digest(content: Any) -> str:
    """A short hash of JSON data, whatever the order of its keys."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def digest_arrays(arrays: Mapping[str, Array]) -> str:
    """A short hash of named arrays."""
    return digest(
        {
            name: [array.dtype.str, array.shape, hashlib.sha256(_bytes(array)).hexdigest()]
            for name, array in arrays.items()
        }
    )


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Described(NamedTuple):
    """A model or a measure, in a form that can be stored and hashed."""

    name: str
    version: int
    keys: Mapping[str, Any]  # those that differ from their defaults, as JSON data
    input: str | None = None  # the digest of its attachment

    @classmethod
    def of(cls, part: Model | Measure, inputs: dict[str, Any]) -> Self:
        """The description of a model or a measure. Its attachment is put into `inputs`."""
        name = digest_arrays(part.attachment) if part.attachment else None
        if name:
            inputs[name] = part.attachment
        return cls(part.name, part.version, json.loads(json.dumps(given(part))), name)

    def to_json(self) -> dict[str, Any]:
        """It as plain data."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    def build(self, kind: type[Part], inputs: Inputs) -> Part:
        """The model or the measure itself. Raises if this release has another version of it."""
        _check_version(kind.name, self.version, kind.version)
        keys = {name: _restored(value) for name, value in self.keys.items()}
        return kind(**keys, attachment=inputs[self.input] if self.input else {})


@dataclass(frozen=True, kw_only=True)
class Point:
    """Everything but the seed that decides a run's numbers, and what planning needs to know."""

    id: str  # the hash of the keys that apply, with `auto` as the word, and of the input files
    data: Described
    data_seed: int | None
    extra: Sequence[Described]
    algorithm_version: int
    # The sections' keys, resolved and without defaults, and those of them that were `auto`.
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
    inputs: Inputs = field(compare=False, repr=False)  # the sweep's

    def to_json(self) -> dict[str, Any]:
        """All but the content of the input files, as plain data."""
        parts = {"data": self.data.to_json(), "extra": [part.to_json() for part in self.extra]}
        return {name: getattr(self, name) for name in _STORED} | parts

    @classmethod
    def from_json(cls, data: Mapping[str, Any], inputs: Inputs) -> Self:
        """The inverse of `to_json`."""
        extra = [Described(**part) for part in data["extra"]]
        return cls(**{**data, "data": Described(**data["data"]), "extra": extra}, inputs=inputs)

    @property
    def input_digests(self) -> list[str]:
        """The entries of the sweep's inputs that it needs."""
        return [part.input for part in (self.data, *self.extra) if part.input]

    @cached_property
    def settings(self) -> Settings:
        """Its network, training and recording keys."""
        return Settings.of({**self.network, **self.train, **self.record})

    @cached_property
    def layout(self) -> Layout:
        """The shape in which it trains."""
        return layout_of((self.shape[0], self.shape[1]), self.n_inputs, self.settings)

    @cached_property
    def data_id(self) -> str:
        """A hash that is the same for all points that have the same model."""
        return digest(self.data.to_json())

    def table_seed(self, seed: int) -> int:
        """The seed from which a run's table is drawn."""
        return seed if self.data_seed is None else self.data_seed

    def build_model(self) -> Model:
        """Its data model. Raises if this release would train it to other numbers than planned."""
        algorithm = self.settings.train.algorithm
        _check_version(algorithm, self.algorithm_version, ALGORITHM_VERSIONS[algorithm])
        return self.data.build(model_class(self.data.name), self.inputs)

    def build_measures(self, model: Model) -> list[Measure]:
        """The measures beyond the core ones that its runs get."""
        automatic = [measure for measure in AUTOMATIC if measure.applies(model, self.settings)]
        return automatic + [
            part.build(measure_class(part.name), self.inputs) for part in self.extra
        ]


_STORED = [entry.name for entry in fields(Point) if entry.compare]


def _check_version(name: str, planned: int, present: int) -> None:
    if planned != present:
        raise RuntimeError(
            f"{name} was planned at version {planned} and is now at {present}. "
            "Run or submit the sweep file again."
        )


def _restored(value: Any) -> Any:
    """Undo what JSON does to tuples, and to the numbers of a vector's entries."""
    if isinstance(value, dict):
        return {int(index) if index.isdigit() else index: entry for index, entry in value.items()}
    return tuple(value) if isinstance(value, list) else value
