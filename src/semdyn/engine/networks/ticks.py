"""The loss of a module, which may answer at several ticks."""

from collections.abc import Sequence

from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.evaluation import Evaluation
from semdyn.engine.dynamics.objectives import Output
from semdyn.engine.dynamics.ops import Matrix


class ModuleEvaluation(Evaluation):
    """A module at given weights. Its loss is the mean over the ticks, and it predicts the last.

    The drive, and the derivative that `backward` takes, have the ticks one below another. Most
    modules have only one.
    """

    outputs: Sequence[Output]

    def outputs_of(self, activation: Activation, drive: Matrix) -> list[Output]:
        """Compare each tick's response with the targets."""
        xp, (features, items) = self.xp, self.constants["targets"].shape[-2:]
        tops = range(0, drive.shape[-2], features)
        drives = [drive]
        if len(tops) > 1:
            drives = [xp.part(drive, features, items, top, 0) for top in tops]
        return [self.output_of(activation, part, activation.forward(xp, part)) for part in drives]

    @property
    def output(self) -> Output:  # type: ignore[override]
        return self.outputs[-1]

    def negative_gradients(self) -> list[Matrix]:
        if len(self.outputs) == 1:
            return super().negative_gradients()
        outputs = [output._replace(constants=self.constants) for output in self.outputs]
        deltas = [self.objective.delta(self.xp, output) for output in outputs]
        return self.backward(self.xp.joined(deltas, -2) * (1 / len(deltas)))

    def loss(self) -> Matrix:
        return self._mean([self.objective.loss(self.xp, output) for output in self.outputs])

    def ceiling(self) -> Matrix | None:
        ceiling = self.objective.ceiling
        if ceiling is None:
            return None
        return self._mean([ceiling(self.xp, output) for output in self.outputs])

    def _mean(self, entries: Sequence[Matrix]) -> Matrix:
        """Return the weighted sum over the table of the entries' mean over the ticks."""
        total = self.xp.sum(self.output.weighted(sum(entries[1:], entries[0])))
        return total if len(entries) == 1 else total * (1 / len(entries))
