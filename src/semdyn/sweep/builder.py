"""The point for the keys of one cell, or the reason why that cell is impossible."""

import json
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from semdyn.data import Model
from semdyn.data.user_model import UserModel
from semdyn.engine.training.phase import keeps_basis, layout_of
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.start import STARTS
from semdyn.errors import InputError
from semdyn.fingerprint import agree
from semdyn.keys import given, rounded
from semdyn.measures import AUTOMATIC, EXTRAS, Measure, Variable, core
from semdyn.measures.user import UserMeasure
from semdyn.sweep import draws, guards
from semdyn.sweep.auto import Expectation, for_whole_table, resolve, worth_keeping
from semdyn.sweep.conditions import CONDITIONS, Keys, canonical, meaningful
from semdyn.sweep.own_starts import OwnStarts
from semdyn.sweep.point import Described, Point, digest
from semdyn.sweep.registry import Registry, measure_class

# Coordinates of every summary, whether the sweep gives them or not.
STANDING = ("depth", "hidden", "init", "algorithm", "learning_rate", "t_max", "modes", "cutoff")
# The models that are held for later cells. Each has its spectrum, and perhaps its table.
KEPT_SOURCES = 1024


@dataclass(frozen=True, eq=False)
class _Source:
    model: Model
    described: Described
    id: str  # its points' `data_id`
    expect: Expectation
    derived: dict[str, Any]

    @cached_property
    def value_range(self) -> tuple[float, float]:
        self.model.check_room()
        values = self.model.table(0).values
        return values.min(), values.max()


@dataclass
class Gathered:
    """What the points of a sweep have in common."""

    inputs: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=lambda: dict(core.VARIABLES))
    sizes: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the keys and measures that applied anywhere
    draws: dict[str, dict[str, float]] = field(default_factory=dict)  # of own code
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def add(self, other: Self) -> None:
        """Take in what further points have."""
        self.inputs |= other.inputs
        self.variables |= other.variables
        self.used |= other.used
        self.draws |= other.draws
        self._widen(other.sizes)

    def _widen(self, sizes: Mapping[str, int]) -> None:
        for dim, size in sizes.items():
            self.sizes[dim] = max(size, self.sizes.get(dim, 0))

    def declare(self, model: Model, settings: Settings, measures: list[Measure]) -> int:
        """Note a point's variables and sizes. Returns how many numbers one of its runs stores."""
        (n_items, n_features), n_inputs = model.shape, model.n_inputs
        sizes = {
            "snapshot": settings.record.snapshots,
            "mode": settings.modes,
            "item": n_items,
            "feature": n_features,
            "input": n_inputs or 0,
            "unit": max(settings.network.widths, default=0) or n_inputs or n_items,
        }
        for measure in measures:
            sizes |= measure.sizes(model, settings)
        if (label := (*sizes.values(), *map(repr, measures))) not in self._numbers:
            variables = dict(core.VARIABLES)
            for measure in measures:
                variables |= measure.variables
            for own in (m for m in measures if isinstance(m, UserMeasure)):  # its name wins
                variables.pop(own.function.rpartition(":")[2], None)
            counts = {n: math.prod(sizes[dim] for dim in v.dims) for n, v in variables.items()}
            self.variables |= {name: variables[name] for name in counts if counts[name]}
            self._numbers[label] = sum(counts.values())
            self._widen(sizes)
        return self._numbers[label]

    def check_all_used(self, keys: Iterable[str], measures: Iterable[str]) -> None:
        """Refuse a key or a measure that applied to no point. A phase's key has its path."""
        for path in keys:
            if path not in self.used:
                name = path.rpartition(".")[2]
                need = CONDITIONS[name].needs if name in CONDITIONS else "another data model"
                raise InputError(f"applies to no point: it needs {need}. Or remove it.", key=path)
        for name in measures:
            if f"extra.{name}" not in self.used:
                raise InputError(
                    f"{name} applies to no point: it needs {measure_class(name).needs}.",
                    key="extra",
                )


@dataclass
class Builder:
    """Builds the points of one sweep."""

    registry: Registry
    phased: bool = False  # whether the sweep has phases
    gathered: Gathered = field(default_factory=Gathered)
    _sources: dict[str, _Source] = field(default_factory=dict)
    _names: dict[str, Any] = field(default_factory=dict)  # of items and features, by `data_id`
    _own_measures: dict[str, tuple[Measure, Described]] = field(default_factory=dict)
    _starts: OwnStarts = field(default_factory=OwnStarts)

    def point(
        self, data: Keys, others: Keys, options: Mapping[str, Keys], previous: Point | None = None
    ) -> Point:
        """The point for a cell's `data` keys, its other keys, and each measure's options."""
        source, keys = self._source(data), canonical(meaningful(others))
        model, expect = source.model, source.expect
        asked = guards.with_rtol(Settings.of(keys), chosen="rtol" in keys)
        asked = guards.with_possible_modes(asked, expect)
        auto = [name for name, value in _values(asked).items() if value == "auto"]
        start = None
        if previous:
            guards.check_same_shape(previous.task_shape, expect.task)
            guards.check_same_order(self._names[previous.data_id], model.names)
            if "hidden" in previous.auto and not previous.first.start:
                guards.check_room(previous.settings, expect)
            asked = replace(asked, network=previous.settings.network)
            auto += ["init_std"] * ("init_std" in previous.auto)
        elif asked.network.init not in STARTS:
            own, asked = self._starts.fit(asked, keys, model, expect, self.registry)
            start, auto = Described.of(own, self.gathered.inputs), [*auto, "init_std"]
        asked = guards.with_widths(asked)
        guards.check_network(asked, expect)
        guards.check_objective(asked, lambda: source.value_range)
        settings, whole_table = resolve(asked, expect, first=not previous), False
        timed = "t_max" in auto and asked.train.epochs is None
        if timed and self._reads_whole_table(options, model, settings):
            usual, spaced = settings, "spacing" in keys
            settings = for_whole_table(usual, expect, first=not previous, spacing_given=spaced)
            whole_table = settings is not usual
        before = previous.layout if previous else None
        data_seed = data.get("data_seed") if model.seeded else 0
        same = bool(
            previous and (previous.data, previous.data_seed) == (source.described, data_seed)
        )
        layout = layout_of(expect.task, settings, before, same)
        guards.check_start(
            settings, layout, not before or keeps_basis(before, layout, settings, same)
        )
        guards.check_step(settings, expect, layout)
        if settings.damage:
            guards.check_lesion(settings, layout)
        steps = guards.count_steps(settings, expect)

        self.registry.note_namesakes(options, data["model"], {*data, *others})
        settled = self._extras(options, model, settings)
        extras = [measure for measure, _ in settled]
        measures = [*(m for m in AUTOMATIC if m.applies(model, settings)), *extras]
        keep = settings.record.keep
        if keep == "auto":
            keep = (
                "final"
                if settings.end and (self.phased or worth_keeping(layout, steps))
                else "none"
            )
        resolved = _values(settings) | {"eps0": rounded(settings.network.start)}
        standing = {n: v for n in ("eps0", *STANDING) if (v := resolved[n]) != "auto"}
        point = Point(
            id="",
            data=source.described,
            data_seed=data_seed,
            extra=[described for _, described in settled],
            network=_plain(settings.network),
            train=_plain(settings.train),
            record=_plain(settings.record, "keep"),  # it changes no number
            auto=auto,
            shape=list(expect.shape),
            n_inputs=expect.task.n_inputs,
            steps=steps,
            numbers=self.gathered.declare(model, settings, measures),
            keeps_states=expect.task.masked or any(measure.needs_states for measure in measures),
            coordinates=source.derived | {n: v for n, v in standing.items() if type(v) is not dict},
            n_context=expect.task.n_context,
            weighted=expect.task.weighted,
            masked=expect.task.masked,
            start=start,
            damage=given(settings.damage) or None,
            previous=previous,
            keep=keep,
            reads=[measure.reads for measure in extras] or None,
            whole_table=whole_table,
            tested=model.tested,
            shown=expect.shown / expect.task.n_items if layout.resampled else 1,
            inputs=self.gathered.inputs,
        )
        # The id is a hash of the rest, and what is at hand need not be worked out again.
        vars(point).update(id=point.hashed(point.extra), layout=layout, data_id=source.id)
        if start:
            self._note_start(point, model)
        return point

    def _note_start(self, point: Point, model: Model) -> None:
        """Note what an own start gives for seed 0. Refuses one that would not give it again."""
        subject = draws.start_id(point)
        if not (point.start and subject) or subject in self.gathered.draws:
            return
        try:
            first, second = (draws.of_start(point, model, 0) for _ in range(2))
        except (Exception, SystemExit):  # on the table of a `data_seed`; the jobs report it
            return
        if not agree(first, second):
            raise InputError(
                f"{point.start.keys['function']} gives two starts for one seed. Give it a "
                "parameter called rng, and draw all random numbers from that.",
                key="init",
            )
        self.gathered.draws[subject] = {"0": first}

    def applying(self, data: Keys, others: Keys) -> set[str]:
        """Those of a cell's keys that have a meaning there."""
        return {"model", "data_seed", *self.registry.model_keys(data["model"]), *meaningful(others)}

    def _source(self, data: Keys) -> _Source:
        keys = {n: data[n] for n in self.registry.model_keys(data["model"]) if n in data}
        data_seed = data.get("data_seed") if data.get("holdout") else None
        label = repr((data["model"], keys, data_seed))
        if label not in self._sources:
            model = self.registry.model(data["model"], keys)
            model.check_size()
            expect = Expectation.of(model, data_seed)
            guards.check_table(expect)
            described = Described.of(model, self.gathered.inputs)
            source = _Source(model, described, digest(described.to_json()), expect, model.derived())
            if isinstance(model, UserModel) and (pilot := model.pilot):
                self.gathered.draws[source.id] = {str(pilot[0]): draws.of_table(pilot[1])}
            if self.phased:
                self._names[source.id] = model.names
            if len(self._sources) == KEPT_SOURCES:
                del self._sources[next(iter(self._sources))]
            self._sources[label] = source
        return self._sources[label]

    def _reads_whole_table(
        self, options: Mapping[str, Keys], model: Model, settings: Settings
    ) -> bool:
        return any(
            self.registry.measure(name, keys).applies(model, settings)
            for name, keys in options.items()
            if name in EXTRAS and EXTRAS[name].whole_table
        )

    def _extras(
        self, options: Mapping[str, Keys], model: Model, settings: Settings
    ) -> list[tuple[Measure, Described]]:
        extras = []
        for name, keys in options.items():
            if (extra := self._own_measures.get(label := repr((name, keys)))) is None:
                measure = self.registry.measure(name, keys)
                if not measure.applies(model, settings):
                    continue
                try:
                    measure = measure.settle(model, settings, self.registry.folder)
                except InputError as error:
                    raise InputError(f"{name}: {error}", key="extra") from None
                extra = measure, Described.of(measure, self.gathered.inputs)
                if isinstance(measure, UserMeasure):  # which is the same at every point
                    self._own_measures[label] = extra
            self.gathered.used.add(f"extra.{name}")
            extras.append(extra)
        return extras


def _values(settings: Settings) -> dict[str, Any]:
    return vars(settings.network) | vars(settings.train) | vars(settings.record)


def _plain(section: Any, *without: str) -> dict[str, Any]:
    """A section's keys that differ from their defaults, as JSON data."""
    keys = given(section)
    for name in without:
        keys.pop(name, None)
    flat = {dict, tuple}.isdisjoint(map(type, keys.values()))
    return keys if flat else json.loads(json.dumps(keys))
