"""When each level of a hierarchy is learned."""

import numpy as np

from semdyn.data import Layered, Model
from semdyn.data.modes import RESOLUTION
from semdyn.measures.measure import Array, Measure, Run, Settings, with_theory
from semdyn.measures.twins import Twin

# The closed form's crossing is bracketed this many times over, on this many points.
ROUNDS, POINTS = 3, 33
# A snapshot this close to nothing or to all is outside the transition, and cannot place it.
RESOLVED = 1e-3


class Levels(Measure):
    """Each level's strength: the map's response to its analyzers, along the table's own.

    Where those analyzers are the table's, that is the mean strength of the level's modes.
    """

    name = "levels"
    needs_states = True
    needs = "a model with levels, such as tree, hierarchy or four_items, or `groups_from`"
    variables = {
        **with_theory("level_singular_value", ("level",), "singular value of the level"),
        **with_theory("level_strength", ("snapshot", "level"), "strength of the level"),
        **with_theory("level_t_half", ("level",), "level's time to half strength", "tau"),
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return isinstance(model, Layered) or bool(model.groups)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        own = _own_levels(model)
        return {"level": len(own.level_spectrum()) if own else model.group_levels + 2}

    def measure(self, run: Run) -> dict[str, Array]:
        own = _own_levels(run.model)
        bases = (own or run.table).level_analyzers()
        counts = np.array([basis.shape[1] for basis in bases])
        # (analyzer, level). A level of groups that splits nothing has no analyzer.
        mean = np.repeat(np.eye(len(counts)) / np.maximum(counts, 1), counts, axis=0)
        probe, directions = _probe(run, np.hstack(bases), mean)
        response = run.table.values.T @ probe
        goal = np.sqrt(np.sum(response**2, axis=0) @ mean)
        present = goal > RESOLUTION * goal.max()
        goal = np.where(present, goal, np.nan)
        weights = np.nan_to_num(mean / goal)

        paired = [run.at(piece).paired(response, probe) for piece in run.pieces()]
        strength = np.concatenate(paired) @ weights
        spectrum = np.sqrt(np.sum((run.table.correlation @ directions) ** 2, axis=0) @ mean)
        values = {
            "level_singular_value": spectrum * present,
            "level_strength": strength,
            "level_t_half": _half_time(run.time[:, None], strength / goal),
        }
        if own:
            values["level_singular_value_theory"] = own.level_spectrum()
        if twin := Twin.of(run):
            shares = ((twin.u.T @ response) * (twin.v.T @ directions)) @ weights  # (mode, level)
            values["level_strength_theory"] = twin.strength @ shares
            values["level_t_half_theory"] = _half_time_theory(run, shares / goal)
        return values


def _own_levels(model: Model) -> Layered | None:
    """The model, if the levels are its own and not those of a file of groups."""
    return model if isinstance(model, Layered) and not model.groups else None


def _probe(run: Run, analyzers: Array, mean: Array) -> tuple[Array, Array]:
    """Weights on the items for each analyzer, and the direction of the input that they add up to.

    Where an input stands for an item, that direction is the analyzer. Other inputs are mixed by the
    analyzer, and scaled so that a level's directions have a mean square of 1.
    """
    inputs = run.table.inputs
    if inputs is None:
        return analyzers, analyzers
    if run.model.input_correlation:
        return np.linalg.solve(inputs.T, analyzers), analyzers
    size = np.sqrt((mean > 0) @ (np.sum((inputs.T @ analyzers) ** 2, axis=0) @ mean))
    probe = analyzers / np.where(size > RESOLUTION * size.max(), size, np.inf)
    return probe, inputs.T @ probe


def _bracket(time: Array, learned: Array) -> tuple[Array, Array]:
    """The two times, and shares learned, about each column's first rise to ½; NaN without one."""
    reached = learned >= 0.5
    after = reached.argmax(axis=0)
    rows, columns = np.stack([np.maximum(after - 1, 0), after]), np.arange(len(after))
    times = np.broadcast_to(time, learned.shape)[rows, columns]
    return np.where(reached.any(axis=0), times, np.nan), learned[rows, columns]


@np.errstate(divide="ignore", invalid="ignore")
def _half_time(time: Array, learned: Array) -> Array:
    """Interpolates the logit, along which the sigmoid of Eq. 6 is straight."""
    (early, late), shares = _bracket(time, learned)
    below, above = np.log(shares) - np.log1p(-shares)
    crossing = early + (late - early) * below / (below - above)
    resolved = (shares[0] > RESOLVED) & (shares[1] < 1 - RESOLVED)
    return np.asarray(np.where(late > early, np.where(resolved, crossing, np.nan), late))


def _half_time_theory(run: Run, shares: Array) -> Array:
    def learned(time: Array) -> Array:
        strength = run.strength_theory(np.nan_to_num(time))[..., : len(shares)]
        return np.asarray(np.sum(strength * shares.T, axis=-1))

    time = run.time[:, None]
    for _ in range(ROUNDS):
        early, late = _bracket(time, learned(time))[0]
        time = np.linspace(early, late, POINTS)
    return _half_time(time, learned(time))
