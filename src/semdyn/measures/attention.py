"""How well trained attention does on all the sequences that its data model could draw."""

from dataclasses import replace

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.data.regression import InContext
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run


class Population(Measure):
    """Attention's expected loss on a fresh sequence, and how far it has learned each dimension."""

    name = "population"
    any_network = True
    needs_states = True
    needs = "module: attention with linear outputs, on model: in_context as it is drawn"
    variables = {
        "population_loss": Variable(("snapshot",), "expected loss of a sequence"),
        "final_population_loss": Variable((), "final expected loss of a sequence"),
        "plateau_loss": Variable(("plateau",), "expected loss at the fixed point"),
        "dimension_learned": Variable(("snapshot", "dimension"), "share of the dimension learned"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        network = settings.network
        if network.module != "attention" or network.output_activation != "linear":
            return False
        return isinstance(model, InContext) and model.center == model.scale == "none"

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"dimension": model.n_context, "plateau": model.n_context + 1}

    def measure(self, run: Run) -> dict[str, Array]:
        assert isinstance(run.model, InContext)
        variances, n_pairs = run.model.variances, run.model.n_pairs
        matrix = _matrices(run, len(variances), n_pairs)
        s, gain = theory.attention_modes(variances, n_pairs)
        loss = theory.attention_loss(matrix, variances, n_pairs)
        return {
            "population_loss": loss,
            "final_population_loss": loss[-1],
            "plateau_loss": theory.attention_plateaus(variances, n_pairs),
            "dimension_learned": matrix.diagonal(axis1=1, axis2=2) * gain / s,
        }


def _matrices(run: Run, dimensions: int, n_pairs: int) -> Array:
    """Read A off the network, (snapshot, dimension, dimension).

    Its entry (i, j) is the answer to the query eⱼ, after a sequence in which every pair is (eᵢ, 1).
    """
    unit = np.eye(dimensions)
    pairs = np.tile(np.hstack([unit, np.ones((dimensions, 1))]), n_pairs)
    inputs, queries = pairs.repeat(dimensions, axis=0), np.tile(unit, (dimensions, 1))
    nets = (replace(run.at(chunk), inputs=inputs, context=queries) for chunk in run.chunks())
    answers = [net.predictions for net in nets]
    return np.concatenate(answers).reshape(-1, dimensions, dimensions)
