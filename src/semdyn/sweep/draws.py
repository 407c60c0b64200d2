"""Fingerprints of draws: the numbers that come from NumPy or from a user's code and data files.

No id covers these. So a sweep, a manifest, a checkpoint and a shard each store fingerprints of
their draws, by subject and key, and results are joined only if the fingerprints agree.

| subject | keys |
|---|---|
| a point's `data_id` | the seeds of its tables |
| its `start_id` | the seeds of its own start |
| its `module_id` | seed 0 of its module |
| the `files_id` of a measure or of other code | the files that it has read |
| `NUMPY` | the streams that built-in tables, starts and damage come from |
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from semdyn.data import Model, Table
from semdyn.data.user_model import UserModel
from semdyn.engine.dynamics.ops import Shape
from semdyn.engine.networks.module import start_shapes
from semdyn.engine.training.settings import Settings
from semdyn.fingerprint import agree, fingerprint
from semdyn.seeding import Stream, generator
from semdyn.sweep.point import Description, Point, digest
from semdyn.usercode import UserFunction

Draws = Mapping[str, Mapping[str, float]]
Flat = dict[tuple[str, str], float]  # the same, by (subject, key)
NUMPY, NORMAL, PERMUTATION = "numpy", "normal", "permutation"
_COUNT = 4096  # enough to reach the rare branches of the normal sampler


def flat(draws: Draws) -> Flat:
    """Index fingerprints by (subject, key)."""
    return {(subject, key): value for subject, own in draws.items() for key, value in own.items()}


def nested(draws: Flat) -> Draws:
    """Undo `flat`."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (subject, key), value in draws.items():
        found[subject][key] = value
    return dict(found)


def conflict(one: Draws, other: Draws) -> bool:
    """Return whether two sets of fingerprints differ in any entry that both have."""
    theirs = flat(other)
    return any(not agree(value, theirs.get(key, value)) for key, value in flat(one).items())


@cache
def of_numpy() -> dict[str, float]:
    """Fingerprint the installed NumPy's random numbers, which a new version may change."""
    rng = generator(0, Stream.WEIGHTS)
    numbers = {"normal": rng.standard_normal(_COUNT), "uniform": rng.random(_COUNT)}
    order = np.random.default_rng(np.random.SeedSequence(0, spawn_key=[1])).permutation(_COUNT)
    return {NORMAL: fingerprint(numbers), PERMUTATION: fingerprint({"order": order})}


def of_table(table: Table) -> float:
    return fingerprint(table.parts())


def of_start(point: Point, model: Model, seed: int) -> float:
    """Call a point's own start for one seed, and return the fingerprint of its weights."""
    start = point.build_start()
    assert start
    start.given(_start_shapes(point), model.table(point.table_seed(seed)), seed)
    return start.drawn[seed]


def has_own_table(point: Point) -> bool:
    """Return whether a user's function draws the point's tables."""
    return point.data.name == UserModel.name


def start_id(point: Point) -> str | None:
    """Return a hash of all that a user's start function is given, or None without one."""
    if not (point.start and "function" in point.start.keys):
        return None
    return digest([point.start.to_json(), point.data_id, point.data_seed, _start_shapes(point)])


def _start_shapes(point: Point) -> Sequence[Shape] | Mapping[str, tuple[int, ...]]:
    layout = point.layout
    if layout.is_dense:
        return layout.table_shapes[: layout.dense.depth]
    assert point.settings.module
    return start_shapes(point.settings.module.parameters)


def of_module(settings: Settings, seed: int) -> float:
    """Build a module from one seed, and return the fingerprint of all its tensors."""
    from semdyn.engine.networks.rebuilding import own_tensors

    assert settings.module
    return fingerprint(own_tensors(settings.module, seed))


def module_id(point: Point) -> str | None:
    """Return a hash of all that a module's constructor is given, or None for a dense network."""
    if not (point.code and "module" in point.code):
        return None
    return digest([point.code["module"].to_json(), point.task_shape[:4]])


def files_id(part: Description) -> str | None:
    """Return the subject of the files that a user's code reads, or None for code of ours."""
    function = part.keys.get("function")
    return f"{part.input}/{function}" if function and part.input else None


def user_code(point: Point, part: Description) -> UserFunction:
    """Return the function of a part that has a `files_id`."""
    return UserFunction.attached(part.keys["function"], point.inputs[str(part.input)])


def is_files_id(subject: str) -> bool:
    return "/" in subject


def own_subjects(point: Point) -> list[str]:
    """Return the subjects of a point that come from a user's code, or from torch."""
    table = point.data_id if has_own_table(point) else None
    files = map(files_id, [*point.extra, *(point.code or {}).values()])
    return list(filter(None, [table, start_id(point), module_id(point), *files]))
