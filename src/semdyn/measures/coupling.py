"""How far a run is from the decoupled solution."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data.modes import Modes
from semdyn.measures.measure import Measure, Variable, with_theory
from semdyn.measures.resolution import parts_for_peaks, parts_for_transitions, refine_snapshots
from semdyn.measures.run import Run
from semdyn.measures.twins import FAINT, ExactTwin, Twin
from semdyn.measures.validity import formula_applies


class Coupling(Measure):
    """The entries of UᵀWV that join different modes, and the gap to the closed-form strength."""

    name = "coupling"
    version = 2
    any_network = True
    needs_states = True
    variables = {
        **with_theory("coupling", ("snapshot",), "norm of the coupling between modes"),
        **with_theory("peak_coupling", (), "largest coupling between modes"),
        **with_theory("mode_coupling", ("snapshot", "mode"), "coupling to other modes"),
        **with_theory("peak_mode_coupling", ("mode",), "largest coupling to other modes"),
        **with_theory("effective_start", ("mode",), "effective starting strength"),
        "strength_gap": Variable(("mode",), "largest gap to the closed-form strength, over s"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        if run.problem.task.shape.masked:  # the modes of some entries are not the table's
            return {}

        def parts_needed(run: Run) -> Array:
            curves = _coupling_curves(run, (_mode_block(run, chunk) for chunk in run.chunks()))
            scale = max(curves[:, 0].max(), FAINT * run.problem.task.goals.max())
            # Coupling can peak within a transition and leave no trace on either side of it.
            return np.asarray(
                np.maximum(
                    parts_for_peaks(run.time, np.nan_to_num(curves), scale),
                    parts_for_transitions(run),
                )
            )

        fine, resolved_all = refine_snapshots(run, parts_needed)
        recorded = np.searchsorted(fine.time, run.time)
        curves = {"": _coupling_curves(fine, (_mode_block(fine, chunk) for chunk in fine.chunks()))}
        twin = Twin.of(run)
        if isinstance(twin, ExactTwin):
            blocks = (twin.solution.block(fine.time[at], run.modes.rank) for at in fine.chunks())
            curves["_theory"] = _coupling_curves(fine, blocks)
        elif twin and run.settings.network.init == "decoupled":
            curves["_theory"] = 0 * curves[""]
        values = {
            "effective_start": run.per_mode(run.problem.effective_start),
            "effective_start_theory": run.per_mode(_mean_start(run)),
        }
        for suffix, curve in curves.items():
            values[f"coupling{suffix}"] = curve[recorded, 0]
            values[f"mode_coupling{suffix}"] = curve[recorded, 1:]
            if resolved_all:
                values[f"peak_coupling{suffix}"] = curve[:, 0].max()
                values[f"peak_mode_coupling{suffix}"] = curve[:, 1:].max(axis=0)
        if resolved_all:
            values["strength_gap"] = _strength_gap(fine)
        return values


def _coupling_curves(run: Run, blocks: Iterable[Array]) -> Array:
    """Return the coupling of all modes and then of each recorded one, (snapshot, 1 + mode)."""
    squares = np.concatenate([_coupling_squares(run.modes, block) for block in blocks])
    return np.asarray(np.sqrt(np.column_stack([squares.sum(axis=1) / 2, run.per_mode(squares)])))


def _mode_block(run: Run, snapshots: slice) -> Array:
    """Return UᵀWV, (snapshot, mode, mode)."""
    modes, layout = run.modes, run.problem.layout
    if not (layout.is_dense and layout.dense.rotate_input):
        return run.at(snapshots).project(modes.u, run.problem.task.probe)
    layers = run.rotated_weights(snapshots)
    layers[0] = layers[0][..., : modes.rank]
    layers[-1] = layers[-1][..., : modes.rank, :]
    return reduce(np.matmul, reversed(layers))


def _coupling_squares(modes: Modes, block: Array) -> Array:
    """Sum the squares in each mode's row and column, outside its tied block: (snapshot, mode)."""
    squares = block**2 * (1 - np.eye(modes.rank))
    for low, high in modes.ties:
        squares[:, low:high, low:high] = 0
    sums = squares.sum(axis=1) + squares.sum(axis=2)
    for low, high in modes.ties:  # only a block's sum is the same in every basis
        sums[:, low:high] = sums[:, low:high].mean(axis=1, keepdims=True)
    return np.asarray(sums)


def _mean_start(run: Run) -> Array:
    """Return the expected effective start of each mode, over seeds.

    Each stronger mode takes one direction of the hidden layer, and so one part in `units` of it.
    """
    network, order = run.settings.network, np.arange(run.modes.rank)
    if not formula_applies(run.problem) or (network.depth > 2 and network.init != "decoupled"):
        return np.full(len(order), np.nan)
    if network.init == "decoupled":
        return np.where(order < run.capacity, network.start, 0)
    mean = np.zeros(len(order))
    if network.depth == 2:
        mean = network.start * np.maximum(1 - order / network.units, 0)
    for low, high in run.modes.ties:
        mean[low:high] = np.nan
    return mean


def _strength_gap(run: Run) -> Array:
    """Return the largest gap between each mode's strength and its closed form, over its goal.

    Unlike `Run.strength_theory`, this uses the closed form even where it should fail, since that
    failure is what the gap measures.
    """
    problem, depth, decay = run.problem, run.settings.network.depth, run.settings.train.weight_decay
    s, goal, start = map(run.per_mode, (run.modes.s, problem.task.goals, problem.effective_start))
    curve = theory.strength(depth, run.time[:, None], s, start, gain=s / goal, decay=decay)
    return np.asarray(np.abs(run.outcome.strength[run.row] - curve).max(axis=0) / goal)
