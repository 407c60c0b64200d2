"""The interface of a kind of network: how its runs start, their basis, and what theory knows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data.table import Table
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network
from semdyn.engine.networks.spec import ModuleSpec
from semdyn.engine.training.basis import Basis
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task, TaskShape

# Applies a function to each run's task, once for each task, and stacks the results.
PerTask: TypeAlias = Callable[[Callable[[Task], Array]], Array]
# Tries a point's module out on a task, from the user's start if there is one.
Probe: TypeAlias = Callable[[Task, OwnStart | None], ModuleSpec]
# By dtype, a twin ends where rounding errors may have grown to this share of a strength.
VISIBLE_ERROR = {"float64": 1e-8, "float32": 1e-3}


class Started(NamedTuple):
    """The starting weights of some runs. Each field has a row for each."""

    weights: Array  # (run, size), in their bases; what is missing at the end is zero
    bases: Sequence[Basis]
    floors: Array  # (run, parameter): see `State.floor`
    effective: Array  # (run, mode): see `Problem.effective_start`


class RunTest(NamedTuple):
    """One run's constants for `Evaluation.test_loss`, and the term that it leaves out."""

    constants: dict[str, Array]
    beyond: float = 0  # the loss of the test values outside the basis, which no weight can change


class Architecture(ABC):
    """A kind of network. It makes each phase's `Network`, and each run's starting weights.

    Those two are all that a subclass must write. The other methods are hooks, whose defaults claim
    nothing: runs train in the table's own basis, no twin exists, no step is refused, and `auto` has
    no value.
    """

    # Whether runs on one table share its constants on torch, where each would get a copy.
    shares_tables: ClassVar[bool] = False

    @abstractmethod
    def network(
        self,
        shape: TaskShape,
        settings: Settings,
        lesioned: bool,
        before: Network | None,
        kept: bool,
    ) -> Network:
        """Return the network of a phase, in the best basis that the phase allows.

        `before` is the network of the phase before, if there is one. `kept` says whether the table
        and the weights go on unchanged from there, so that its basis may be kept too.
        """

    @abstractmethod
    def start(
        self,
        layout: Layout,
        settings: Settings,
        own: OwnStart | None,
        tasks: Sequence[Task],
        seeds: Sequence[int],
    ) -> Started:
        """Draw the starting weights of runs that share their settings and their task's form."""

    def task(self, table: Table) -> Task:
        """Return a table's task, or raise `InputError` if the table does not suit the network.

        A subclass of `Task` may have other modes than the SVD's.
        """
        return Task(table)

    def probed(self, probe: Probe, task: Task, start: OwnStart | None) -> ModuleSpec:
        """Return what training must know of a module."""
        return probe(task, start)

    def check(self, task: Task, settings: Settings, layout: Layout) -> None:  # noqa: B027
        """Raise `InputError` for resolved settings that would give a wrong result."""

    def same_basis(self, before: Network, after: Network) -> bool:
        """Return whether two networks on one table hold their weights in the same basis."""
        return True

    def basis(self, layout: Layout, task: Task) -> Basis:
        """Return the basis that a task has whatever the weights."""
        return Basis(layout, task)

    def rotate(
        self, layout: Layout, task: Task, groups: Sequence[Sequence[Array]]
    ) -> tuple[list[list[Array]], Basis]:
        """Rotate one run's weights into a basis that holds them. Return both.

        `groups` has a list for each parameter: its matrix in the table's own basis, and then its
        slots.
        """
        return [list(group) for group in groups], self.basis(layout, task)

    def tables(self, layout: Layout, per_task: PerTask, watched: int) -> dict[str, Array]:
        """Return the targets and the modes' vectors in the basis of training, with a row per run.

        They are among the constants that `dynamics.evaluation` lists.
        """
        return {
            "right": per_task(lambda task: padded(task.probe, (layout.n_items, watched))),
            "targets": per_task(lambda task: task.table.training_values.T),
            "left": per_task(lambda task: padded(task.modes.u, (layout.n_features, watched))),
        }

    def test(self, basis: Basis, values: Array, scattered: bool) -> RunTest:
        """Prepare a run's test on (feature, item) values. If `scattered`, some may be NaN."""
        if scattered:
            return RunTest({"test": np.nan_to_num(values), "tested": 1.0 - np.isnan(values)})
        return RunTest({"test": values})

    def twins(
        self, task: Task, settings: Settings, weights: Sequence[Array], time: Array
    ) -> Mapping[str, Array]:
        """Return what theory says of a phase from its first weights, in the basis of training.

        The keys are some of `strength` (snapshot, mode), `loss` (snapshot,) and `crossing`
        (mode, 3), as in an `Outcome`. The dense stack's twins are in `measures`.
        """
        return {}

    def twin_seconds(self, layout: Layout) -> float:
        """Estimate what `twins` takes for one run, if that is worth planning for."""
        return 0.0

    def least_loss(self, task: Task, settings: Settings) -> float:
        """Return a lower bound on the squared loss with linear outputs, whatever the training.

        A run counts as `converged` once it is close to that.
        """
        return 0.0

    def converged(
        self, task: Task, settings: Settings, weights: Sequence[Array], intact: Mapping[int, Array]
    ) -> bool | None:
        """Judge a run's last weights, in the table's own basis. None leaves it to `least_loss`."""
        return None

    def largest_step(self, task: Task, settings: Settings) -> float | None:
        """Return the learning rate from which plain descent cannot converge, if that is known."""
        return None

    def auto(self, task: Task, settings: Settings) -> Mapping[str, float]:
        """Return a value for those of `learning_rate` and `t_max` that theory can choose."""
        return {}
