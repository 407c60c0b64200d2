"""The error of each item and of each group, and the error on entries that were not trained."""

from pathlib import Path
from typing import Self

import numpy as np

from semdyn.errors import InputError
from semdyn.measures.measure import Array, Measure, Model, Run, Settings, Variable


class Errors(Measure):
    """½‖o − ŷ‖² of each item, over its observed entries and whatever its frequency."""

    name = "errors"
    needs_states = True
    variables = {
        "item_error": Variable(("snapshot", "item"), "error of the item"),
        "group_error": Variable(("snapshot", "group"), "mean error of the group's items"),
        "item_group": Variable(("group_level", "item"), "position of the item's group", bulky=True),
    }

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        taken = {"group", "group_level"} & {*(getattr(model, "arguments", None) or ())}
        if model.groups and taken:
            raise InputError(
                f"{min(taken)} is one of its dimensions. Rename the model's parameter."
            )
        return self

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"group": len(model.group_names), "group_level": model.group_levels}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        return {"group": tuple(run.table.group_members())}

    def measure(self, run: Run) -> dict[str, Array]:
        table = run.table
        errors = _errors(run, table.values, table.observed)
        if not table.groups:
            return {"item_error": errors}
        members = table.group_members()
        position = {name: at for at, name in enumerate(members, 1)}
        return {
            "item_error": errors,
            "group_error": np.stack([errors[:, items].mean(1) for items in members.values()], 1),
            "item_group": np.array([[position[name] for name in level] for level in table.groups]),
        }


class Generalisation(Measure):
    """½ the summed squared error on held-out entries, or against the teacher's clean table."""

    name = "generalisation"
    needs_states = True
    variables = {
        "test_loss": Variable(("snapshot",), "loss on the test entries"),
        "least_test_loss": Variable((), "least test loss of any snapshot"),
        "t_least_test_loss": Variable((), "time of the snapshot of least test loss", "tau"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return model.tested

    def measure(self, run: Run) -> dict[str, Array]:
        if (test := run.table.test_values) is None:  # a user's model may give none for this seed
            return {}
        loss = _errors(run, test, ~np.isnan(test)).sum(axis=1)
        return {
            "test_loss": loss,
            "least_test_loss": loss.min(),
            "t_least_test_loss": run.time[loss.argmin()],
        }


def _errors(run: Run, truth: Array, counted: Array | None) -> Array:
    """½ the squared error, summed over each item's `counted` entries, (snapshot, item)."""
    where = True if counted is None else counted.T
    squares = ((run.at(piece).predictions - truth.T) ** 2 for piece in run.pieces())
    return np.concatenate([part.sum(axis=1, where=where) / 2 for part in squares])
