"""Turns a trained batch into blocks of results."""

from collections.abc import Sequence

import numpy as np

from semdyn.data import Model
from semdyn.measures import Measure, Run, core
from semdyn.store.block import Block, Header, group_by_point
from semdyn.training.problem import Problem
from semdyn.training.train import Outcome


class Trained:
    """A batch whose core measures are taken. Further ones are taken run by run."""

    def __init__(
        self,
        runs: Sequence[tuple[str, int]],
        models: Sequence[Model],
        problems: Sequence[Problem],
        outcome: Outcome,
    ) -> None:
        self.runs, self.models, self.problems, self.outcome = runs, models, problems, outcome
        self._values = core.measure_batch(models, problems, outcome)

    def plain(self, rows: list[int]) -> Block:
        """Some runs with the core measures alone."""
        layout = self.problems[0].layout
        header = Header(
            group_by_point(self.runs[row] for row in rows),
            np.flatnonzero(self.outcome.diverged[rows]).tolist(),
            core.VARIABLES,
            {"mode": layout.modes, "snapshot": layout.snapshots},
            {},
        )
        return Block(header, {name: part[rows] for name, part in self._values.items()})

    def extended(self, row: int, measures: Sequence[Measure]) -> Block:
        """One run with further measures."""
        run = Run(self.models[row], self.problems[row], self.outcome, row)
        return _extended(self.plain([row]), measures, run)


def _extended(block: Block, measures: Sequence[Measure], run: Run) -> Block:
    """A single run's block with further measures."""
    header = block.header
    values, variables, sizes = dict(block.values), dict(header.variables), dict(header.sizes)
    labels = {"item": run.table.item_names, "feature": run.table.feature_names}
    for measure in measures:
        labels |= measure.labels(run)
        for name, value in measure.measure(run).items():
            if name in values:
                raise ValueError(f"{measure.name} gives {name}, which another measure has given.")
            value = np.asarray(value, dtype=np.float64)
            variables[name], values[name] = measure.describe(name, value), value[None]
            for dim, size in zip(variables[name].dims, value.shape, strict=True):
                if sizes.setdefault(dim, size) != size or not size:
                    raise ValueError(
                        f"{name} has length {size} along {dim}, not {sizes[dim] or 1}."
                    )
    named = {dim: names for dim, names in labels.items() if names and dim in sizes}
    return Block(Header(header.runs, [], variables, sizes, named), values)
