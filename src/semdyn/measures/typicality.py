"""How typical each item is of a mode, and the mode's prototype (Eqs. 12–14)."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, decompose
from semdyn.measures.measure import Measure, Variable, with_theory
from semdyn.measures.net import Net
from semdyn.measures.optimum import least_squares
from semdyn.measures.run import Run
from semdyn.measures.twins import ExactTwin, Twin


class Typicality(Measure):
    """The singular vectors of the trained network's predictions, matched to the table's modes."""

    name = "typicality"
    version = 2
    any_network = True
    variables = {
        **with_theory("typicality", ("mode", "item"), "typicality"),
        **with_theory("prototype", ("mode", "feature"), "prototype"),
        "typicality_alignment": Variable(
            ("mode",), "cosine of the typicalities with the table's v"
        ),
        "prototype_alignment": Variable(("mode",), "cosine of the prototype with the table's u"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        task = run.problem.task
        if task.shape.masked:  # the table has no modes to match, so keep the network's own order
            u, s, v = run.final.svd
            signs = np.where(s > RESOLUTION * s[0], np.where(v.sum(axis=0) < 0, -1, 1), np.nan)
            return {"typicality": run.per_mode(v * signs).T, "prototype": run.per_mode(u * signs).T}
        # Inputs or frequencies that mix the modes of Σyx leave the predictions with other modes.
        aligned = task.aligned and not task.shape.n_context
        modes = run.modes if aligned else decompose(least_squares(task).T)
        count = modes.round_up_to_tie(min(run.settings.modes, modes.rank))
        u, v = modes.u[:, :count], modes.v[:, :count]
        v = run.on_items(v) if aligned else v
        v = v / np.linalg.norm(v, axis=0)
        prototype, typicality = _matched(run.final, u, dict(modes.ties))
        twin = Twin.of(run)
        # With frequencies, the modes are orthogonal only in a weighted inner product. The SVD of
        # the predictions is unweighted, so the twin must go through it too.
        solved = isinstance(twin, ExactTwin) or task.shape.weighted
        u_theory, v_theory = u, v
        if twin and solved:
            u_theory, v_theory = _matched(twin.at(-1), u, dict(modes.ties))
        known = _known(run, twin)[:count] if aligned else False
        values = {
            "typicality": typicality,
            "typicality_theory": np.where(known, v_theory, np.nan),
            "typicality_alignment": np.sum(typicality * v, axis=0),
            "prototype": prototype,
            "prototype_theory": np.where(known, u_theory, np.nan),
            "prototype_alignment": np.sum(prototype * u, axis=0),
        }
        return {name: run.per_mode(value).T for name, value in values.items()}


def _matched(net: Net, wanted: Array, ties: dict[int, int]) -> tuple[Array, Array]:
    """Return the trained map's u and v that match each column of `wanted`, the table's u.

    They are NaN where the map has no mode left. The table only orders the vectors, and decides what
    the map leaves open: their signs, and the basis of a tied block.
    """
    u, s, v = net.svd
    count, cosines = wanted.shape[1], u.T @ wanted
    left, right = np.full((len(u), count), np.nan), np.full((len(v), count), np.nan)
    free, low = np.flatnonzero(s > RESOLUTION * s[0]), 0
    while low < count and len(free):
        high = ties.get(low, low + 1)
        fit = np.sum(cosines[free, low:high] ** 2, axis=1)
        taken = free[np.argsort(-fit, kind="stable")[: high - low]]
        block = slice(low, low + len(taken))
        a, _, bt = np.linalg.svd(cosines[taken, block])
        left[:, block], right[:, block] = u[:, taken] @ a @ bt, v[:, taken] @ a @ bt
        free, low = np.setdiff1d(free, taken), high
    return left, right


def _known(run: Run, twin: Twin | None) -> Array:
    """Return for each of the table's modes whether theory says that the trained map has it."""
    known = np.zeros(run.modes.rank, dtype=bool)
    if twin:
        known[: run.capacity] = twin.learned
    if run.settings.network.init != "decoupled" or run.problem.state.phases:
        for low, high in run.modes.ties:  # of a block learned in part, chance decides which part
            known[low:high] = known[low:high].all()
    return known
