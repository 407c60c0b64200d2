"""The items' hidden representations over time, as dendrograms and as paths in a plane (MDS)."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semdyn.arrays import Array
from semdyn.errors import InputError, keyed, suggest
from semdyn.figures.custom import finish, set_limits
from semdyn.figures.labels import name_points, tick_names, wrapped
from semdyn.figures.plot import Plot
from semdyn.figures.results import Grouping, Place, Results
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.slicing import PHASE_STARTS
from semdyn.figures.style import INK, PALETTE, panels, subtitle
from semdyn.figures.time_course import few_points
from semdyn.sweep.figure_list import DIAGRAMS, EPOCH, MAX_PANELS, TIME, FigureKeys
from semdyn.wording import number_text, short

# The most input patterns that are loaded, and the most items that are shown: in an automatic
# dendrogram, in automatic paths, and in a figure that is asked for.
_MAX_PATTERNS = 1024
_MAX_LEAVES, _MAX_PATHS, _MAX_ITEMS = 48, 64, 200
# By default, dendrograms show the ages at which the distances between the items have gone through
# these shares of their change in the first phase, and the end of each phase.
_EARLY_AGES = (0.2, 0.6)
_MAX_SNAPSHOTS = 400  # that are searched for those ages
_MAX_AGES = 6
_MAX_PATH_PANELS = 3
_TOO_MANY = keyed("that is over {most} panels. Choose fewer with `where`.", most=MAX_PANELS)


@dataclass(frozen=True, eq=False)
class _History:
    """The items' positions during one phase of one run."""

    point: str  # what tells its point from the figure's others, in words
    phase: str
    seed: int
    clock: str
    ages: Array  # (snapshot,), on a clock that runs on through the phases
    positions: Array  # (snapshot, item, unit or MDS axis)
    names: list[str]
    colours: list[str]  # empty if the items have no groups
    grouping: Grouping | None
    notes: list[str]  # the caption's sentences on items that are merged or left out


class _Age(NamedTuple):
    """What one panel shows: a history up to one of its snapshots."""

    history: _History
    snapshot: int

    @property
    def age(self) -> float:
        return float(self.history.ages[self.snapshot])

    @property
    def positions(self) -> Array:
        return np.asarray(self.history.positions[self.snapshot])

    @property
    def title(self) -> str:
        age = f"t = {number_text(self.age, 3)} τ"
        if self.history.clock == EPOCH:
            age = f"epoch {self.age:,.0f}"
        parts = self.history.point, short(self.history.phase), age.replace(" ", "\xa0")
        return wrapped(", ".join(filter(None, parts)), 28).replace("\xa0", " ")


def dendrograms(results: Results) -> Iterator[Plot]:
    """Draw the items' clustering at a few ages, in a sweep with groups, contexts or phases."""
    if "representation" not in results.trajectories or results.already_shown("dendrogram", ()):
        return
    keys = {*results.document, *results.document.get("data", {})}
    if keys.isdisjoint({"groups_from", "context_columns", "phases"}):
        return
    place = _centre(results, ())
    histories = _histories(results, "representation", place, most=_MAX_LEAVES)
    if histories and all(len(history.names) > 2 for history in histories):
        moments = _telling_moments(histories)
        yield _dendrogram_plot(moments, results.describe(place), FigureKeys(show=("dendrogram",)))


def mds_paths(results: Results) -> Iterator[Plot]:
    """Draw the items' paths, if `representations` was recorded with two axes or more."""
    if "mds_path" not in results.trajectories or results.trajectories.sizes["mds_axis"] < 2:
        return
    if results.already_shown("mds_paths", ()):
        return
    places: Sequence[Place] = [{}] if results.phases else few_points(results, _MAX_PATH_PANELS)
    centre = _centre(results, [dim for place in places for dim in place])
    moments = []
    for place in places:
        point = results.describe(place)
        moments += _ends(
            _histories(results, "mds_path", {**centre, **place}, point, most=_MAX_PATHS)
        )
    if moments:
        moments = [moments[index] for index in evenly_spaced(len(moments), _MAX_PATH_PANELS)]
        yield _paths_plot(moments, results.describe(centre), FigureKeys(show=("mds_paths",)))


def draw_diagram(
    name: str, sweeps: Mapping[str, Results], keys: FigureKeys
) -> tuple[Plot, Callable[[], pd.DataFrame]]:
    """Draw `dendrogram` or `mds_paths` as a user asks, with a function that gives its numbers."""
    as_trees = name == "dendrogram"
    rows, held = [], []
    for sweep, results in sweeps.items():
        if not as_trees and results.dataset.sizes["mds_axis"] < 2:
            raise InputError("paths need two MDS axes. Record representations with dimensions: 2.")
        results_places = results.places(keys.panels)
        if len(results_places) > MAX_PANELS:
            raise InputError(_TOO_MANY, key="panels")
        centre = _centre(results, keys.panels)
        if centre:
            held.append(results.describe(centre) + (f" in {sweep}" if sweep else ""))
        for place in results_places:
            point = ", ".join(
                filter(None, (sweep, results.describe(_without_phase(results, place))))
            )
            histories = _histories(results, DIAGRAMS[name], {**centre, **place}, point, keys.x)
            histories = [history for history in histories if len(history.names) > as_trees]
            if histories and keys.ages:
                rows.append([_moment_at(histories, age) for age in keys.ages])
            elif histories:
                rows.append(_telling_moments(histories) if as_trees else _ends(histories))
    moments = [moment for row in rows for moment in row]
    if not moments:
        fix = keyed("Choose other points or more items with `where`, or train more.")
        raise InputError(f"{name} has nothing to show here. " + fix)
    if len(moments) > MAX_PANELS:
        raise InputError(_TOO_MANY)
    columns = len(rows[0]) if len(rows) > 1 and len({*map(len, rows), 1}) == 2 else None
    draw = _dendrogram_plot if as_trees else _paths_plot
    plot = draw(moments, "; ".join(held), keys, columns)
    plot = replace(plot, name=keys.stem, title=keys.title if keys.title else plot.title)
    return plot, partial(_distance_table if as_trees else _path_table, moments)


# Loading


def _centre(results: Results, free: Sequence[str]) -> Place:
    """Return where to hold all axes but the `free` ones and the phase."""
    return results.centre([*free, "phase"] if results.phases else free)


def _without_phase(results: Results, place: Place) -> Place:
    return {dim: at for dim, at in place.items() if dim != "phase" or not results.phases}


def _histories(
    results: Results,
    variable: str,
    place: Place,
    point: str = "",
    clock: str = "",
    *,
    most: int = _MAX_ITEMS,
) -> list[_History]:
    """Load each phase of a point's first run that is done, unless `place` names a phase or seed."""
    places = [place]
    if results.phases and "phase" not in place:
        places = [{**place, "phase": phase} for phase in range(len(results.phases))]
    count = results.trajectories.sizes["item"]
    patterns = evenly_spaced(count, _MAX_PATTERNS)
    histories: list[_History] = []
    for at in places:
        runs = results.runs(at, [variable, TIME, EPOCH], seeds=1, item=patterns)
        if not runs[variable].count():
            continue
        run = runs.isel(seed=0, missing_dims="ignore")
        if (
            histories and int(run["seed"]) != histories[0].seed
        ):  # that run ended in an earlier phase
            break
        values = run[variable].transpose("snapshot", "item", ...)
        filled = [values.notnull().any(set(values.dims) - {dim}).values for dim in values.dims]
        positions = values.values[np.ix_(*filled)]
        finite = np.isfinite(positions).all(axis=(1, 2))
        if not finite.any():
            continue
        positions = positions[finite]

        has_epochs = EPOCH in run and "snapshot" in run[EPOCH].dims and bool(run[EPOCH].count())
        if not clock:
            clock = EPOCH if has_epochs else TIME
        if clock == EPOCH and not has_epochs:
            raise InputError(keyed("the flow has no epochs. Use `x: time`."), key="x")
        ages = run[clock].values[filled[0]][finite]
        if len(places) > 1:
            ages = ages + float(run[PHASE_STARTS[clock]])

        names = tick_names(values.isel(item=filled[1]), "item")
        items, notes = np.arange(len(names)), []
        if "context_columns" in results.document.get("data", {}):
            items, names = _distinct_items(positions, names)
        if len(items) < positions.shape[1]:
            notes.append("Patterns that this layer cannot tell apart are one item.")
        shown = evenly_spaced(len(items), most)
        if len(shown) < len(items) or len(patterns) < count:
            notes.append(f"It shows {len(shown)} of the items.")
        items = items[shown]
        grouping = Grouping.at(results, {dim: at[dim] for dim in at if dim != "seed"})
        history = _History(
            point=point,
            phase=results.phases[at["phase"]] if results.phases else "",
            seed=int(run["seed"]),
            clock=clock,
            ages=ages,
            positions=positions[:, items],
            names=[names[index] for index in shown],
            colours=grouping.colours(patterns[filled[1]][items]) if grouping else [],
            grouping=grouping,
            notes=notes,
        )
        histories.append(history)
    return histories


# Choosing ages


def _ends(histories: Sequence[_History]) -> list[_Age]:
    return [_Age(history, len(history.ages) - 1) for history in histories]


def _moment_at(histories: Sequence[_History], age: float | str) -> _Age:
    """Return the snapshot nearest to an age, or the end of a phase. A tie goes to the earlier."""
    ends = _ends(histories)
    if isinstance(age, str):
        named = {"end": ends[-1]} | {end.history.phase: end for end in ends if end.history.phase}
        if age not in named:
            raise InputError(f"{age} is no number and no phase. {suggest(age, named)}", key="ages")
        return named[age]
    if not 0 <= age <= 1.005 * ends[-1].age:  # a title's age is rounded
        clock, last = histories[0].clock, ends[-1].age
        fix = f"Use ages from 0 to {last:.6g}, or end."
        raise InputError(f"the run has no {clock} {age:g}. {fix}", key="ages")
    distances = [np.abs(history.ages - age) for history in histories]
    nearest = int(np.argmin([each.min() for each in distances]))
    return _Age(histories[nearest], int(distances[nearest].argmin()))


def _telling_moments(histories: Sequence[_History]) -> list[_Age]:
    """Return a few moments between which the distances between the items change."""
    first = histories[0]
    snapshots = evenly_spaced(len(first.ages), _MAX_SNAPSHOTS)
    distances = np.array([_distances(state) for state in first.positions[snapshots]])
    change = np.cumsum(np.linalg.norm(np.diff(distances, axis=0, prepend=distances[:1]), axis=1))
    early = snapshots[np.searchsorted(change, change[-1] * np.array(_EARLY_AGES))]
    moments: list[_Age] = []
    for moment in (*(_Age(first, snapshot) for snapshot in early.tolist()), *_ends(histories)):
        if not moments or not np.array_equal(moment.positions, moments[-1].positions):
            moments.append(moment)
    return [moments[index] for index in evenly_spaced(len(moments), _MAX_AGES)]


def _distances(positions: Array) -> Array:
    """Return the Euclidean distance of each pair of (item, unit) positions, as SciPy's `pdist`."""
    from scipy.spatial.distance import pdist  # slow to load, and few sweeps need it

    return np.asarray(pdist(positions))


# Drawing


def _dendrogram_plot(
    moments: Sequence[_Age], held: str, keys: FigureKeys, columns: int | None = None
) -> Plot:
    height = max(1.7, 0.6 + 0.12 * max(len(moment.history.names) for moment in moments))
    width = keys.size[0] if keys.size else None
    figure, grid = panels(len(moments), columns=columns, height=height, width=width, sharex=True)
    for axes, moment in zip(grid, moments, strict=True):
        names = [short(name) for name in moment.history.names]
        colours = moment.history.colours if moment.history.colours else [INK] * len(names)
        _draw_tree(axes, _distances(moment.positions), names, colours)
        axes.set(title=moment.title, xlabel="distance")
        axes.tick_params(labelbottom=True)
    grid[0].set_xlim(left=0)
    lead = "clustered by their mean Euclidean distance."
    if not keys.ages and len(moments) > 1:
        lead += " The ages are those at which the distances have gone through 20%, 60% and all of "
        lead += "their change"
        later = any(moment.history.phase != moments[0].history.phase for moment in moments)
        lead += (
            " in the first phase, and the ends of later phases that change them." if later else "."
        )
    caption = _finish(figure, grid, moments, held, keys, lead)
    title = "Hidden representations, clustered"
    return Plot("dendrogram", title, caption, figure, shows=("dendrogram",))


def _paths_plot(
    moments: Sequence[_Age], held: str, keys: FigureKeys, columns: int | None = None
) -> Plot:
    width = keys.size[0] if keys.size else None
    height = 2.8 if len(moments) < 3 else 2.1
    figure, grid = panels(len(moments), columns=columns, height=height, width=width)
    paths = [history.positions[: snapshot + 1, :, :2] for history, snapshot in moments]
    for axes, moment, own in zip(grid, moments, paths, strict=True):
        draw_paths(axes, own, colours=moment.history.colours)
        axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2", title=moment.title)
    corners = np.concatenate([axes.dataLim.get_points() for axes in grid])
    for axes in grid:  # so that all panels have one scale
        axes.update_datalim(corners)
        if keys.xlim or keys.ylim:
            axes.set_adjustable("box")
    lead = (
        "from the start (+) to the panel's age (dot), in a classical MDS embedding of the whole "
        f"{'phase' if moments[0].history.phase else 'run'}. Items that differ only along further "
        "axes coincide. Names are given where they fit."
    )
    caption = _finish(figure, grid, moments, held, keys, lead)
    for axes, moment, own in zip(grid, moments, paths, strict=True):  # once the layout is known
        _name_ends(axes, own, moment.history.names)
    return Plot(
        "mds_paths", "Hidden representations over time", caption, figure, shows=("mds_paths",)
    )


def _finish(
    figure: Figure,
    grid: Sequence[Axes],
    moments: Sequence[_Age],
    held: str,
    keys: FigureKeys,
    lead: str,
) -> str:
    """Add a figure's legend, subtitle and the user's options, and return its caption."""
    histories = [moment.history for moment in moments]
    grouping = histories[-1].grouping
    shown = {colour for history in histories for colour in history.colours}
    handles = [line for line in grouping.handles() if line.get_color() in shown] if grouping else []
    set_limits(grid, keys)
    finish(figure, [grid], handles, keys)
    subtitle(figure, held)
    seeds = {history.seed for history in histories}
    runs = f"seed {seeds.pop()}" if len(seeds) == 1 else "one run for each panel"
    sentences = [f"The items' hidden activities in {runs}, {lead}"]
    if any(not isinstance(age, str) for age in keys.ages):
        sentences.append("Each panel is the snapshot nearest to the age that was asked for.")
    sentences += dict.fromkeys(note for history in histories for note in history.notes)
    if held:
        sentences.append(f"Held fixed: {held}.")
    return " ".join(sentences)


def _draw_tree(axes: Axes, distances: Array, names: Sequence[str], colours: Sequence[str]) -> None:
    from scipy.cluster import hierarchy  # slow to load, and few sweeps need it

    links = hierarchy.linkage(distances, "average", optimal_ordering=True)
    tree = hierarchy.dendrogram(links, no_plot=True)
    leaves = hierarchy.leaves_list(links).tolist()
    for positions, heights in zip(tree["icoord"], tree["dcoord"], strict=True):
        rows = (np.array(positions) - 5) / 10  # SciPy puts its leaves at 5, 15, 25, …
        axes.plot(heights, rows, color=INK, linewidth=0.8, gid="link")
    axes.set_yticks(range(len(names)), [names[leaf] for leaf in leaves])
    for text, leaf in zip(axes.get_yticklabels(), leaves, strict=True):
        text.set_color(colours[leaf])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)


def draw_paths(
    axes: Axes, paths: Array, names: Sequence[str] = (), colours: Sequence[str] = ()
) -> None:
    """Draw (snapshot, item, 2) paths, named at their ends. By default neighbours share a colour."""
    count = paths.shape[1]
    if not colours:
        items_per_colour = math.ceil(count / len(PALETTE))
        colours = [PALETTE[item // items_per_colour] for item in range(count)]
    for item in range(count):
        axes.plot(*paths[:, item].T, color=colours[item], marker="o", markevery=[-1], gid="path")
    axes.plot(*paths[0].T, "+", color=INK, markersize=4, markeredgewidth=0.5)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.16)
    if names:
        _name_ends(axes, paths, names)


def _name_ends(axes: Axes, paths: Array, names: Sequence[str]) -> None:
    """Name the ends of paths. The names keep clear of eight points on each step of each path."""
    shares = np.linspace(0, 1, 8)[:, None, None, None]
    on_paths = paths[:-1] + shares * np.diff(paths, axis=0)
    name_points(axes, paths[-1], names, avoid=on_paths.reshape(-1, 2))


def _distinct_items(activity: Array, names: Sequence[str]) -> tuple[Array, list[str]]:
    """Merge the input patterns that have the same activity at both the first and last snapshot.

    Such patterns are one item in several contexts. `activity` is (snapshot, pattern, unit). Returns
    the position of each item's first pattern, and the items' names.
    """
    same = np.eye(len(names), dtype=bool)
    first, last = (_distances(state) for state in activity[[0, -1]])
    near = (first <= 1e-9 * first.max(initial=0)) & (last <= 1e-9 * last.max(initial=0))
    same[np.triu_indices(len(names), 1)] = near
    first_equal = same.argmax(axis=0)
    items = np.unique(first_equal)
    return items, [_joint_name(names, first_equal == item) for item in items]


def _joint_name(names: Sequence[str], merged: Array) -> str:
    """Name the patterns that are `merged`, by the words that they all have and no other has all of.

    Words that occur in every name say nothing. Without such words, the first name stands for all.
    """
    members = np.flatnonzero(merged).tolist()
    if len(members) == 1:
        return names[members[0]]
    words = [re.findall(r"[^\s+,:/]+", name) for name in names]
    common = set(words[members[0]]).intersection(*(words[member] for member in members))
    common -= common.intersection(*words)
    if common and sum(common <= set(own) for own in words) == len(members):
        return " ".join(word for word in words[members[0]] if word in common)
    return f"{short(names[members[0]], 18)} + {len(members) - 1} more"


# The numbers


def _panel_columns(number: int, moment: _Age) -> dict[str, object]:
    history = moment.history
    return {"panel": number, **({"phase": history.phase} if history.phase else {})}


def _distance_table(moments: Sequence[_Age]) -> pd.DataFrame:
    """Return the distance of each pair of items, in each panel."""
    tables = []
    for number, moment in enumerate(moments, 1):
        names = np.array(moment.history.names)
        one, other = np.triu_indices(len(names), 1)
        columns = {
            moment.history.clock: moment.age,
            "item": names[one],
            "other_item": names[other],
            "distance": _distances(moment.positions),
        }
        tables.append(pd.DataFrame(_panel_columns(number, moment) | columns))
    return pd.concat(tables, ignore_index=True)


def _path_table(moments: Sequence[_Age]) -> pd.DataFrame:
    """Return every point of every path, in each panel."""
    tables = []
    for number, moment in enumerate(moments, 1):
        history, count = moment.history, moment.snapshot + 1
        columns = {
            history.clock: np.repeat(history.ages[:count], len(history.names)),
            "item": history.names * count,
            "mds_1": history.positions[:count, :, 0].ravel(),
            "mds_2": history.positions[:count, :, 1].ravel(),
        }
        tables.append(pd.DataFrame(_panel_columns(number, moment) | columns))
    return pd.concat(tables, ignore_index=True)
