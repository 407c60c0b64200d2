"""What is measured on a trained run, each with its closed form where one holds."""

from semdyn.measures.measure import Measure, Variable
from semdyn.measures.overlap import Overlap
from semdyn.measures.run import Run
from semdyn.measures.weights import Weights

# Taken wherever they apply.
AUTOMATIC: tuple[Measure, ...] = (Overlap(),)

# Taken when `record.extra` names them.
EXTRAS: dict[str, type[Measure]] = {
    "weights": Weights,
}

__all__ = ["AUTOMATIC", "EXTRAS", "Measure", "Run", "Variable"]
