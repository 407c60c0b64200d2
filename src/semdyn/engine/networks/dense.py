"""The dense stack as an `Architecture`: the basis that a phase allows it, and its starts."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data.modes import decompose
from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.dense import Dense
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network
from semdyn.engine.dynamics.objectives import OBJECTIVES
from semdyn.engine.dynamics.optimizers import OPTIMIZERS
from semdyn.engine.networks.architecture import Architecture, PerTask, RunTest, Started
from semdyn.engine.training.basis import Basis, SvdBasis, rotate_any
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.start import STARTS
from semdyn.engine.training.task import Task, TaskShape

# The keys whose effect on a basis `network` takes into account. A phase that changes any other
# key trains in the table's own basis, which is slower but never wrong.
KNOWN_TO_THE_BASIS = frozenset(
    {"depth", "hidden", "activation", "output_activation", "bias"}
    | {"init", "eps0", "init_std", "imbalance", "weight_noise", "lesion_layer"}
    | {"algorithm", "objective", "optimizer", "learning_rate", "relative_rate", "allow_unstable"}
    | {"momentum", "frozen", "t_max", "epochs", "rtol", "batch_size", "weight_decay", "dtype"}
    | {"schedule", "warmup", "rate_factor"}  # each scales whole matrices' steps
)

# Equal networks share one object, so that its cached shapes are computed once.
_dense = lru_cache(maxsize=4096)(Dense)


class DenseArchitecture(Architecture):
    """A stack of dense layers, which trains in the table's SVD basis where that is exact."""

    def network(
        self,
        shape: TaskShape,
        settings: Settings,
        lesioned: bool,
        before: Network | None,
        kept: bool,
    ) -> Network:
        """Return the network of a phase, with each side rotated if it may be.

        The output side is rotated only if nothing singles out a feature: the objective and the
        optimiser must be invariant under rotations, the output units linear, and no entry masked,
        weighted or removed. The input side also needs a linear network that sees all its one-hot
        items at once and with equal weight. `training.basis` explains the rotation, and the
        compression of the outer widths.
        """
        network, train = settings.network, settings.train
        rotate_output = (
            settings.changed <= KNOWN_TO_THE_BASIS
            and settings.code.keys().isdisjoint({"objective", "optimizer"})
            and OBJECTIVES[train.objective].invariant
            and OPTIMIZERS[train.optimizer].invariant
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
            and train.optimizer == "plain"
            and not (train.algorithm == "flow" or train.momentum or train.weight_decay or lesioned)
        )
        start = None if before or settings.damage else STARTS.get(network.init)

        def compressed(size: int, across: int) -> int:
            """Return the vectors that a side of `size` units needs, next to `across` units."""
            if start and start.within_span:
                across = 0
            elif not (start and start.random):  # biases and slots may leave the span too
                across = (across + network.bias) * (1 + len(settings.rule.slots((1, 1))))
            return min(size, min(shape[:2]) + across)

        hidden, first, last = network.widths, shape.n_inputs or shape.n_items, shape.n_features
        if rotate_output:
            last = compressed(last, hidden[-1] if hidden else first)
        if rotate_input:
            first = compressed(first, hidden[0] if hidden else last)
        widths, sides = (first, *hidden, last), (rotate_input, rotate_output)
        if kept and isinstance(before, Dense) and _sides(before) == sides:
            widths = before.widths
        return _dense(*shape[:4], widths, *sides, network.activations, network.bias, narrowed)

    def start(
        self,
        layout: Layout,
        settings: Settings,
        own: OwnStart | None,
        tasks: Sequence[Task],
        seeds: Sequence[int],
    ) -> Started:
        dense, keys, modes = layout.dense, settings.network, tasks[0].modes
        start = STARTS[keys.init] if own is None else own
        layers, bases = start.draw(keys, layout, tasks, seeds)
        flat = np.concatenate([layer.reshape(len(seeds), -1) for layer in layers], axis=1)
        del layers[dense.depth :]
        largest = [np.abs(layer).max((1, 2)) for layer in layers]
        floors = np.stack([largest[parameter.layer - 1] for parameter in dense.parameters], axis=1)

        # `Start.effective` takes the outer layers along the table's modes.
        if dense.rotate_input:
            layers[0] = layers[0][:, :, : modes.rank]
        else:
            layers[0] = layers[0] @ np.array([task.modes.v for task in tasks])
        if dense.rotate_output:
            layers[-1] = layers[-1][:, : modes.rank]
        else:
            layers[-1] = np.array([task.modes.u for task in tasks]).mT @ layers[-1]
        return Started(flat, bases, floors, start.effective(keys, (layers[0], layers[-1]), modes))

    def same_basis(self, before: Network, after: Network) -> bool:
        return _sides(before) == _sides(after)

    def basis(self, layout: Layout, task: Task) -> Basis:
        return SvdBasis(layout, task)

    def rotate(
        self, layout: Layout, task: Task, groups: Sequence[Sequence[Array]]
    ) -> tuple[list[list[Array]], Basis]:
        return rotate_any(layout, task, groups)

    def tables(self, layout: Layout, per_task: PerTask, watched: int) -> dict[str, Array]:
        dense, items = layout.dense, layout.n_items
        first, last = dense.widths[0], dense.widths[-1]
        if dense.gram:
            rank = min(items, layout.n_features)
            return {"values": per_task(lambda task: padded(task.modes.s[None], (1, rank)))}
        if dense.rotate_input:
            values = per_task(lambda task: padded(task.modes.s, (first,)))
            return {"targets": values[:, None] * np.eye(last, first)}
        if dense.rotate_output:
            return {
                "right": per_task(lambda task: padded(task.probe, (items, watched))),
                "targets": per_task(lambda task: padded(task.targets, (last, items))),
            }
        return super().tables(layout, per_task, watched)

    def test(self, basis: Basis, values: Array, scattered: bool) -> RunTest:
        assert isinstance(basis, SvdBasis)
        dense = basis.layout.dense
        if scattered:  # single entries exist only in the table's own basis
            constants = super().test(basis, values, scattered).constants
            if dense.rotate_output:
                constants["test_outputs"] = basis.outputs
            if dense.rotate_input:
                constants["test_inputs"] = basis.inputs.T
            return RunTest(constants)
        energy = np.sum(values**2) / 2
        if dense.rotate_output:
            values = basis.outputs.T @ values
        if dense.rotate_input:
            values = values @ basis.inputs
        if not dense.gram:
            return RunTest({"test": values}, energy - np.sum(values**2) / 2)
        modes = decompose(values)  # a teacher has low rank, so its factors cost a step very little
        return RunTest({"test_left": modes.u * modes.s, "test_right": modes.v}, energy)


def _sides(network: Network) -> tuple[bool, bool]:
    assert isinstance(network, Dense)
    return network.rotate_input, network.rotate_output
