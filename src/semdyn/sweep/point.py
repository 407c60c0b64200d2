"""A point of a sweep: everything but the seed that decides a run's numbers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.layout import Layout
from semdyn.engine.settings import ALGORITHM_VERSIONS, Settings
from semdyn.keys import given
from semdyn.measures import AUTOMATIC, Measure
from semdyn.sweep.registry import measure_class, model_class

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


def describe(part: Model | Measure, inputs: dict[str, Any]) -> dict[str, Any]:
    """A model or a measure as JSON data. Its attachment is put into `inputs`."""
    keys = json.loads(json.dumps(given(part)))
    described: dict[str, Any] = {"name": part.name, "version": part.version, "keys": keys}
    if part.attachment:
        described["input"] = digest_arrays(part.attachment)
        inputs[described["input"]] = part.attachment
    return described


@dataclass(frozen=True, eq=False)
class Point:
    """`spec` is plain JSON data, and is all that the store and the jobs ever see of a point.

    It has the `id`; `data` and `extra` as `describe` gives them; `data_seed`; `network`, `train`
    and `record`, resolved and without defaults; and which keys were `auto`. For planning it has
    `shape`, `n_inputs`, `steps`, `numbers` and `keeps_states`; for the summary, `coordinates`.
    """

    spec: Mapping[str, Any]
    inputs: Inputs = field(repr=False)

    @property
    def id(self) -> str:
        """The hash of the keys that apply, with `auto` as the word, and of the input files."""
        return str(self.spec["id"])

    @property
    def input_digests(self) -> list[str]:
        """The entries of `inputs` that it needs."""
        return [
            part["input"] for part in (self.spec["data"], *self.spec["extra"]) if "input" in part
        ]

    @cached_property
    def settings(self) -> Settings:
        """Its network, training and recording keys."""
        return Settings.of(self.spec["network"] | self.spec["train"] | self.spec["record"])

    @cached_property
    def layout(self) -> Layout:
        """The shape in which it trains."""
        return Layout.of(tuple(self.spec["shape"]), self.spec["n_inputs"], self.settings)

    @cached_property
    def data_id(self) -> str:
        """The same for all points that have the same model."""
        return digest(self.spec["data"])

    def table_seed(self, seed: int) -> int:
        """The seed from which a run's table is drawn."""
        return seed if self.spec["data_seed"] is None else int(self.spec["data_seed"])

    def build_model(self) -> Model:
        """Its data model. Raises if this release would train it to other numbers than planned."""
        algorithm = self.settings.train.algorithm
        _check_version(algorithm, self.spec["algorithm_version"], ALGORITHM_VERSIONS[algorithm])
        data = self.spec["data"]
        return self._build(model_class(data["name"]), data)

    def build_measures(self, model: Model) -> list[Measure]:
        """The measures beyond the core ones that its runs get."""
        automatic = [measure for measure in AUTOMATIC if measure.applies(model, self.settings)]
        extras = [self._build(measure_class(m["name"]), m) for m in self.spec["extra"]]
        return automatic + extras

    def _build(self, kind: type[Part], described: Mapping[str, Any]) -> Part:
        _check_version(kind.name, described["version"], kind.version)
        keys = {name: _restored(value) for name, value in described["keys"].items()}
        attachment = self.inputs[described["input"]] if "input" in described else {}
        return kind(**keys, attachment=attachment)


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
