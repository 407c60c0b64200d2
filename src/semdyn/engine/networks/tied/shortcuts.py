"""The squared loss of WWᵀ and its gradient on the whole table, written out in two forms."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from semdyn.arrays import Array
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.network import Network, Response, Work
from semdyn.engine.dynamics.objectives import Objective
from semdyn.engine.dynamics.ops import Matrix, Ops
from semdyn.engine.networks.module import ModuleNetwork

# The rows of the table that `StripEvaluation` takes at a time.
STRIP = 128


@dataclass(frozen=True, kw_only=True)
class TiedNetwork(ModuleNetwork):
    """The module with linear outputs, as full-batch training on the squared loss sees it."""

    rotated: bool  # whether it trains in the eigenbasis
    weighted: bool  # whether entries differ in importance

    def evaluate(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> Evaluation:
        form = StripEvaluation if self.weighted else TiedGramEvaluation
        return form(xp, objective, constants, weights)

    def block(
        self,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
        count: int,
    ) -> Matrix:
        return _block(xp, constants, weights[0], count)

    def respond(self, weights: Sequence[Array], patterns: Constants, seed: int) -> Response:
        (embedding,) = weights
        vectors = embedding @ patterns["inputs"] if "inputs" in patterns else embedding
        return Response(embedding.mT @ vectors, {"embed": vectors}, (embedding.mT, vectors))

    def on_torch(self, seeds: Sequence[int], device: str) -> tuple[Network, dict[str, Array]]:
        return self, {}

    def traced(self, minibatches: Sequence[int]) -> tuple[Network, dict[str, Array]]:
        return self, {}

    def work(self, algorithm: str) -> Work:
        units, items = self.parameters[0].shape
        size = units * items
        if not self.weighted:
            products = 2 * units * size + (0 if self.rotated else items * size)
            return Work(products, products + 10 * size, 3 * size + units**2, 2, 20, 3, 5 * size)
        strips = -(-items // STRIP)
        entries = items * min(items, (items + STRIP) // 2)
        products, held = 3 * units * entries, 3 * items * min(items, STRIP) + 2 * size
        elements = 2 * entries + strips * size
        return Work(products, products + 10 * entries, held, 2, 16 * strips, 3 * strips, elements)

    @property
    def width(self) -> int:
        return self.parameters[0].shape[0]

    @property
    def path(self) -> tuple[str, str]:
        if self.rotated or self.output_shape[0] <= STRIP:
            return "compiled", ""
        return "torch", "its table is large, and there its runs share one copy"

    @property
    def cheap_block(self) -> bool:
        return True

    @property
    def steps_in_place(self) -> bool:
        return False

    def mode_axis(self, index: int) -> int | None:
        return -2 if self.rotated else None


def _block(xp: Ops, constants: Constants, embedding: Matrix, count: int) -> Matrix:
    """Return the leading block of UᵀWWᵀU. In the eigenbasis, `has_mode` hides the null modes."""
    if "has_mode" in constants:
        along = xp.resized(embedding, embedding.shape[-2], count) * constants["has_mode"]
    else:
        along = embedding @ constants["left"]
    along = xp.evaluated(along)
    return along.mT @ along


class TiedEvaluation(Evaluation):
    """An embedding at given weights. A step never forms its items × items predictions."""

    def __init__(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> None:
        super().__init__(xp, objective, constants, weights)
        self._forward(weights[0])

    @abstractmethod
    def _forward(self, embedding: Matrix) -> None:
        """Compute what the loss and the gradient share."""

    @property
    def predictions(self) -> Matrix:
        return self.weights[0].mT @ self.weights[0]

    def backward(self, delta: Matrix) -> list[Matrix]:
        return [self.weights[0] @ self.xp.evaluated(delta + delta.mT)]

    def block(self, count: int) -> Matrix:
        return _block(self.xp, self.constants, self.weights[0], count)


class TiedGramEvaluation(TiedEvaluation):
    """The unweighted loss, ½‖M‖² − tr(WᵀMW) + ½‖WᵀW‖², whose direction is 2(MW − W·WᵀW).

    The constant `zero_loss` is ½‖M‖². In the eigenbasis M is the diagonal `values`, and a step is
    then linear in the items.
    """

    def _forward(self, embedding: Matrix) -> None:
        xp, constants = self.xp, self.constants
        self._gram = xp.evaluated(embedding @ xp.evaluated(embedding.mT))
        if "values" in constants:
            self._drawn = embedding * constants["values"]
        else:
            self._drawn = xp.evaluated(embedding @ constants["targets"])

    def loss(self) -> Matrix:
        xp = self.xp
        squares = xp.sum(self.constants["zero_loss"]) + 0.5 * xp.sum(self._gram * self._gram)
        return xp.maximum(squares - xp.sum(self._drawn * self.weights[0]), 0.0)

    def negative_gradients(self) -> list[Matrix]:
        return [2.0 * (self._drawn - self._gram @ self.weights[0])]


class StripEvaluation(TiedEvaluation):
    """The weighted loss, from the upper triangle of the table, a strip of rows at a time.

    `importance` is `EigenTask.folded_importance`. A strip reaches from the diagonal to the last
    column, and each of its errors pushes on the item of its row and on that of its column. So a run
    needs memory for only one strip, and half of the products are saved.
    """

    def _forward(self, embedding: Matrix) -> None:
        xp, (units, items) = self.xp, embedding.shape[-2:]
        losses, finished = [], []
        carried = None  # the push of earlier strips on the items from `first` on
        for first in range(0, items, STRIP):
            columns = items - first
            rows = min(STRIP, columns)
            own, others = (xp.part(embedding, units, n, 0, first) for n in (rows, columns))
            targets, importance = (
                xp.part(self.constants[name], rows, columns, first, first)
                for name in ("targets", "importance")
            )
            # An eager back end does these in place, which keeps the strip in the cache.
            error = own.mT @ others
            error -= targets
            error = xp.evaluated(error)
            push = xp.evaluated(importance * error)
            error *= push
            losses.append(xp.sum(error))
            on_columns = own @ push
            if carried is not None:
                on_columns += carried
            finished.append(xp.resized(on_columns, units, rows) + others @ push.mT)
            if rows < columns:
                carried = xp.part(on_columns, units, columns - rows, 0, rows)
        self._loss = 0.5 * sum(losses[1:], losses[0])
        self._gradient = finished[0] if len(finished) == 1 else xp.joined(finished, -1)

    def loss(self) -> Matrix:
        return self._loss

    def negative_gradients(self) -> list[Matrix]:
        return [-1.0 * self._gradient]
