"""A phase of training, and the layout that it allows."""

from dataclasses import dataclass
from functools import lru_cache
from pkgutil import resolve_name

from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.networks.architecture import Architecture
from semdyn.engine.networks.builtin import ARCHITECTURES
from semdyn.engine.networks.dense import DenseArchitecture
from semdyn.engine.networks.module import ModuleArchitecture
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task, TaskShape

_DENSE, _MODULE = DenseArchitecture(), ModuleArchitecture()


@dataclass(frozen=True, eq=False)
class Phase:
    """A task, and the settings for training on it: damage, objective, optimiser and duration."""

    task: Task
    settings: Settings
    own_start: OwnStart | None = None  # if `init` names the user's own weights


def architecture_of(settings: Settings) -> Architecture:
    """Return the architecture that `network.module` names."""
    if settings.network.dense:
        return _DENSE
    if settings.network.module not in ARCHITECTURES:
        return _MODULE
    architecture: Architecture = resolve_name(ARCHITECTURES[settings.network.module])()
    return architecture


def layout_of(
    shape: TaskShape, settings: Settings, before: Layout | None = None, same_task: bool = False
) -> Layout:
    """Return the layout of a phase, given the layout of the phase before it, if there is one."""
    train = settings.train
    lesioned = settings.damage.removes or bool(before and before.lesioned)
    resampled = train.algorithm == "sgd" and shape.weighted
    earlier, kept = before.network if before else None, same_task and not settings.damage
    network = architecture_of(settings).network(shape, settings, lesioned, earlier, kept)
    frozen = {index for which in train.frozen for index in network.select(which)}
    if settings.module:
        frozen.update(settings.module.still)
    # A module's layout leads to its code, which is another sweep's even where it reads the same.
    make = Layout if settings.module else _shared_layout
    return make(
        *shape[:4],
        network=network,
        objective=train.objective,
        optimizer=train.rule,
        frozen=tuple(sorted(frozen)),
        lesioned=lesioned,
        algorithm=train.algorithm,
        batch_size=train.batch_size if resampled else min(train.batch_size, shape.n_items),
        resampled=resampled,
        dtype=train.dtype,
        snapshots=settings.record.snapshots,
        modes=settings.modes,
    )


# Equal layouts share one object, so that its cached sizes are computed once for all their points.
_shared_layout = lru_cache(maxsize=4096)(Layout)


def keeps_basis(before: Layout, after: Layout, settings: Settings, same_task: bool) -> bool:
    """Return whether a phase continues in the basis of the one before, and so loses no digit."""
    if not same_task or settings.damage:
        return False
    return architecture_of(settings).same_basis(before.network, after.network)
