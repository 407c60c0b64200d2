"""The size of the weights, against the least that would do."""

from dataclasses import replace

import numpy as np

from semdyn import theory
from semdyn.data.modes import RESOLUTION
from semdyn.measures.measure import Array, Measure, Run, Variable, with_theory
from semdyn.measures.twins import Twin
from semdyn.measures.validity import covered


class WeightNorm(Measure):
    """Σ‖Wₗ‖² over the weight matrices. Only a linear network has a known minimum."""

    name = "weight_norm"
    needs_states = True
    variables = {
        **with_theory("weight_norm", ("snapshot",), "summed squared weights"),
        **with_theory("final_weight_norm", (), "final summed squared weights"),
        "minimum_weight_norm": Variable((), "least summed squared weights of the best map"),
        "excess_weight_norm": Variable((), "summed squared weights beyond the least for their map"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        network = run.settings.network
        norm = np.sum([np.einsum("tij,tij->t", layer, layer) for layer in run.rotated()], axis=0)
        values = {"weight_norm": norm, "final_weight_norm": norm[-1]}
        if twin := Twin.of(run):
            least = theory.minimum_norm(twin.strength, depth=network.depth)
            values |= {"weight_norm_theory": least, "final_weight_norm_theory": least[-1]}
        if covered(run.problem, "imbalance"):
            trained = replace(run.final, inputs=None).svd[1]
            values["minimum_weight_norm"] = _least(_best_spectrum(run), network.depth)
            values["excess_weight_norm"] = norm[-1] - _least(trained, network.depth)
        return values


def _least(spectrum: Array, depth: int) -> Array:
    # At great depth, the small power would turn rounding into a mode.
    return theory.minimum_norm(spectrum[spectrum > RESOLUTION * spectrum[0]], depth=depth)


def _best_spectrum(run: Run) -> Array:
    """The singular values of the smallest map that fits as well as this width can."""
    best, held, inputs = run.best, run.capacity, run.table.inputs
    if inputs is None:
        return best.s[:held]
    smallest = np.linalg.pinv(inputs, RESOLUTION) @ (best.v * best.s)[:, :held]
    return np.asarray(np.linalg.svd(smallest, compute_uv=False))
