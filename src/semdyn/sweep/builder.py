"""The point for the keys of one cell, or the reason why that cell is impossible."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from semdyn.data import Model
from semdyn.errors import InputError
from semdyn.keys import given, rounded
from semdyn.measures import AUTOMATIC, Measure, Variable, core
from semdyn.measures.user import UserMeasure
from semdyn.sweep import guards
from semdyn.sweep.auto import Expectation, resolve, worth_keeping
from semdyn.sweep.conditions import CONDITIONS, Keys, canonical, meaningful
from semdyn.sweep.own_starts import OwnStarts
from semdyn.sweep.point import Described, Point, digest
from semdyn.sweep.registry import Registry, measure_class
from semdyn.training.phase import keeps_basis, layout_of
from semdyn.training.settings import ALGORITHM_VERSIONS, Settings
from semdyn.training.start import STARTS

# Coordinates of every summary, whether the sweep gives them or not.
STANDING = ("depth", "hidden", "init", "algorithm", "learning_rate", "t_max", "modes", "cutoff")


@dataclass(frozen=True, eq=False)
class _Source:
    model: Model
    described: Described
    expect: Expectation
    derived: dict[str, Any]

    @cached_property
    def value_range(self) -> tuple[float, float]:
        values = self.model.table(0).values
        return values.min(), values.max()


@dataclass
class Builder:
    """Builds the points of one sweep, and gathers what they have in common."""

    registry: Registry
    phased: bool = False  # whether the sweep has phases
    inputs: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=lambda: dict(core.VARIABLES))
    sizes: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the keys and measures that applied anywhere
    _sources: dict[str, _Source] = field(default_factory=dict)
    _models: dict[str, Model] = field(default_factory=dict)  # by their points' `data_id`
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
            guards.check_same_order(self._models[previous.data_id].names, model.names)
            if "hidden" in previous.auto and not previous.chain[0].start:
                guards.check_room(previous.settings, expect)
            asked = replace(asked, network=previous.settings.network)
            auto += ["init_std"] * ("init_std" in previous.auto)
        elif asked.network.init not in STARTS:
            own, asked = self._starts.fit(asked, keys, model, expect, self.registry.folder)
            start, auto = Described.of(own, self.inputs), [*auto, "init_std"]
        asked = guards.with_widths(asked)
        guards.check_network(asked, expect)
        guards.check_objective(asked, lambda: source.value_range)
        settings = resolve(asked, expect, first=not previous)
        before = previous.layout if previous else None
        data_seed = data.get("data_seed") if model.seeded else 0
        same = bool(
            previous and (previous.data, previous.data_seed) == (source.described, data_seed)
        )
        layout = layout_of(expect.task, settings, before, same)
        guards.check_start(
            settings, layout, not before or keeps_basis(before, layout, settings, same)
        )
        guards.check_step(settings, expect)
        steps = guards.count_steps(settings, expect)

        self.registry.note_namesakes(options, data["model"], {*data, *others})
        extras = self._extras(options, model, settings)
        measures = [*(m for m in AUTOMATIC if m.applies(model, settings)), *extras]
        keep = settings.record.keep
        if keep == "auto":
            keep = (
                "final"
                if settings.end and (self.phased or worth_keeping(layout, steps))
                else "none"
            )
        resolved = _values(settings) | {"eps0": rounded(settings.network.start)}
        standing = {name: resolved[name] for name in ("eps0", *STANDING)}
        point = Point(
            id="",
            data=source.described,
            data_seed=data_seed,
            extra=[Described.of(measure, self.inputs) for measure in extras],
            algorithm_version=ALGORITHM_VERSIONS[asked.train.algorithm],
            network=_plain(settings.network),
            train=_plain(settings.train, "allow_unstable"),
            record=_plain(settings.record, "keep"),  # it changes no number
            auto=auto,
            shape=list(expect.shape),
            n_inputs=expect.task.n_inputs,
            steps=steps,
            numbers=self._declare(model, settings, measures),
            keeps_states=any(measure.needs_states for measure in measures),
            coordinates=source.derived
            | {n: v for n, v in standing.items() if v != "auto" and not isinstance(v, dict)},
            n_context=expect.task.n_context,
            weighted=expect.task.weighted,
            masked=expect.task.masked,
            start=start,
            damage=given(settings.damage) or None,
            previous=previous,
            keep=keep,
            reads=[measure.reads for measure in extras] or None,
            inputs=self.inputs,
        )
        # The id is a hash of the rest, and the layout need not be worked out again.
        vars(point).update(id=point.hashed(point.extra), layout=layout)
        return point

    def applying(self, data: Keys, others: Keys) -> set[str]:
        """Those of a cell's keys that have a meaning there."""
        return {"model", "data_seed", *self.registry.model_keys(data["model"]), *meaningful(others)}

    def _source(self, data: Keys) -> _Source:
        keys = {n: data[n] for n in self.registry.model_keys(data["model"]) if n in data}
        label = repr((data["model"], keys))
        if label not in self._sources:
            model = self.registry.model(data["model"], keys)
            model.check_size()
            expect = Expectation.of(model)
            guards.check_table(expect)
            described = Described.of(model, self.inputs)
            self._models[digest(described.to_json())] = model
            self._sources[label] = _Source(model, described, expect, model.derived())
        return self._sources[label]

    def _extras(
        self, options: Mapping[str, Keys], model: Model, settings: Settings
    ) -> list[Measure]:
        extras = []
        for name, keys in options.items():
            measure = self.registry.measure(name, keys)
            if measure.applies(model, settings):
                self.used.add(f"extra.{name}")
                try:
                    extras.append(measure.settle(model, settings, self.registry.folder))
                except InputError as error:
                    raise InputError(f"{name}: {error}", key="extra") from None
        return extras

    def _declare(self, model: Model, settings: Settings, measures: list[Measure]) -> int:
        """Note a point's variables and sizes. Returns how many numbers one of its runs stores."""
        network, (n_items, n_features) = settings.network, model.shape
        sizes = {
            "snapshot": settings.record.snapshots,
            "mode": settings.modes,
            "item": n_items,
            "feature": n_features,
            "input": model.n_inputs or 0,
            "unit": max(network.widths, default=0) or model.n_inputs or n_items,
        }
        variables = dict(core.VARIABLES)
        for measure in measures:
            sizes |= measure.sizes(model, settings)
            variables |= measure.variables
        for own in (m for m in measures if isinstance(m, UserMeasure)):  # its name wins
            variables.pop(own.function.rpartition(":")[2], None)
        numbers = 0
        for name, variable in variables.items():
            if count := math.prod(sizes[dim] for dim in variable.dims):
                self.variables[name] = variable
                numbers += count
        for dim, size in sizes.items():
            self.sizes[dim] = max(size, self.sizes.get(dim, 0))
        return numbers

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


def _values(settings: Settings) -> dict[str, Any]:
    return vars(settings.network) | vars(settings.train) | vars(settings.record)


def _plain(section: Any, *without: str) -> dict[str, Any]:
    """A section's keys that differ from their defaults, as JSON data."""
    keys = {name: value for name, value in given(section).items() if name not in without}
    nested = any(isinstance(value, dict | tuple) for value in keys.values())
    return json.loads(json.dumps(keys)) if nested else keys
