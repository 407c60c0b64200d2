"""Families: runs that share their first phases, or differ only in what is measured.

A family is a tree of `Training`s. Its root is a first phase, and a node's children are the phases
that continue from it. Each node is trained once per seed, however many points need it, and not at
all if the store has it. Seeds for which the store has different nodes form separate families.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from semdyn.arrays import Array
from semdyn.store.trainings import StoredTraining
from semdyn.sweep.point import Point

Todo = Iterable[tuple[Point, Sequence[int]]]  # points, and the seeds that each still lacks


@dataclass(eq=False)
class Training:
    """One phase that some runs have in common. It is trained once for each seed."""

    point: Point
    children: list["Training"] = field(default_factory=list)
    # The points that get their results from it. There are none if it only leads to later phases.
    measured: list[Point] = field(default_factory=list)
    stored: StoredTraining | None = None  # a stored copy, which spares training it
    coming: bool = False  # whether another job is to store it

    @property
    def to_train(self) -> bool:
        """Whether the job has to train it, because it is neither stored nor coming."""
        return self.point.trains and not (self.stored or self.coming)

    @property
    def keeps_states(self) -> bool:
        """Whether the weights at every snapshot are needed."""
        return any(point.keeps_states or point.keep == "snapshots" for point in self.measured)

    def tree(self) -> list["Training"]:
        """Return this training and all that follow from it, earlier phases first."""
        found = [self]
        for training in found:
            found += training.children
        return found


@dataclass(frozen=True, eq=False)
class Family:
    """A first phase with all that follows from it, for the seeds that need the same work."""

    root: Training
    seeds: Sequence[int]

    @property
    def lone(self) -> bool:
        """Whether it is a single point, as most are."""
        return not self.root.children and len(self.root.measured) == 1

    @property
    def points(self) -> list[Point]:
        """The points that get results."""
        return [point for training in self.root.tree() for point in training.measured]

    @property
    def waits(self) -> bool:
        """Whether it continues from weights that another job has yet to store."""
        return not self.lone and any(training.coming for training in self.root.tree())


def families(
    todo: Todo,
    stored: Mapping[str, Sequence[StoredTraining]],
    coming: Mapping[str, set[int]] | None = None,
) -> Iterator[Family]:
    """Group the runs that are to do into families.

    `stored` has what the store holds, and `coming` the seeds whose weights unfinished jobs will
    keep, both by the id of the training.
    """
    coming = coming or {}
    related = defaultdict(list)
    for point, seeds in todo:
        related[point.first.training_id].append((point, seeds))
    for name, members in related.items():
        point, seeds = members[0]
        if len(members) == 1 and not (point.previous or coming or name in stored):  # as most are
            yield Family(Training(point, [], [point]), seeds)
            continue
        for points, seeds in _by_missing_points(members):
            trainings = _tree(points).tree()
            if not any(t.point.training_id in stored or coming for t in trainings):
                yield Family(trainings[0], seeds)
                continue
            options = [stored.get(training.point.training_id, []) for training in trainings]
            rows = [
                _choose_sources(training, own, coming.get(training.point.training_id, set()), seeds)
                for training, own in zip(trainings, options, strict=True)
            ]
            for pattern, some in _by_column(np.array(rows), np.array(seeds)):
                tree = _tree(points).tree()
                for training, own, choice in zip(tree, options, pattern, strict=True):
                    training.stored = own[choice] if choice >= 0 else None
                    training.coming = choice == _COMING
                yield Family(tree[0], some)


_NONE, _COMING = -1, -2


def _choose_sources(
    training: Training, options: Sequence[StoredTraining], coming: set[int], seeds: Sequence[int]
) -> list[int]:
    """Return for each seed the index of the first option that serves, `_COMING` or `_NONE`."""
    choice = dict.fromkeys(coming if training.children and not training.measured else (), _COMING)
    wanted = set(seeds)
    for index, own in reversed(list(enumerate(options))):
        if own.point.resolved == training.point.resolved and not wanted.isdisjoint(own.seeds):
            choice |= dict.fromkeys(own.serves(training.measured, bool(training.children)), index)
    return [choice.get(seed, _NONE) for seed in seeds]


def _by_missing_points(
    members: Sequence[tuple[Point, Sequence[int]]],
) -> Iterator[tuple[list[Point], Sequence[int]]]:
    """Group the seeds by which points lack them, and yield each group's points and seeds."""
    if all(seeds == members[0][1] for _, seeds in members):
        yield list({point.id: point for point, _ in members}.values()), members[0][1]
        return
    seeds = np.unique(np.concatenate([seeds for _, seeds in members]))
    for pattern, some in _by_column(np.array([np.isin(seeds, own) for _, own in members]), seeds):
        yield [point for (point, _), lacks in zip(members, pattern, strict=True) if lacks], some


def _by_column(table: Array, seeds: Array) -> Iterator[tuple[list[int], list[int]]]:
    """Yield each distinct column of a table, with the seeds that have it."""
    if (table == table[:, :1]).all():  # as is usual, and `unique` is slow
        yield table[:, 0].tolist(), seeds.tolist()
        return
    columns, which = np.unique(table, axis=1, return_inverse=True)
    for number, column in enumerate(columns.T.tolist()):
        yield column, seeds[which.ravel() == number].tolist()


def _tree(points: Iterable[Point]) -> Training:
    """Build the tree of trainings that some related points need, and return its root."""
    known: dict[str, Training] = {}
    for point in points:
        for phase in point.phases_after(lambda phase: phase.training_id in known):
            known[phase.training_id] = Training(phase)
            if phase.previous:
                known[phase.previous.training_id].children.append(known[phase.training_id])
        known[point.training_id].measured.append(point)
    return next(iter(known.values()))


def split(family: Family, too_large: Callable[[Family], bool]) -> Iterator[Family]:
    """Split a family that is too large for one job: first its common phases, then each branch.

    The branches wait for the weights of the common phases, so a family that would not keep those
    stays whole.
    """
    trunk = [family.root]
    while len(trunk[-1].children) == 1:
        trunk += trunk[-1].children
    kept = all(t.measured and t.point.keep != "none" for t in trunk if t.to_train)
    if not (trunk[-1].children and kept and too_large(family)):
        yield family
        return
    if any(training.measured for training in trunk):
        yield Family(_chained(trunk, []), family.seeds)
    passed = [replace(t, measured=[], coming=t.coming or t.to_train) for t in trunk]
    for branch in trunk[-1].children:
        yield from split(Family(_chained(passed, [branch]), family.seeds), too_large)


def _chained(trunk: Sequence[Training], branches: list[Training]) -> Training:
    """Copy the trainings of `trunk` into a chain that ends in `branches`, and return its root."""
    for training in reversed(trunk):
        branches = [replace(training, children=branches)]
    return branches[0]
