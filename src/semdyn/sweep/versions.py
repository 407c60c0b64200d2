"""The versions of the measures and of the ways of training, and what a change of them outdates.

A sweep, a manifest and a shard each store the versions of the release that made them. No id holds
them, so a corrected run is the same run, and takes the place of the outdated one.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from semdyn.data.user_model import UserModel
from semdyn.engine.training.phase import keeps_basis, layout_of
from semdyn.engine.training.settings import ALGORITHM_VERSIONS, DamageKeys
from semdyn.measures import AUTOMATIC, EXTRAS, Measure, core
from semdyn.measures.user import UserMeasure
from semdyn.sweep.point import Point

# By the name of a measure or a way of training. What is absent has version 1.
Versions = Mapping[str, int]
CORE = "core"  # the name of the core measures together
MEASURES: tuple[type[Measure], ...] = (*map(type, AUTOMATIC), *EXTRAS.values(), UserMeasure)


class Way(NamedTuple):
    """A versioned aspect of training, such as masked tables, and the points that it affects.

    Stored folders rely on `applies`, so never change it. A correction that affects other points is
    a new entry.
    """

    name: str
    version: int
    reason: str  # why runs of an earlier version are trained again
    applies: Callable[[Point], bool]
    changes_auto: bool = False  # whether their values of `auto` are outdated too


def _completes_a_basis(point: Point) -> bool:
    """Return whether a point's weights are rotated into a basis that had to be completed.

    That happens in `basis.rotate_any`, on a side that is not compressed and that the table's modes
    do not fill. `modes: auto` shows whether they do, except for a user's model, whose rank may
    depend on the seed.
    """
    if not point.settings.network.dense:
        return False
    if point.previous:
        kept = keeps_basis(point.previous.layout, point.layout, point.settings, point.same_task)
        layouts = [] if kept else [point.layout]
    else:
        layouts = [point.layout] if point.damage else []
        if point.start or point.network.get("init") == "balanced":
            undamaged = replace(point.settings, damage=DamageKeys())
            layouts.append(layout_of(point.task_shape, undamaged))
    known = "modes" in point.auto and point.data.name != UserModel.name
    rank = point.settings.modes if known else 0
    return any(
        (layout.dense.rotate_input and rank < layout.dense.widths[0] == layout.n_items)
        or (layout.dense.rotate_output and rank < layout.dense.widths[-1] == layout.n_features)
        for layout in layouts
    )


WAYS = (
    Way(
        "masked_tables",
        2,
        "preprocessing, starts and `auto` now see only the entries that are trained on",
        lambda point: point.masked,
        changes_auto=True,
    ),
    Way(
        "sgd_frequencies",
        2,
        "under `sgd`, a frequency is now how often an item is shown",
        lambda point: point.weighted and point.settings.train.algorithm == "sgd",
        changes_auto=True,
    ),
    Way(
        "change_of_basis",
        2,
        "a change of basis could lose weights, between phases or at the start",
        _completes_a_basis,
    ),
    Way(
        "removed_units",
        2,
        "a sigmoid unit that is removed now has the activity 0",
        lambda point: bool(point.damage) and point.settings.network.activation == "sigmoid",
    ),
)
# The measures that are taken during training, so that no kept weights can give them.
NEED_TRAINING = {"generalisation": "the least test loss is now followed during training"}


def _algorithm(name: str, version: int) -> Way:
    reason = f"`{name}` has been corrected"
    return Way(name, version, reason, lambda point: point.settings.train.algorithm == name)


def _ways() -> list[Way]:
    return [*(_algorithm(*entry) for entry in ALGORITHM_VERSIONS.items()), *WAYS]


def _measures() -> dict[str, int]:
    return {CORE: core.VERSION} | {kind.name: kind.version for kind in MEASURES}


def current() -> dict[str, int]:
    """Return the versions of this release as they are stored, without those that are 1."""
    versions = _measures() | {way.name: way.version for way in _ways()}
    return {name: version for name, version in versions.items() if version != 1}


def newer(versions: Versions) -> list[str]:
    """Return the names at which some versions are ahead of this release."""
    ours = current()
    return [name for name, version in versions.items() if version > ours.get(name, 1)]


def measures_of(point: Point, variables: Collection[str]) -> list[str]:
    """Return the names of a point's measures. `variables` show which automatic ones apply."""
    automatic = [m.name for m in AUTOMATIC if any(name in variables for name in m.variables)]
    return list(dict.fromkeys([CORE, *automatic, *(measure.name for measure in point.extra)]))


def in_full(versions: Versions, measures: Collection[str]) -> dict[str, int]:
    """Return the version of each of some measures, and of every way of training."""
    names = [*measures, *(way.name for way in _ways()), *sorted(versions.keys() - _measures())]
    return {name: versions.get(name, 1) for name in names}


@dataclass(frozen=True)
class Changes:
    """The measures and the ways of training whose version has changed."""

    measures: frozenset[str]
    ways: tuple[Way, ...]
    # The cache of `to_training`, by point id. So use one object for only one shard or one sweep.
    _applying: dict[str, list[Way]] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def between(cls, old: Versions, new: Versions) -> "Changes":
        """Compare versions. A name that only a later release knows outdates all training."""
        names = {name for name in {*old, *new} if old.get(name, 1) != new.get(name, 1)}
        measures, known = names & _measures().keys(), {way.name: way for way in _ways()}
        ways = (
            known.get(name, Way(name, 1, f"{name} has changed", lambda point: True))
            for name in sorted(names - measures)
        )
        return cls(frozenset(measures), tuple(ways))

    def __bool__(self) -> bool:
        return bool(self.measures or self.ways)

    def to_measures(self, point: Point, variables: Collection[str]) -> list[str]:
        """Return the changed measures of a point whose runs have some variables."""
        return [name for name in measures_of(point, variables) if name in self.measures]

    def to_training(self, point: Point) -> list[Way]:
        """Return the changed ways of training that affect a point or any phase before it."""
        if not self.ways:
            return []
        for phase in point.phases_after(lambda phase: phase.id in self._applying):
            earlier = self._applying[phase.previous.id] if phase.previous else []
            self._applying[phase.id] = [w for w in self.ways if w in earlier or w.applies(phase)]
        return self._applying[point.id]
