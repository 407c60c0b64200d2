"""The measures that are taken of a trained run.

Most variables have a twin, `<name>_theory`, which is the same quantity as theory predicts it. A
twin is NaN unless its formula is known to hold for the run.
"""

from semdyn.measures.attention import Population
from semdyn.measures.best_rank import BestRank
from semdyn.measures.coherence import MeasuredCoherence
from semdyn.measures.coordinates import Coordinates
from semdyn.measures.coupling import Coupling
from semdyn.measures.illusions import Illusions
from semdyn.measures.induction import Induction
from semdyn.measures.item_errors import Errors, Generalisation
from semdyn.measures.levels import Levels
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.naming import Naming
from semdyn.measures.overlap import Overlap
from semdyn.measures.parameters import Parameters
from semdyn.measures.pathways import Pathways
from semdyn.measures.predictions import Predictions
from semdyn.measures.representations import Representations
from semdyn.measures.rsa import Rsa
from semdyn.measures.run import Run
from semdyn.measures.sharpness import Sharpness
from semdyn.measures.similarity import SimilarityStructure
from semdyn.measures.typicality import Typicality
from semdyn.measures.weight_norm import WeightNorm
from semdyn.measures.weights import Weights

# Taken wherever they apply.
AUTOMATIC: tuple[Measure, ...] = (Overlap(), Generalisation(), Coordinates())

# Taken when `record.extra` names them.
EXTRAS: dict[str, type[Measure]] = {
    "best_rank": BestRank,
    "coupling": Coupling,
    "errors": Errors,
    "illusions": Illusions,
    "induction": Induction,
    "levels": Levels,
    "measured_coherence": MeasuredCoherence,
    "naming": Naming,
    "parameters": Parameters,
    "pathways": Pathways,
    "population": Population,
    "predictions": Predictions,
    "representations": Representations,
    "rsa": Rsa,
    "sharpness": Sharpness,
    "similarity_structure": SimilarityStructure,
    "typicality": Typicality,
    "weight_norm": WeightNorm,
    "weights": Weights,
}


def reads_all_modes(name: str) -> bool:
    """Return whether the extra measure of this name reads all modes, and not only recorded ones.

    `t_max: auto` then waits for every mode that the network can hold. A user's own measure never
    counts, since nothing is known of what it reads.
    """
    return name in EXTRAS and EXTRAS[name].whole_table


__all__ = ["AUTOMATIC", "EXTRAS", "Measure", "Run", "Variable"]
