"""A batch of runs in training: advance it, save it, restore it, and read the outcome."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from semdyn.arrays import Array
from semdyn.engine import constants
from semdyn.engine.choice import compiles
from semdyn.engine.outcome import Outcome
from semdyn.engine.problem import Problem

if TYPE_CHECKING:
    from semdyn.engine.batch import TorchBatch
    from semdyn.engine.compiled.batch import CompiledBatch


class Training:
    """Trains runs of one layout together. No run's numbers depend on another's."""

    def __init__(
        self, problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
    ) -> None:
        self.problems = problems
        self._batch: CompiledBatch | TorchBatch
        # Each path loads its own library, and torch takes seconds.
        if compiles(problems[0].layout, device):
            from semdyn.engine.compiled import batch as compiled

            self._batch = compiled.CompiledBatch(problems, keep_states)
        else:
            from semdyn.engine import batch

            self._batch = batch.TorchBatch(problems, device, keep_states)

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""
        return self._batch.finished

    @property
    def progress(self) -> float:
        """The share of the batch's training time that lies behind it."""
        return self._batch.progress

    def advance(self) -> None:
        """Train a little. Between two calls, `save` captures everything."""
        self._batch.advance()

    def save(self) -> dict[str, Array]:
        """All that changes in training. Restoring it continues bit for bit."""
        return self._batch.save()

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Put a new training of the same problems where `save` was called.

        What the other path saved is passed over, and the batch then trains from its start.
        """
        self._batch.restore(saved)

    def outcome(self) -> Outcome:
        """What was recorded, once `finished`."""
        record = self._batch.record()
        for name in ("strength", "loss"):
            record[name][np.isinf(record[name])] = np.nan
        tick = np.array([problem.settings.tick for problem in self.problems])
        return Outcome(
            time=constants.schedules(self.problems) * tick[:, None],
            strength=record["strength"],
            loss=record["loss"],
            crossing=record["crossing"] * tick[:, None, None],
            diverged=record["diverged"],
            final=record["state"].astype(np.float64),
            states=record.get("states"),
        )


def train(
    problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
) -> Outcome:
    """Train a batch from start to end."""
    training = Training(problems, device=device, keep_states=keep_states)
    while not training.finished:
        training.advance()
    return training.outcome()
