"""Fills the hooks of `Architecture` for a gated network."""

from collections.abc import Mapping, Sequence

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.networks.gated.reduction import exact_maps, gates_of, is_routed
from semdyn.engine.networks.module import ModuleArchitecture, inputs_of, least_squares_loss
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task


class GatedArchitecture(ModuleArchitecture):
    """A gated network, whose strengths and loss have twins from an aligned start."""

    def twins(
        self, task: Task, settings: Settings, weights: Sequence[Array], time: Array
    ) -> Mapping[str, Array]:
        maps = exact_maps(task, settings, weights, time)
        if maps is None:
            return {}
        predictions = np.einsum("tpfx,ip,ix->tif", maps, gates_of(task, settings), inputs_of(task))
        errors = predictions - task.table.training_values
        block = task.modes.u.T @ predictions.mT @ task.probe
        strength = block.diagonal(axis1=1, axis2=2).copy()
        known = np.isfinite(maps).all(axis=(1, 2, 3))
        for low, high in task.modes.ties:
            strength[known, low:high] = np.linalg.svdvals(block[known, low:high, low:high])
        return {
            "strength": padded(strength, (len(time), settings.modes)),
            "loss": np.sum(task.importance * errors**2, axis=(1, 2)) / 2,
        }

    def least_loss(self, task: Task, settings: Settings) -> float:
        if is_routed(settings) or task.table.inputs is None:
            return 0.0
        return least_squares_loss(task, gates_of(task, settings), task.table.inputs)
