"""Divides a shard's runs into batches, and puts those in the order in which a job trains them.

The result depends only on the manifest and on the stored trainings that it names. A job that
resumes therefore finds the same batches as the job that wrote the checkpoint.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from semdyn.planning.families import Training, families
from semdyn.planning.pieces import batch_kind
from semdyn.store.manifest import Manifest
from semdyn.store.trainings import StoredTraining

BatchRuns = list[tuple[Training, int]]  # the runs of one batch: each a training and a seed
LANES = 8  # large batches are cut at multiples of this, so that no vector lane idles


def batch_groups(
    manifest: Manifest, stored: Mapping[str, Sequence[StoredTraining]]
) -> Iterator[list[BatchRuns]]:
    """Yield the groups of batches that make up a shard.

    A group is one batch of first phases, followed by the batches of all phases that continue from
    it, level by level. A job needs to hold the final states of only one group at a time.
    """
    sizes = {
        point.id: size for point, size in zip(manifest.points, manifest.batch_sizes, strict=True)
    }
    seeds: dict[str, list[int]] = defaultdict(list)
    for point_id, point_seeds in manifest.runs:
        seeds[point_id] += point_seeds
    todo = {point.id: (point, seeds[point.id]) for point in manifest.points}
    kinds: dict[tuple[int, int, Hashable], BatchRuns] = defaultdict(list)
    for family in families(todo.values(), stored):
        size = min(sizes[point.id] for point in family.points)
        kind = size, max(1, size // _held_states(family.root)), batch_kind(family.root)
        kinds[kind] += [(family.root, seed) for seed in family.seeds]
    for (size, first_size, _), runs in kinds.items():
        for first in _cut(runs, first_size):
            group, level = [first], _next_phases(first)
            while level:
                group += [batch for same in _by_kind(level) for batch in _cut(same, size)]
                level = _next_phases(level)
            yield group


def _next_phases(runs: BatchRuns) -> BatchRuns:
    return [(child, seed) for parent, seed in runs for child in parent.children]


def _held_states(root: Training) -> int:
    """Return the most states that one seed holds at once: those before and after one level."""
    most, earlier, level = 1, 0, [root]
    while level:
        followed = sum(bool(training.children) for training in level)
        most, earlier = max(most, earlier + followed), followed
        level = [child for training in level for child in training.children]
    return most


def share_of(group: Sequence[BatchRuns], index: int, count: int) -> list[BatchRuns]:
    """Return slice `index` of `count` of a group's first batch, with the phases that follow it."""
    first, *later = group
    own = first[index * len(first) // count : (index + 1) * len(first) // count]
    following = {(t, seed) for root, seed in own for t in root.tree()} if later else set()
    return [own, *([run for run in batch if run in following] for batch in later)]


def _by_kind(runs: BatchRuns) -> Iterable[BatchRuns]:
    kinds = {training: batch_kind(training) for training, _ in runs}
    batches = defaultdict(list)
    for run in runs:
        batches[kinds[run[0]]].append(run)
    return batches.values()


def _cut(runs: BatchRuns, size: int) -> Iterator[BatchRuns]:
    """Cut runs into batches of about equal size, keeping the runs on one table together."""
    runs = sorted(runs, key=lambda run: (run[0].point.data_id, run[0].point.table_seed(run[1])))
    unit = LANES if size >= 3 * LANES else 1
    units = math.ceil(len(runs) / unit)
    count = math.ceil(units / (size // unit))
    for index in range(count):
        yield runs[index * units // count * unit : (index + 1) * units // count * unit]
