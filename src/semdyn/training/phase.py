"""A phase of training, and the layout that it allows."""

from dataclasses import dataclass

from semdyn.dynamics.activations import ACTIVATIONS
from semdyn.dynamics.layout import Layout
from semdyn.dynamics.objectives import OBJECTIVES
from semdyn.dynamics.optimizers import OPTIMIZERS
from semdyn.training.settings import Settings
from semdyn.training.start import STARTS
from semdyn.training.task import Task

# The keys whose effect on a basis `layout_of` takes into account. A phase that changes any other
# trains in the table's own basis, which is never wrong.
KNOWN_TO_THE_BASIS = frozenset(
    {"depth", "hidden", "activation", "output_activation", "bias"}
    | {"init", "eps0", "init_std", "imbalance"}
    | {"algorithm", "objective", "optimizer", "learning_rate", "relative_rate", "allow_unstable"}
    | {"t_max", "rtol", "batch_size", "weight_decay", "dtype"}
)


@dataclass(frozen=True, eq=False)
class Phase:
    """A task, and how it is trained on: the objective, the optimiser, and for how long."""

    task: Task
    settings: Settings


def layout_of(shape: tuple[int, int], n_inputs: int | None, settings: Settings) -> Layout:
    """The layout for a table of (items, features). A side is rotated only if all parts allow it."""
    network, train = settings.network, settings.train
    rotate_output = (
        settings.changed <= KNOWN_TO_THE_BASIS
        and OBJECTIVES[train.objective].invariant
        and OPTIMIZERS[train.optimizer].invariant
        and ACTIVATIONS[network.output_activation].linear
    )
    whole_table = n_inputs is None and train.algorithm != "sgd"
    rotate_input = rotate_output and network.linear and whole_table

    def compressed(size: int, across: int) -> int:
        return min(size, min(shape) + (0 if STARTS[network.init].within_span else across))

    hidden = [network.units] * (network.depth - 1) if network.depth > 1 else []
    first, last = n_inputs or shape[0], shape[1]
    if rotate_output:
        last = compressed(last, hidden[-1] if hidden else first)
    if rotate_input:
        first = compressed(first, hidden[0] if hidden else last)
    return Layout(
        n_items=shape[0],
        n_features=shape[1],
        n_inputs=n_inputs,
        widths=(first, *hidden, last),
        rotate_input=rotate_input,
        rotate_output=rotate_output,
        activations=network.activations,
        bias=network.bias,
        objective=train.objective,
        optimizer=train.optimizer,
        algorithm=train.algorithm,
        batch_size=min(train.batch_size, shape[0]),
        dtype=train.dtype,
        snapshots=settings.record.snapshots,
        modes=settings.modes,
    )
