"""The options of one figure, as `semdyn plot` and a sweep file's `figures` give them."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from semdyn.errors import InputError, keyed, suggest
from semdyn.keys import declared, given, key
from semdyn.measures.user import DIMS
from semdyn.sweep.names import DIMENSIONS
from semdyn.sweep.schema import bare
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.values import read_keys, readers_of
from semdyn.sweep.where import NAMED, key_in, matches, text_in
from semdyn.usercode import UserFunction, names_function

TIME, EPOCH, VARIABLE = "time", "epoch", "variable"
# The figures of hidden representations that `show` may name, and the variable that each is made of.
DIAGRAMS = {"dendrogram": "representation", "mds_paths": "mds_path"}
MAX_FIGURES, MAX_SHOWN, MAX_PANELS, MAX_COLOURS, MAX_MEANS = 50, 12, 24, 200, 2_000_000
_NAME = re.compile(r"[\w-]{1,100}")
_NO_X = keyed("is missing. Name an axis, or use `x: time`.")


@dataclass(frozen=True, kw_only=True)
class FigureKeys:
    """The options of one figure."""

    show: tuple[str, ...] = key(
        (),
        "Variables, or functions of the dataset as `file.py:name`. Each gets a panel. "
        "Or one of `dendrogram` and `mds_paths`.",
    )
    x: str = key(
        "", "The horizontal axis: `time`, `epoch`, an axis, `seed`, or a dimension like `mode`."
    )
    by: tuple[str, ...] = key(
        (),
        "An axis to show by colour, and one of two values to show by open markers. "
        "`variable` puts all of `show` into one panel.",
    )
    y: str = key("", "The vertical axis of a heat map.")
    panels: tuple[str, ...] = key((), "Axes whose values each get a panel.")
    where: tuple[str, ...] = key((), "What to select, such as `depth=2` or `eps0=1e-16..1e-4`.")
    contour: tuple[float | Literal["none"], ...] = key(
        (),
        "The values of a heat map's contour lines, or `none`. By default `refine.level`, or else "
        "halfway up its colours.",
    )
    xscale: Literal["auto", "linear", "log"] = key("auto", "The scale of the horizontal axis.")
    yscale: Literal["auto", "linear", "log"] = key("auto", "The scale of the values.")
    xlim: tuple[float, ...] = key((), "The two ends of the horizontal axis.")
    ylim: tuple[float, ...] = key((), "The two ends of the vertical axis.")
    ages: tuple[float | str, ...] = key(
        (),
        "For `dendrogram` and `mds_paths`: epochs, or times for `flow` or with `x: time`. "
        "`end` and a phase's name stand for their last snapshots.",
    )
    size: tuple[float, ...] = key((), "The width in inches, and perhaps the height.", ge=1, le=40)
    xlabel: str = key("", "The label of the horizontal axis. In labels, `$…$` is maths.")
    ylabel: tuple[str, ...] = key((), "The label of the vertical axis, or one for each variable.")
    barlabel: tuple[str, ...] = key((), "The same for the colour bar of a heat map.")
    legend: tuple[str, ...] = key((), "Labels for the legend's entries, from the first on.")
    title: str = key("", "The title in the caption.")
    name: str = key("", "The name of its files in a report.")

    @classmethod
    def read(cls, raw: Mapping[str, Any]) -> Self:
        """Read options. Lists may be text with commas, and `where` may be a mapping."""
        options = {name: value for name, value in raw.items() if value is not None}
        for name in ("show", "by", "panels", "contour", "xlim", "ylim", "ages", "size"):
            if isinstance(options.get(name), str):
                options[name] = [part.strip() for part in options[name].split(",")]
        where = options.get("where")
        if isinstance(where, Mapping):
            texts = (
                ",".join(map(str, np.array(value, dtype=object).flat)) for value in where.values()
            )
            options["where"] = [f"{name}={text}" for name, text in zip(where, texts, strict=True)]
        readers = readers_of(declared(cls))
        values: dict[str, Any] = {}
        for name, value in options.items():  # a list is never an axis here
            takes_list = isinstance(getattr(cls, str(name), None), tuple)
            values |= read_keys({name: value}, readers, "", axes=takes_list)
        keys = cls(**values)
        by, panels = (tuple(map(bare, names)) for names in (keys.by, keys.panels))
        keys = replace(keys, x=bare(keys.x), y=bare(keys.y), by=by, panels=panels)
        keys._check_form()
        return keys

    @property
    def axes(self) -> list[tuple[str, str]]:
        """Each option that names an axis, with that axis."""
        roles = {"x": [self.x], "by": self.by, "y": [self.y], "panels": self.panels}
        return [(option, axis) for option, axes in roles.items() for axis in axes if axis]

    @property
    def names(self) -> list[str]:
        """The names of the variables that it shows. A function gives its own name to its result."""
        return [entry.rpartition(":")[2] for entry in self.show]

    @property
    def stem(self) -> str:
        """The name of its files."""
        if self.name:
            return self.name
        return "-".join([self.names[0], *(axis for _, axis in self.axes)])[:100]

    def _check_form(self) -> None:
        axes = [axis for _, axis in self.axes]
        diagram = len(self.show) == 1 and self.show[0] in DIAGRAMS
        two_ends = "takes two different numbers, as in 0,10."
        faults = {
            "show": (not self.show, keyed("is missing. Name a variable, as in `show: t_half`.")),
            "x": (not self.x and not diagram, _NO_X),
            "by": (len(self.by) > 2, keyed("takes two axes at most. Give others to `panels`.")),
            "y": (self.y and self.by, keyed("a heat map has no `by`. Use `panels` for that axis.")),
            "contour": (self.contour and not self.y, keyed("is for a heat map. Add `y`.")),
            "barlabel": (self.barlabel and not self.y, keyed("is for a heat map. Use `ylabel`.")),
            "ages": (self.ages and not diagram, keyed("is for `show: dendrogram` or mds_paths.")),
            "xlim": (self.xlim and not len(self.xlim) == len({*self.xlim}) == 2, two_ends),
            "ylim": (self.ylim and not len(self.ylim) == len({*self.ylim}) == 2, two_ends),
            "size": (len(self.size) > 2, "takes a width and a height in inches, as in 3.4,2.5."),
            "name": (self.name and not _NAME.fullmatch(self.name), "use letters, digits, - and _."),
        }
        for option, (fault, message) in faults.items():
            if fault:
                raise InputError(message, key=option)
        if not len(set(self.names)) == len(self.names) <= MAX_SHOWN:
            raise InputError(f"takes up to {MAX_SHOWN} variables, each once.", key="show")
        for option, axis in self.axes:
            if option == "x":
                continue
            if axes.count(axis) > 1:
                raise InputError(f"{axis} is used twice. Keep one.", key=option)
            if axis == TIME:
                raise InputError(keyed("time can only be `x`."), key=option)

    def diagram(self, variables: Collection[str]) -> str | None:
        """Return which of `DIAGRAMS` it shows, if any. A variable of that name comes first."""
        name, *others = self.show
        return name if name in DIAGRAMS and name not in variables and not others else None

    def clock(self, axes: Collection[str]) -> str | None:
        """Return `time` or `epoch` if `x` is one of them, and is not one of a sweep's own axes."""
        return self.x if self.x in (TIME, EPOCH) and self.x not in axes else None

    def check(self, variables: Mapping[str, Sequence[str]], axes: Collection[str]) -> None:
        """Refuse names that a sweep lacks. `variables` gives each one's dimensions within a run."""
        clocks = [TIME, EPOCH] if "snapshot" in variables.get(EPOCH, ()) else [TIME]
        if self.clock(axes) not in (*clocks, None):
            raise InputError(keyed("only gd and sgd have epochs. Use `x: time`."), key="x")
        diagram = self.diagram(variables)
        if diagram:
            self._check_diagram(diagram, variables, axes)
            return
        for name in self.names:
            if name in DIAGRAMS and name not in variables:
                raise InputError(f"{name} needs a figure of its own.", key="show")
            if name not in variables:
                fix = (
                    f"{suggest(name, [*variables, *DIAGRAMS])} Further measures need record.extra."
                )
                raise InputError(f"there is no variable {name}. {fix}", key="show")
        if not self.x:
            raise InputError(_NO_X, key="x")

        inner = {name: [dim for dim in variables[name] if dim != "snapshot"] for name in self.names}
        for name, dims in inner.items():
            if "snapshot" in variables[name]:
                dims += clocks
        known = dict.fromkeys([*axes, "seed", *(dim for dims in inner.values() for dim in dims)])
        for option, axis in self.axes:
            if axis == EPOCH and axis not in axes and option != "x":
                raise InputError(keyed("epoch can only be `x`."), key=option)
            if axis not in known and (option, axis) != ("by", VARIABLE):
                # The nearest name to a clock would be some unrelated axis, so all are listed.
                fix = suggest("" if axis in (TIME, EPOCH) else axis, known)
                raise InputError(f"{self.names[0]} does not vary along {axis}. {fix}", key=option)
            for name, dims in inner.items():
                if option in ("x", "y") and axis not in (*axes, "seed", *dims):
                    fault = f"{name} does not vary along {axis}. Give it a figure of its own."
                    raise InputError(fault, key="show")

    def _check_diagram(self, name: str, variables: Collection[str], axes: Collection[str]) -> None:
        if DIAGRAMS[name] not in variables:
            fix = "Add representations to record.extra, and run the sweep again."
            raise InputError(f"{name} needs the hidden activities. {fix}", key="show")
        if self.x and not self.clock(axes):
            fix = keyed("Leave it out, or give the axis to `panels`.")
            raise InputError(
                f"for {name} it is the unit of the ages, time or epoch. " + fix, key="x"
            )
        for option in given(self).keys() & {"by", "y", "xscale", "yscale"}:
            raise InputError(f"does not apply to {name}. Leave it out.", key=option)
        for axis in set(self.panels) - {*axes, "seed"}:
            fix = suggest(axis, [*axes, "seed"])
            raise InputError(f"{name} does not vary along {axis}. {fix}", key="panels")

    def check_sizes(self, sizes: Mapping[str, int]) -> None:
        """Refuse more than a figure can show. `sizes` are the lengths of the axes, if known."""
        sizes = dict.fromkeys((TIME, EPOCH), sizes.get("snapshot", 1)) | dict(sizes)
        lengths = {axis: sizes.get(axis, 1) for _, axis in self.axes}
        if self.by[1:] and lengths[self.by[1]] > 2:
            fix = keyed("Choose two with `where`, or give it to `panels`.")
            raise InputError(f"{self.by[1]} has more than two values. " + fix, key="by")
        rows = 1 if VARIABLE in self.by else len(self.show) * max(len(self.ages), 1)
        for what, count, most in (
            ("panels", rows * math.prod(lengths[axis] for axis in self.panels), MAX_PANELS),
            ("colours", lengths[self.by[0]] if self.by else 1, MAX_COLOURS),
            ("means", math.prod(lengths.values()), MAX_MEANS),
        ):
            if count > most:
                fix = keyed("Choose fewer with `where`.")
                raise InputError(f"that is {count:,} {what}, and the limit is {most:,}. " + fix)


def read_figures(raw: Any) -> list[FigureKeys]:
    """Read the value of a sweep file's `figures`."""
    entries = raw if isinstance(raw, list | tuple) else [raw]
    if len(entries) > MAX_FIGURES or not all(isinstance(entry, Mapping) for entry in entries):
        fix = f"list up to {MAX_FIGURES}, as in figures: [{{show: loss, x: time, by: eps0}}]."
        raise InputError(fix, key="figures")
    figures: list[FigureKeys] = []
    for number, entry in enumerate(entries, 1):
        try:
            figures.append(FigureKeys.read(entry))
            if figures[-1].stem in [figure.stem for figure in figures[:-1]]:
                raise InputError(f"two figures are called {figures[-1].stem}. Give one a name.")
        except InputError as error:
            raise InputError(f"number {number}: {error}", key="figures") from None
    return figures


def with_figures(sweep: Sweep, folder: Path) -> Sweep:
    """Check a sweep's figures, and add the source of the functions that they show."""
    code = {}
    for number, keys in enumerate(read_figures(sweep.document.get("figures", [])), 1):
        try:
            for entry in filter(names_function, keys.show):
                code[entry] = UserFunction.read(entry, folder).code.to_texts()
            _check_against(keys, sweep)
        except InputError as error:
            raise InputError(f"number {number}: {error}", key="figures") from None
    return replace(sweep, figure_code=code) if code else sweep


def _check_against(keys: FigureKeys, sweep: Sweep) -> None:
    """Refuse a figure that the sweep could never give, as far as that is known without results."""
    own = [n for n in sweep.document.get("record", {}).get("extra", {}) if names_function(n)]
    stems = tuple(f"{name.rpartition(':')[2]}_" for name in own)
    variables: dict[str, Sequence[str]] = {name: v.dims for name, v in sweep.variables.items()}
    if any(point.settings.train.algorithm != "flow" for point in sweep.points):
        variables.setdefault(EPOCH, ["snapshot"])
    for entry, name in zip(keys.show, keys.names, strict=True):
        if names_function(entry):  # it may make any dimension
            variables[name] = [axis for _, axis in keys.axes]
        elif name not in variables and f"{name}_".startswith(stems):  # only its runs will tell
            variables[name] = [*DIMS, *(f"{name}_dim{number}" for number in range(1, 9))]

    values: dict[str, list[Any]] = {"seed": list(sweep.seeds)}
    for point in sweep.points:
        for name, value in point.coordinates.items():
            values.setdefault(name, []).append(value)
    axes = {name: list(axis) for dimension in sweep.dimensions for name, axis in dimension.items()}
    values = {name: list(dict.fromkeys(found)) for name, found in values.items()} | axes
    keys.check(variables, [*axes, *(name for name, found in values.items() if len(found) > 1)])
    for dimension in sweep.dimensions:
        both = [pair for pair in keys.axes if pair[1] in dimension]
        if len(both) > 1:
            (_, first), (option, second) = both[:2]
            raise InputError(f"{second} moves with {first}. Keep one of them.", key=option)

    for dim, size in sweep.sizes.items():
        start = 0 if dim in ("snapshot", "level") else 1
        if dim not in axes:  # a user's axis may have the name of a dimension that is not in use
            values[dim] = list(range(start, start + size))
    # Only the tables and the runs know these values.
    diagram = keys.diagram(variables)
    shown = [DIAGRAMS[diagram]] if diagram else keys.names
    unknown = {*sweep.fixed, *(dim for name in shown for dim in variables[name])} - {*values}
    unknown |= {"group", *NAMED, *(f"{dim}_name" for dim in DIMENSIONS)}
    _check_where(keys, sweep, values, unknown - {*axes})


def _check_where(
    keys: FigureKeys, sweep: Sweep, values: Mapping[str, list[Any]], unknown: Collection[str]
) -> None:
    """Refuse a `where` that selects nothing, or leaves too much. `values` are each key's."""
    sizes = {name: len(found) for name, found in values.items()}
    for condition in keys.where:
        name, text = key_in(condition), text_in(condition)
        try:
            if "=" not in condition:
                raise ValueError("write it as {key: value}, {key: [a, b]} or {key: low..high}.")
            if name not in (*values, *unknown):
                raise ValueError(f"there is no such key. {suggest(name, values)}")
            found = [np.inf if value == "inf" else value for value in values.get(name, ())]
            count = 1 if name in unknown else int(matches(np.array(found), text).sum())
        except ValueError as error:
            raise InputError(f"{condition}: {error}", key="where") from None
        together = next((group for group in sweep.dimensions if name in group), [name])
        sizes |= {key.removesuffix("_name"): count for key in together}
    keys.check_sizes(sizes)
