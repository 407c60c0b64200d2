"""The race between the shared and the private pathways of a gated network."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.networks.gated.reduction import by_name, exact_maps, is_routed, pathway_layers
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, with_theory
from semdyn.measures.run import Run
from semdyn.measures.validity import is_plain_training


class Pathways(Measure):
    """The size ‖W₂W₁‖ of each pathway's map: the shared one's, and then one for each context."""

    name = "pathways"
    any_network = True
    needs_states = True
    needs = "module: gated, without routed"
    variables = {
        **with_theory("pathway_strength", ("snapshot", "pathway"), "strength of the pathway"),
        **with_theory("shared_share", (), "shared pathway's share of the final strengths"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return settings.network.module == "gated" and not is_routed(settings)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"pathway": 1 + model.n_context}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        contexts = range(1, run.problem.task.shape.n_context + 1)
        return {"pathway": ("shared", *(f"context {number}" for number in contexts))}

    def measure(self, run: Run) -> dict[str, Array]:
        problem, sizes = run.problem, []
        for chunk in run.chunks():
            encoders, decoders = pathway_layers(by_name(run.settings, run.at(chunk).weights))
            sizes.append(np.linalg.norm(decoders @ encoders, axis=(2, 3)))
        values = _variables(np.concatenate(sizes), "")
        if is_plain_training(problem, "module"):
            maps = exact_maps(problem.task, run.settings, problem.state.weights, run.time)
            if maps is not None:
                values |= _variables(np.linalg.norm(maps, axis=(2, 3)), "_theory")
        return values


@np.errstate(invalid="ignore")
def _variables(strength: Array, suffix: str) -> dict[str, Array]:
    share = strength[-1, 0] / strength[-1].sum()
    return {f"pathway_strength{suffix}": strength, f"shared_share{suffix}": share}
