"""A phase of training, and the layout that it allows."""

from dataclasses import dataclass
from functools import lru_cache, partial

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.objectives import OBJECTIVES
from semdyn.engine.dynamics.optimizers import OPTIMIZERS
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.start import STARTS, Start
from semdyn.engine.training.task import Task, TaskShape

# The keys whose effect on a basis `layout_of` takes into account. A phase that changes any other
# key trains in the table's own basis, which is slower but never wrong.
KNOWN_TO_THE_BASIS = frozenset(
    {"depth", "hidden", "activation", "output_activation", "bias"}
    | {"init", "eps0", "init_std", "imbalance", "weight_noise", "lesion_layer"}
    | {"algorithm", "objective", "optimizer", "learning_rate", "relative_rate", "allow_unstable"}
    | {"momentum", "frozen", "t_max", "epochs", "rtol", "batch_size", "weight_decay", "dtype"}
)


@dataclass(frozen=True, eq=False)
class Phase:
    """A task, and the settings for training on it: damage, objective, optimiser and duration."""

    task: Task
    settings: Settings
    own_start: Start | None = None  # if `init` names the user's own weights


def layout_of(
    shape: TaskShape, settings: Settings, before: Layout | None = None, same_task: bool = False
) -> Layout:
    """Return the layout of a phase, given the layout of the phase before it, if there is one.

    The output side is rotated only if nothing singles out a feature: the objective and the
    optimiser must be invariant under rotations, the output units linear, and no entry masked,
    weighted or removed. The input side also needs a linear network that sees all its one-hot items
    at once and with equal weight. `basis` explains the rotation, and the compression of the widths.
    """
    network, train = settings.network, settings.train
    lesioned = settings.damage.removes or bool(before and before.lesioned)
    rotate_output = (
        settings.changed <= KNOWN_TO_THE_BASIS
        and OBJECTIVES[train.objective].invariant
        and train.rule.invariant
        and ACTIVATIONS[network.output_activation].linear
        and not (shape.entrywise or lesioned)
    )
    white = shape.n_inputs is None and not shape.weighted
    rotate_input = rotate_output and network.linear and white and train.algorithm != "sgd"
    # A plain step changes the first layer only within the span of the input patterns. With many
    # more inputs than items, it pays to step only that part. Decay and slots reach beyond it.
    narrowed = (
        (shape.n_inputs or 0) >= 2 * shape.n_items
        and settings.changed <= KNOWN_TO_THE_BASIS
        and train.rule is OPTIMIZERS["plain"]
        and not (train.algorithm == "flow" or train.weight_decay or lesioned)
    )
    resampled = train.algorithm == "sgd" and shape.weighted
    start = None if before or settings.damage else STARTS.get(network.init)

    def compressed(size: int, across: int) -> int:
        """Return the vectors that a side of `size` units needs, next to `across` units."""
        if start and start.within_span:
            across = 0
        elif not (start and start.random):  # biases and slots may leave the span too
            across = (across + network.bias) * (1 + len(train.rule.slots((1, 1))))
        return min(size, min(shape[:2]) + across)

    hidden, first, last = network.widths, shape.n_inputs or shape.n_items, shape.n_features
    if rotate_output:
        last = compressed(last, hidden[-1] if hidden else first)
    if rotate_input:
        first = compressed(first, hidden[0] if hidden else last)
    sized = partial(
        _layout,
        n_items=shape.n_items,
        n_features=shape.n_features,
        n_inputs=shape.n_inputs,
        n_context=shape.n_context,
        rotate_input=rotate_input,
        rotate_output=rotate_output,
        activations=network.activations,
        bias=network.bias,
        objective=train.objective,
        optimizer=train.rule,
        frozen=tuple(layer - 1 for layer in train.frozen),
        lesioned=lesioned,
        algorithm=train.algorithm,
        batch_size=train.batch_size if resampled else min(train.batch_size, shape.n_items),
        resampled=resampled,
        dtype=train.dtype,
        snapshots=settings.record.snapshots,
        modes=settings.modes,
        narrowed=narrowed,
    )
    layout = sized(widths=(first, *hidden, last))
    if before and keeps_basis(before, layout, settings, same_task):
        return sized(widths=before.widths)
    return layout


# Equal layouts share one object, so that its cached sizes are computed once for all their points.
_layout = lru_cache(maxsize=4096)(Layout)


def keeps_basis(before: Layout, after: Layout, settings: Settings, same_task: bool) -> bool:
    """Return whether a phase continues in the basis of the one before, and so loses no digit."""
    sides = {(layout.rotate_input, layout.rotate_output) for layout in (before, after)}
    return same_task and len(sides) == 1 and not settings.damage
