"""The size of the weights, against the least that would do."""

import re
from dataclasses import replace

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION
from semdyn.engine.dynamics.network import Parameter
from semdyn.measures.measure import Measure, Variable, with_theory
from semdyn.measures.run import Run
from semdyn.measures.twins import Twin


class WeightNorm(Measure):
    """Σ‖Wₗ‖² over the weights, without biases. Only a linear network has a known minimum."""

    name = "weight_norm"
    version = 2
    any_network = True
    whole_table = True
    needs_states = True
    variables = {
        **with_theory("weight_norm", ("snapshot",), "summed squared weights"),
        **with_theory("final_weight_norm", (), "final summed squared weights"),
        "minimum_weight_norm": Variable((), "least summed squared weights of the best map"),
        "excess_weight_norm": Variable((), "summed squared weights beyond the least for their map"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        network = run.settings.network
        parameters = zip(run.problem.layout.network.parameters, run.rotated_weights(), strict=True)
        norm = np.zeros(len(run.time))
        norm += _summed_squares([matrix for each, matrix in parameters if _is_weight(each)])
        values = {"weight_norm": norm, "final_weight_norm": norm[-1]}
        twin = Twin.of(run)
        if twin:
            chunks = (twin.at(chunk).layers[-network.depth :] for chunk in run.chunks())
            exact = np.concatenate([_summed_squares(layers) for layers in chunks])
            values |= {"weight_norm_theory": exact, "final_weight_norm_theory": exact[-1]}
        layout = run.problem.layout
        if network.linear and not layout.n_context:
            trained = replace(run.final, inputs=None).svd[1]
            values["excess_weight_norm"] = norm[-1] - _minimum_norm(trained, network.depth)
            if not (layout.frozen or layout.lesioned or run.problem.task.shape.entrywise):
                values["minimum_weight_norm"] = _minimum_norm(_best_spectrum(run), network.depth)
        return values


def _is_weight(parameter: Parameter) -> bool:
    """Return whether a tensor is neither a buffer nor, by its name, a bias."""
    name = parameter.name.rpartition(".")[2]
    return parameter.layer > 0 and "bias" not in name and not re.fullmatch(r"b\d*", name)


def _summed_squares(layers: list[Array]) -> Array:
    return np.asarray(np.sum([np.einsum("tij,tij->t", layer, layer) for layer in layers], axis=0))


def _minimum_norm(spectrum: Array, depth: int) -> Array:
    # At great depth, the small power would turn rounding into a mode.
    return theory.minimum_norm(spectrum[spectrum > RESOLUTION * spectrum[0]], depth=depth)


def _best_spectrum(run: Run) -> Array:
    """Return the singular values of the smallest map that fits as well as this width can."""
    best, held, task = run.best_modes, run.capacity, run.problem.task
    if task.white:
        return best.s[:held]
    scaled, roots = (best.v * best.s)[:, :held], np.sqrt(task.frequencies)
    if task.table.inputs is None:
        smallest = scaled / np.where(roots > 0, roots, np.inf)
    else:
        smallest = np.linalg.pinv(roots * task.table.inputs, RESOLUTION) @ scaled
    return np.asarray(np.linalg.svd(smallest, compute_uv=False))
