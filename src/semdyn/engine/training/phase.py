"""A phase of training, and the layout that it allows."""

from dataclasses import dataclass
from functools import lru_cache
from pkgutil import resolve_name

from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network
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
    # A layout may lead to the user's code, which is another sweep's even where it reads the same.
    make = Layout if settings.code else _shared_layout
    return make(
        *shape[:4],
        network=network,
        objective=train.objective,
        optimizer=settings.rule,
        frozen=frozen_of(network, settings),
        lesioned=lesioned,
        algorithm=train.algorithm,
        batch_size=train.batch_size if resampled else min(train.batch_size, shape.n_items),
        resampled=resampled,
        dtype=train.dtype,
        snapshots=settings.record.snapshots,
        modes=settings.modes,
        own_objective=settings.own_objective,
        n_rates=_n_rates(settings),
        n_blocks=0 if train.algorithm == "flow" else shape.n_blocks,
    )


def frozen_of(network: Network, settings: Settings) -> tuple[int, ...]:
    """Return the indices of the parameters that do not move."""
    frozen = {index for which in settings.train.frozen for index in network.select(which)}
    if settings.code and settings.module:
        frozen.update(settings.module.still)
    return tuple(sorted(frozen))


def _n_rates(settings: Settings) -> int:
    """Round a schedule's length up to a power of 2, so that similar ones share a batch."""
    if not settings.schedule:
        return 0
    return max(1 << (settings.schedule.length(int(settings.end)) - 1).bit_length(), 256)


# Equal layouts share one object, so that its cached sizes are computed once for all their points.
_shared_layout = lru_cache(maxsize=4096)(Layout)


def keeps_basis(before: Layout, after: Layout, settings: Settings, same_task: bool) -> bool:
    """Return whether a phase continues in the basis of the one before, and so loses no digit."""
    if not same_task or settings.damage:
        return False
    return architecture_of(settings).same_basis(before.network, after.network)
