"""The error of each item and of each group, and the error on entries that were not trained."""

from collections.abc import Iterable

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, Variable, with_theory
from semdyn.measures.net import Net
from semdyn.measures.run import Run
from semdyn.measures.twins import DecoupledTwin, Twin, time_of_minimum, trajectories

# The ratio of successive times on the grid on which a twin's least test loss is sought.
RATIO = 1.1


class Errors(Measure):
    """½‖o − ŷ‖² of each item, over its observed entries and whatever its frequency."""

    name = "errors"
    version = 2
    any_network = True
    needs_states = True
    whole_table = True
    variables = {
        **with_theory("item_error", ("snapshot", "item"), "error of the item"),
        **with_theory("group_error", ("snapshot", "group"), "mean error of the group's items"),
        "item_group": Variable(("group_level", "item"), "position of the item's group", bulky=True),
    }

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"group": len(model.group_names), "group_level": model.group_levels}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        return {"group": tuple(run.table.group_members())}

    def measure(self, run: Run) -> dict[str, Array]:
        table, members, values = run.table, run.table.group_members(), {}
        for suffix, nets in trajectories(run).items():
            errors = _errors(nets, table.values, table.observed)
            values[f"item_error{suffix}"] = errors
            if members:
                means = [errors[:, items].mean(axis=1) for items in members.values()]
                values[f"group_error{suffix}"] = np.stack(means, axis=1)
        if table.groups:
            position = {name: at for at, name in enumerate(members, 1)}
            values["item_group"] = np.array(
                [[position[n] for n in names] for names in table.groups]
            )
        return values


class Generalisation(Measure):
    """½ the summed squared error on held-out entries, or against the teacher's clean table."""

    name = "generalisation"
    version = 2
    any_network = True
    needs_states = True
    variables = {
        **with_theory("test_loss", ("snapshot",), "loss on the test entries"),
        **with_theory("final_test_loss", (), "final loss on the test entries"),
        **with_theory("least_test_loss", (), "least test loss"),
        **with_theory("t_least_test_loss", (), "time of the least test loss", "tau"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return model.tested

    def measure(self, run: Run) -> dict[str, Array]:
        test = run.table.test_values
        if test is None:  # a user's model may give none for this seed
            return {}
        assert run.outcome.least_test_loss is not None
        least, time = run.outcome.least_test_loss[run.row]
        loss = _errors(map(run.at, run.chunks()), test, ~np.isnan(test)).sum(axis=1)
        least = min(least, loss.min())  # a snapshot may be lower by rounding
        values = {"test_loss": loss, "final_test_loss": loss[-1]}
        values |= {"least_test_loss": least, "t_least_test_loss": time}
        if run.table.observed is None:
            twin = Twin.of(run)
            if twin:
                values |= _test_twins(twin, test)
        return values


def _test_twins(twin: Twin, test: Array) -> dict[str, Array]:
    """Return the twin's test loss at the snapshots, and its minimum over all times."""
    from scipy.optimize import minimize_scalar

    run, tested = twin.run, ~np.isnan(test)

    def loss_at(time: Array) -> Array:
        if isinstance(twin, DecoupledTwin) and run.table.inputs is None and tested.all():
            strength = run.strength_theory(time)[:, : run.capacity]
            return theory.teacher_loss(twin.v, strength, twin.u, test)
        nets = (twin.at_times(time[chunk]) for chunk in run.chunks(len(time)))
        return np.asarray(_errors(nets, test, tested).sum(axis=1))

    # Where snapshots are further apart than a transition is long, the search looks in between.
    end, width = run.time[-1], 1 / run.modes.s[0]
    early = width / 10 * RATIO ** np.arange(np.log(max(10 * end / width, 1)) / np.log(RATIO))
    early = early[np.diff(run.time, prepend=0)[np.searchsorted(run.time, early)] > width]
    time, snapshots = np.unique(np.append(run.time, early), return_inverse=True)
    loss = loss_at(time)
    at_snapshots, lowest = loss[snapshots[: len(run.time)]], loss.argmin()
    if 0 < lowest < len(time) - 1:
        found = minimize_scalar(
            lambda t: loss_at(np.array([t]))[0],
            bounds=(time[lowest - 1], time[lowest + 1]),
            options={"xatol": 1e-9 * time[lowest]},
        )
        time, loss = np.append(time, found.x), np.append(loss, found.fun)
    return {
        "test_loss_theory": at_snapshots,
        "final_test_loss_theory": at_snapshots[-1],
        "least_test_loss_theory": loss.min(),
        "t_least_test_loss_theory": time_of_minimum(time, loss[:, None], twin.error * loss.max())[
            0
        ],
    }


def _errors(nets: Iterable[Net], truth: Array, counted: Array | None) -> Array:
    """Return half the squared error over each item's `counted` entries, (snapshot, item)."""
    where = True if counted is None else counted.T
    squares = ((net.predictions - truth.T) ** 2 for net in nets)
    return np.concatenate([part.sum(axis=1, where=where) / 2 for part in squares])
