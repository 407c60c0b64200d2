"""Fills the hooks of `Architecture` for a tied embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data.table import Table
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network, Work
from semdyn.engine.networks.architecture import PerTask, Probe, RunTest
from semdyn.engine.networks.dense import KNOWN_TO_THE_BASIS
from semdyn.engine.networks.module import ModuleArchitecture, start_shapes, with_given
from semdyn.engine.networks.spec import ModuleSpec
from semdyn.engine.networks.tied import optimum, predictions
from semdyn.engine.networks.tied.shortcuts import TiedNetwork
from semdyn.engine.networks.tied.task import LEADING, EigenTask, has_eigenbasis
from semdyn.engine.training.basis import Basis
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task, TaskShape
from semdyn.errors import InputError

# Beyond this many items, probing the module on the table itself would take seconds and gigabytes.
MAX_PROBED = 500
# By dtype, the smallest ε₀ in the eigenbasis, and elsewhere, where rounding would seed weak modes.
SMALLEST_START = {"float64": (1e-200, 1e-30), "float32": (1e-30, 1e-10)}


@dataclass(frozen=True, eq=False)
class Eigenbasis(Basis):
    """The table's eigenvectors U. Descent on UᵀW takes the same path as on W, from any start."""

    def rotate_back(self, index: int, matrix: Array) -> Array:
        return np.asarray(matrix @ _eigen(self.task).eigenvectors.T)


class TiedArchitecture(ModuleArchitecture):
    """A tied embedding. A phase that no shortcut covers trains the plain module."""

    shares_tables = True

    def task(self, table: Table) -> Task:
        return EigenTask.of(table)

    def probed(self, probe: Probe, task: Task, start: OwnStart | None) -> ModuleSpec:
        """Probe the module on a small table in place of a large one, and give that its sizes."""
        items = task.shape.n_items
        if items <= MAX_PROBED:
            return probe(task, start)
        spec = probe(Task(Table(np.eye(3))), None)
        (parameter,) = spec.parameters
        units, entries = parameter.shape[0], items**2
        spec = replace(
            spec,
            blueprint=spec.blueprint._replace(sizes=(items, items, items, 0)),
            parameters=(parameter._replace(shape=(units, items)),),
            path="torch",
            reason="its table is large",
            work=Work(5 * units * entries, 5 * units * entries, entries, 0, 12, 5, 3 * entries),
        )
        if start:
            arrays = start.given(start_shapes(spec.parameters), task.table, 0)
            try:
                with_given(spec.parameters, [np.empty(0)], arrays)
            except InputError as error:
                raise InputError(error.message, key="init") from None
        return spec

    def check(self, task: Task, settings: Settings, layout: Layout) -> None:
        task, dtype = _eigen(task), settings.train.dtype
        if settings.modes > LEADING and not task.diagonalised:
            fault = f"of a table this large, tied finds only the first {LEADING} modes."
            raise InputError(f"{fault} Record no more.", key="modes")
        if "eps0" in settings.code["module"].arguments and settings.network.init_std is not None:
            raise InputError("it and eps0 both set the start's size. Keep one.", key="init_std")
        least = SMALLEST_START[dtype][0 if _rotated(layout.network) else 1]
        start = predictions.start_strength(settings)
        if settings.end and settings.network.init == "gaussian" and start < least * (1 - 1e-9):
            raise InputError(
                f"ε₀ = {start:.3g} is too small for this training in {dtype}: rounding would "
                f"replace it. Use eps0 ≥ {least:g}.",
                key="eps0" if settings.network.init_std is None else "init_std",
            )

    def network(
        self,
        shape: TaskShape,
        settings: Settings,
        lesioned: bool,
        before: Network | None,
        kept: bool,
    ) -> Network:
        plain = super().network(shape, settings, lesioned, before, kept)
        if not _has_squared_loss(settings) or settings.train.algorithm == "sgd":
            return plain
        assert settings.module
        rotated = _may_rotate(shape, settings) and not lesioned
        return TiedNetwork(settings.module, "linear", rotated=rotated, weighted=shape.entrywise)

    def same_basis(self, before: Network, after: Network) -> bool:
        return _rotated(before) == _rotated(after)

    def basis(self, layout: Layout, task: Task) -> Basis:
        return (Eigenbasis if _rotated(layout.network) else Basis)(layout, task)

    def rotate(
        self, layout: Layout, task: Task, groups: Sequence[Sequence[Array]]
    ) -> tuple[list[list[Array]], Basis]:
        if _rotated(layout.network):
            groups = [[part @ _eigen(task).eigenvectors for part in groups[0]]]
        return super().rotate(layout, task, groups)

    def tables(self, layout: Layout, per_task: PerTask, watched: int) -> dict[str, Array]:
        network = layout.network
        if not isinstance(network, TiedNetwork):
            return super().tables(layout, per_task, watched)
        if network.rotated:
            arrays = {
                "values": per_task(lambda task: _eigen(task).eigenvalues[None]),
                "has_mode": per_task(lambda task: 1.0 * (np.arange(watched) < [[task.modes.rank]])),
            }
        else:
            arrays = {
                "targets": per_task(lambda task: task.table.training_values),
                "left": per_task(lambda task: padded(task.modes.v, (layout.n_items, watched))),
            }
        if network.weighted:
            return arrays | {"importance": per_task(lambda task: _eigen(task).folded_importance)}
        return arrays | {"zero_loss": per_task(lambda task: np.full((1, 1), task.energy))}

    def test(self, basis: Basis, values: Array, scattered: bool) -> RunTest:
        test = super().test(basis, values, scattered)
        if not isinstance(basis, Eigenbasis):
            return test
        vectors = _eigen(basis.task).eigenvectors
        if scattered:
            return RunTest(test.constants | {"test_outputs": vectors, "test_inputs": vectors.T})
        return RunTest({"test": vectors.T @ values @ vectors})

    def twins(
        self, task: Task, settings: Settings, weights: Sequence[Array], time: Array
    ) -> Mapping[str, Array]:
        if not (_has_squared_loss(settings) and _may_rotate(task.shape, settings)):
            return {}
        task, (start,) = _eigen(task), weights
        if settings.train.algorithm == "sgd":  # which trains in the table's own basis
            start = start @ task.eigenvectors
        return predictions.twins(task, settings, start.T, time)

    def twin_seconds(self, layout: Layout) -> float:
        if not (_rotated(layout.network) or layout.algorithm == "sgd"):
            return 0.0
        evaluations = layout.snapshots + 30 * layout.modes  # ten for each crossing
        return evaluations * (1.5e-4 + layout.size * (1e-8 + 2e-10 * layout.shapes[0][0]))

    def converged(
        self, task: Task, settings: Settings, weights: Sequence[Array], intact: Mapping[int, Array]
    ) -> bool | None:
        if not _has_squared_loss(settings):
            return None
        task, (embedding,) = _eigen(task), weights
        left = intact.get(0, np.ones(embedding.shape, dtype=bool))
        whole = left.all(axis=1)
        if has_eigenbasis(task.shape) and whole.any() and not left[~whole].any():
            return optimum.holds_leading_modes(task, settings, embedding[whole])
        return optimum.is_local_minimum(task, settings, embedding, left)

    def largest_step(self, task: Task, settings: Settings) -> float | None:
        train = settings.train
        # A minibatch has less curvature than the table, and that of a weighted loss is unknown.
        partial = train.algorithm == "sgd" and train.batch_size < task.shape.n_items
        if partial or task.shape.entrywise or not _has_squared_loss(settings):
            return None
        curvature = predictions.sharpness(_eigen(task), train.weight_decay)
        return 2 / curvature if curvature else None

    def auto(self, task: Task, settings: Settings) -> Mapping[str, float]:
        if "optimizer" in settings.code or not _has_squared_loss(settings):
            return {}
        return predictions.auto(_eigen(task), settings)


def _eigen(task: Task) -> EigenTask:
    return cast(EigenTask, task)


def _rotated(network: Network) -> bool:
    return isinstance(network, TiedNetwork) and network.rotated


def _has_squared_loss(settings: Settings) -> bool:
    return settings.train.objective == "squared" and settings.network.output_activation == "linear"


def _may_rotate(shape: TaskShape, settings: Settings) -> bool:
    """Return whether the table and the optimiser single out no item."""
    known = settings.changed <= KNOWN_TO_THE_BASIS | {"module"}
    return has_eigenbasis(shape) and known and settings.train.optimizer == "plain"
