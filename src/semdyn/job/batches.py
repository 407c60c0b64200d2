"""The batches of a shard, in the order in which a job takes them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from semdyn.planning.families import Training, families
from semdyn.planning.pieces import batch_kind
from semdyn.store.manifest import Manifest
from semdyn.store.trainings import StoredTraining

Batch = list[tuple[Training, int]]  # with their seeds
LANES = 8  # large batches are cut at multiples of this, so that no vector lane idles


def schedule(
    manifest: Manifest, stored: Mapping[str, Sequence[StoredTraining]]
) -> Iterator[list[Batch]]:
    """Groups of batches: one of first phases, and then all that follow from it, phase by phase."""
    sizes = {
        point.id: size for point, size in zip(manifest.points, manifest.batch_sizes, strict=True)
    }
    seeds: dict[str, list[int]] = defaultdict(list)
    for name, some in manifest.runs:
        seeds[name] += some
    todo = {point.id: (point, seeds[point.id]) for point in manifest.points}
    kinds: dict[tuple[int, int, Hashable], Batch] = defaultdict(list)
    for family in families(todo.values(), stored):
        size = min(sizes[point.id] for point in family.points)
        kind = size, max(1, size // _held_states(family.root)), batch_kind(family.root)
        kinds[kind] += [(family.root, seed) for seed in family.seeds]
    for (size, first_size, _), runs in kinds.items():
        for first in _cut(runs, first_size):
            group, level = [first], first
            while level := [(child, seed) for parent, seed in level for child in parent.children]:
                group += [batch for same in _by_kind(level) for batch in _cut(same, size)]
            yield group


def _held_states(root: Training) -> int:
    """The most states of one seed in memory: those that one phase begins in, and that it leaves."""
    most, earlier, level = 1, 0, [root]
    while level:
        followed = sum(bool(training.children) for training in level)
        most, earlier = max(most, earlier + followed), followed
        level = [child for training in level for child in training.children]
    return most


def share_of(group: Sequence[Batch], index: int, count: int) -> list[Batch]:
    """One of `count` slices of a group's first batch, with all that follows from it."""
    first, *later = group
    own = first[index * len(first) // count : (index + 1) * len(first) // count]
    following = {(t, seed) for root, seed in own for t in root.tree()} if later else set()
    return [own, *([run for run in batch if run in following] for batch in later)]


def _by_kind(runs: Batch) -> Iterable[Batch]:
    kinds = {training: batch_kind(training) for training, _ in runs}
    batches = defaultdict(list)
    for run in runs:
        batches[kinds[run[0]]].append(run)
    return batches.values()


def _cut(runs: Batch, size: int) -> Iterator[Batch]:
    """Batches of about equal size, with the runs on one table together."""
    runs = sorted(runs, key=lambda run: (run[0].point.data_id, run[0].point.table_seed(run[1])))
    unit = LANES if size >= 3 * LANES else 1
    units = -(-len(runs) // unit)
    count = -(-units // (size // unit))
    for index in range(count):
        yield runs[index * units // count * unit : (index + 1) * units // count * unit]
