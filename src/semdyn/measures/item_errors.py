"""The error of each item and of each group, and the error on entries that were not trained."""

from collections.abc import Iterable

import numpy as np

from semdyn import theory
from semdyn.measures.measure import Array, Measure, Model, Run, Settings, Variable, with_theory
from semdyn.measures.net import Net
from semdyn.measures.twins import DecoupledTwin, Twin, trajectories


class Errors(Measure):
    """½‖o − ŷ‖² of each item, over its observed entries and whatever its frequency."""

    name = "errors"
    version = 2
    needs_states = True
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
            errors = values[f"item_error{suffix}"] = _errors(nets, table.values, table.observed)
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
    needs_states = True
    variables = {
        **with_theory("test_loss", ("snapshot",), "loss on the test entries"),
        **with_theory("least_test_loss", (), "least test loss"),
        **with_theory("t_least_test_loss", (), "time of the least test loss", "tau"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return model.tested

    def measure(self, run: Run) -> dict[str, Array]:
        if (test := run.table.test_values) is None:  # a user's model may give none for this seed
            return {}
        tested, twin = ~np.isnan(test), None if run.table.observed is not None else Twin.of(run)
        losses = {"": _errors(map(run.at, run.pieces()), test, tested).sum(axis=1)}
        if isinstance(twin, DecoupledTwin) and run.table.inputs is None and tested.all():
            losses["_theory"] = theory.teacher_loss(twin.v, twin.strength, twin.u, test)
        elif twin:
            losses["_theory"] = _errors(map(twin.at, run.pieces()), test, tested).sum(axis=1)
        values = {}
        for suffix, loss in losses.items():
            values[f"test_loss{suffix}"] = loss
            values[f"least_test_loss{suffix}"] = loss.min()
            values[f"t_least_test_loss{suffix}"] = run.time[loss.argmin()]
        assert run.outcome.least_test_loss is not None
        least, values["t_least_test_loss"] = run.outcome.least_test_loss[run.row]
        values["least_test_loss"] = min(least, losses[""].min())  # they may differ by rounding
        return values


def _errors(nets: Iterable[Net], truth: Array, counted: Array | None) -> Array:
    """½ the squared error, summed over each item's `counted` entries, (snapshot, item)."""
    where = True if counted is None else counted.T
    squares = ((net.predictions - truth.T) ** 2 for net in nets)
    return np.concatenate([part.sum(axis=1, where=where) / 2 for part in squares])
