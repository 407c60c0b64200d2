"""When each level of a hierarchy is learned."""

from collections.abc import Callable

import numpy as np

from semdyn.data import Layered, Model
from semdyn.data.modes import RESOLUTION
from semdyn.measures.measure import Array, Measure, Run, Settings, with_theory
from semdyn.measures.twins import DecoupledTwin, ExactTwin, Twin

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
        if isinstance(twin := Twin.of(run), DecoupledTwin):
            shares = ((twin.u.T @ response) * (twin.v.T @ directions)) @ weights  # (mode, level)

            def exact(time: Array) -> Array:
                return np.asarray(run.strength_theory(time)[:, : len(shares)] @ shares)

        elif isinstance(twin, ExactTwin):

            def exact(time: Array) -> Array:
                pieces = (time[at] for at in run.pieces(len(time)))
                paired = [twin.solution.net(part).paired(response, probe) for part in pieces]
                return np.asarray(np.concatenate(paired) @ weights)

        else:
            return values
        values["level_strength_theory"] = exact(run.time)
        values["level_t_half_theory"] = _half_time_theory(run.time, lambda t: exact(t) / goal)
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


def _half_time_theory(time: Array, learned: Callable[[Array], Array]) -> Array:
    """The same for a function from times to the (time, level) shares that are learned."""
    time, shares = time[:, None], learned(time)
    for _ in range(ROUNDS):
        early, late = _bracket(time, shares)[0]
        time = np.linspace(early, late, POINTS)
        everywhere = learned(np.nan_to_num(time).ravel()).reshape(*time.shape, -1)
        shares = np.diagonal(everywhere, axis1=1, axis2=2)
    return _half_time(time, shares)
