"""Fills the hooks of `Architecture` for linear attention."""

import numpy as np

from semdyn.engine.networks.module import ModuleArchitecture, inputs_of, least_squares_loss
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task


class AttentionArchitecture(ModuleArchitecture):
    """Linear attention, whose answer βᵀAq is a regression on the products of β and the query."""

    def least_loss(self, task: Task, settings: Settings) -> float:
        query = np.asarray(task.table.context)
        pairs = inputs_of(task).reshape(len(query), -1, query.shape[1] + 1)
        beta = np.mean(pairs[:, :, :-1] * pairs[:, :, -1:], axis=1)
        return least_squares_loss(task, beta, query)
