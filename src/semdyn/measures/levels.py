"""When each level of a hierarchy is learned."""

from collections.abc import Callable, Iterable

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Layered, Model, Table
from semdyn.data.modes import RESOLUTION
from semdyn.engine.training.settings import Settings
from semdyn.measures.closed_forms import rises_from_error
from semdyn.measures.measure import Measure, known_values, with_theory
from semdyn.measures.net import Net
from semdyn.measures.resolution import PARTS, refine_snapshots, single_outcome
from semdyn.measures.run import Run
from semdyn.measures.twins import SHARP, Twin

# The bracket around a twin's crossing is narrowed so many times, each on a grid of so many points.
ROUNDS, POINTS = 4, 17
# Two snapshots locate a crossing if they lie at most this share of their time apart; or if the
# logit's slope between them is within this share of that on either side.
SPAN, STRAIGHT = 0.005, 0.1
# A share this close to 0 or to 1 is outside the transition.
EDGE = 1e-3


class Levels(Measure):
    """Each level's strength: the predictions' response to its analyzers, along the table's own.

    Where those analyzers are the table's, that is the mean strength of the level's modes.
    """

    name = "levels"
    version = 2
    any_network = True
    needs_states = True
    whole_table = True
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
        table, own = run.table, _own_levels(run.model)
        if np.isnan(
            known_values(table)
        ).any():  # a blank would pass for a feature that its item lacks
            return {}
        bases = _analyzers(run, (own if own else table).level_analyzers())
        counts = np.array([basis.shape[1] for basis in bases])
        # Averages over each level's analyzers, (analyzer, level). A level of groups that splits
        # nothing has none.
        mean = np.repeat(np.eye(len(counts)) / np.maximum(counts, 1), counts, axis=0)
        probe, mixed = _probe(run, np.hstack(bases), mean)
        response = table.values.T @ probe
        goal = np.sqrt(np.sum(response**2, axis=0) @ mean)
        present = goal > RESOLUTION * goal.max()
        goal = np.where(present, goal, np.nan)
        weights = np.nan_to_num(mean / goal)

        def strength(nets: Iterable[Net]) -> Array:
            paired = np.concatenate([net.project_diagonal(response, probe) for net in nets])
            return np.asarray(paired @ weights)

        def learned(run: Run) -> Array:
            return np.asarray(strength(map(run.at, run.chunks())) / goal)

        values = {"level_strength": strength(map(run.at, run.chunks()))}
        if table.observed is not None:  # held-out entries add to the goal, but are not trained
            return values
        spectrum = np.sqrt(np.sum((table.values.T @ mixed) ** 2, axis=0) @ mean)
        values["level_singular_value"] = spectrum * present
        if own:
            values["level_singular_value_theory"] = own.level_spectrum()
        fine, resolved_all = refine_snapshots(
            run, lambda run: _parts_for_crossings(run.time, learned(run))
        )
        shares, twin = learned(fine), Twin.of(run)
        falls = shares[0] > 1 + run.settings.record.cutoff  # and so has no rise to time
        times = np.where(resolved_all & ~falls, _half_time(fine.time[:, None], shares), np.nan)
        unproven = np.full((1, run.settings.modes), twin is None)
        if rises_from_error([run.problem], single_outcome(run), unproven).any():
            times[shares.min(axis=0) < 0] = np.nan
        values["level_t_half"] = times

        if twin:

            def exact(time: Array) -> Array:
                return strength(twin.at_times(time[chunk]) for chunk in run.chunks(len(time)))

            values["level_strength_theory"] = exact(run.time)
            times = _half_time_theory(fine.time, lambda time: exact(time) / goal, twin.error)
            values["level_t_half_theory"] = np.where(falls, np.nan, times)
        return values


def _own_levels(model: Model) -> Layered | None:
    """Return the model if it defines the levels itself, and None if they come from groups."""
    return model if isinstance(model, Layered) and not model.groups else None


def _has_derived_inputs(model: Model) -> bool:
    """Return whether the inputs are derived from the table's values, one for each item."""
    return model.autoassociate or bool(model.input_correlation)


def _analyzers(run: Run, bases: list[Array]) -> list[Array]:
    """Restrict each level's analyzers, (row, analyzer), to the rows that are shown.

    Where several rows ask about one item, each in another relation, an analyzer sums over them, and
    is orthogonal to the contrasts between relations.
    """
    table, shown = run.table, run.problem.task.frequencies > 0
    rows = len(table.values)
    items, relations = np.arange(rows), np.empty((rows, 0))
    if table.inputs is not None and not _has_derived_inputs(run.model):
        items, relations = _items_and_relations(table)
    n_items = items.max() + 1
    if n_items == rows and shown.all():
        return bases
    root = _span(shown * bases[0], np.empty((rows, 0)))
    taken = np.hstack([root, _span(shown * relations, root)])
    found = [root]
    for basis in (*bases[1:-1], np.eye(n_items)[items]):
        found.append(_span(shown * basis, taken))
        taken = np.hstack([taken, found[-1]])
    rows_of_an_item = shown.sum() / len(np.unique(items[shown[:, 0]]))
    return [basis * np.sqrt(rows_of_an_item) for basis in found]


def _items_and_relations(table: Table) -> tuple[Array, Array]:
    """Return the index of each row's item, and the (row, k) inputs that give its relation.

    The relation is what a row asks about its item, and is normally the context. Without a context
    it is the inputs that cut across the finest groups. That needs the other inputs, which stay
    within one group each, to give every row some input.
    """
    inputs = np.asarray(table.inputs)
    labels = table.groups[-1] if table.groups else [""] * len(inputs)
    group = np.unique(labels, return_inverse=True)[1]
    relations = np.empty((len(inputs), 0)) if table.context is None else table.context
    nested = np.array([len(set(group[column != 0])) <= 1 for column in inputs.T])
    if table.context is None and inputs[:, nested].any(axis=1).all():
        inputs, relations = inputs[:, nested], inputs[:, ~nested]
    return np.unique(np.column_stack([group, inputs]), axis=0, return_inverse=True)[1], relations


def _span(vectors: Array, taken: Array) -> Array:
    """Return an orthonormal basis of the part of `vectors` that is orthogonal to `taken`."""
    u, s, _ = np.linalg.svd(vectors - taken @ (taken.T @ vectors), full_matrices=False)
    return np.asarray(u[:, s > RESOLUTION * np.linalg.norm(vectors)])


def _probe(run: Run, analyzers: Array, mean: Array) -> tuple[Array, Array]:
    """Return each analyzer's weights on the items: to read the predictions, and to read Σyx.

    Both are the analyzer itself, unless the inputs are derived from the table. Then the first
    combines the inputs into a unit vector, on average over a level, and the second is each input's
    projection on that vector.
    """
    inputs = run.table.inputs
    if inputs is None or not _has_derived_inputs(run.model):
        return analyzers, analyzers
    if run.model.input_correlation:
        return np.linalg.solve(inputs.T, analyzers), inputs @ analyzers
    size = np.sqrt((mean > 0) @ (np.sum((inputs.T @ analyzers) ** 2, axis=0) @ mean))
    probe = analyzers / np.where(size > RESOLUTION * size.max(), size, np.inf)
    return probe, inputs @ (inputs.T @ probe)


def _first_half(learned: Array) -> Array:
    """Return the first row at which each column has reached ½, or -1 if it never does."""
    reached = learned >= 0.5
    return np.where(reached.any(axis=0), reached.argmax(axis=0), -1)


def _logit(shares: Array) -> Array:
    shares = np.clip(shares, EDGE, 1 - EDGE)
    return np.asarray(np.log(shares) - np.log1p(-shares))


def _parts_for_crossings(time: Array, learned: Array) -> Array:
    """Return the parts that each interval needs to locate the levels' crossings of ½."""
    after, parts = _first_half(learned), np.ones(len(time) - 1)
    for level in np.flatnonzero(after > 0):
        at = after[level]
        near = slice(max(at - 2, 0), at + 2)
        steps, gains = np.diff(time[near]), np.diff(_logit(learned[near, level]))
        straight = len(steps) == 3 and np.allclose(
            gains, gains[1] / steps[1] * steps, rtol=STRAIGHT, atol=0
        )
        if not straight and time[at] - time[at - 1] > SPAN * time[at]:
            parts[at - 1] = PARTS
    return parts


@np.errstate(divide="ignore", invalid="ignore")
def _half_time(time: Array, learned: Array) -> Array:
    """Return when each column of the shares `learned` first reaches ½.

    This interpolates the logit, along which the sigmoid of Eq. 6 is straight.
    """
    after = _first_half(learned)
    rows, columns = np.maximum([after - 1, after], 0), np.arange(len(after))
    early, late = np.broadcast_to(time, learned.shape)[rows, columns]
    below, above = _logit(learned[rows, columns])
    crossing = np.where(after > 0, early + (late - early) * below / (below - above), late)
    return np.where(after < 0, np.nan, crossing)


def _half_time_theory(time: Array, learned: Callable[[Array], Array], error: float) -> Array:
    """Return when a twin's levels reach ½, by narrowing a bracket around each crossing.

    `learned` gives the (time, level) shares at any times. The result is NaN where a share stays so
    near ½ that the twin's error could move the time.
    """

    def each(times: Array) -> Array:
        everywhere = learned(np.nan_to_num(times).ravel()).reshape(*times.shape, -1)
        return np.diagonal(everywhere, axis1=1, axis2=2)

    times, shares = time[:, None], learned(time)
    rises = _first_half(shares) >= 0
    for _ in range(ROUNDS):
        after = np.maximum(_first_half(shares), 0)
        rows, columns = np.maximum([after - 1, after], 0), np.arange(len(after))
        early, late = np.broadcast_to(times, shares.shape)[rows, columns]
        times = np.linspace(early, late, POINTS)
        shares = each(times)
    found = _half_time(times, shares)
    before, later = each(np.minimum(np.outer([1 - SHARP, 1 + SHARP], found), time[-1]))
    sharp = ((before < 0.5 - error / 2) | (found == 0)) & (later > 0.5 + error / 2)
    return np.where(rises & sharp, found, np.nan)
