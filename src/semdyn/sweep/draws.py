"""Draws: what no id can hold, because it comes from data files or from NumPy.

A sweep, a manifest, a checkpoint and a shard each store fingerprints of theirs, by subject and key.

| subject | keys |
|---|---|
| a point's `data_id` | the seeds of its tables |
| its `start_id` | the seeds of its own start |
| a measure's `files_id` | the files that it has read |
| `NUMPY` | the streams that built-in tables, starts and damage come from |
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import numpy as np

from semdyn.arrays import Stream, generator
from semdyn.data import Model, Table
from semdyn.data.user_model import UserModel
from semdyn.fingerprint import agree, fingerprint
from semdyn.sweep.point import Described, Point, digest

Draws = Mapping[str, Mapping[str, float]]
Flat = dict[tuple[str, str], float]  # the same, by (subject, key)
NUMPY, NORMAL, PERMUTATION = "numpy", "normal", "permutation"
_COUNT = 4096  # enough to reach the rare branches of the normal sampler


def flat(draws: Draws) -> Flat:
    """Draws by (subject, key)."""
    return {(subject, key): value for subject, own in draws.items() for key, value in own.items()}


def nested(draws: Flat) -> Draws:
    """The inverse of `flat`."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (subject, key), value in draws.items():
        found[subject][key] = value
    return dict(found)


def conflict(one: Draws, other: Draws) -> bool:
    """Whether they differ in anything that both have."""
    theirs = flat(other)
    return any(not agree(value, theirs.get(key, value)) for key, value in flat(one).items())


@cache
def of_numpy() -> dict[str, float]:
    """The fingerprints of this NumPy's random numbers. It does not promise to keep them."""
    rng = generator(0, Stream.WEIGHTS)
    numbers = {"normal": rng.standard_normal(_COUNT), "uniform": rng.random(_COUNT)}
    order = np.random.default_rng(np.random.SeedSequence(0, spawn_key=[1])).permutation(_COUNT)
    return {NORMAL: fingerprint(numbers), PERMUTATION: fingerprint({"order": order})}


def of_table(table: Table) -> float:
    """The fingerprint of a table, with all its parts."""
    return fingerprint(vars(table))


def of_start(point: Point, model: Model, seed: int) -> float:
    """The fingerprint of what a point's own start gives now."""
    start, layout = point.build_start(), point.layout
    assert start
    start.given(layout.table_shapes[: layout.depth], model.table(point.table_seed(seed)), seed)
    return start.drawn[seed]


def has_own_table(point: Point) -> bool:
    """Whether a user's function draws its tables."""
    return point.data.name == UserModel.name


def start_id(point: Point) -> str | None:
    """A hash of all that a point's start is given, if that is a user's function."""
    if not (point.start and "function" in point.start.keys):
        return None
    shapes = point.layout.table_shapes[: point.layout.depth]
    return digest([point.start.to_json(), point.data_id, point.data_seed, shapes])


def files_id(measure: Described) -> str | None:
    """The subject of the files that a measure reads, if it is a user's function."""
    function = measure.keys.get("function")
    return f"{measure.input}/{function}" if function else None


def is_files_id(subject: str) -> bool:
    """Whether a subject is a `files_id`."""
    return "/" in subject


def own_subjects(point: Point) -> list[str]:
    """The subjects of a point that come from own code."""
    table = point.data_id if has_own_table(point) else None
    return list(filter(None, [table, start_id(point), *map(files_id, point.extra)]))
