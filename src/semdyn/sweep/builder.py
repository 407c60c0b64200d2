"""The point for the keys of one cell, or the reason why that cell is impossible."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from semdyn.data import Model
from semdyn.errors import InputError
from semdyn.keys import given
from semdyn.measures import AUTOMATIC, Measure, Variable, core
from semdyn.sweep import guards
from semdyn.sweep.auto import Expectation, resolve
from semdyn.sweep.point import Described, Point, digest
from semdyn.sweep.registry import Registry, measure_class
from semdyn.training.phase import layout_of
from semdyn.training.settings import ALGORITHM_VERSIONS, Settings

Keys = Mapping[str, Any]
_DEEP = ("depth 2 or more", lambda keys: keys.get("depth", 2) > 1)
_DESCENT = ("algorithm: gd or sgd", lambda keys: keys.get("algorithm", "flow") != "flow")
# What a key needs to have a meaning, in words and as a test of a cell's other keys.
CONDITIONS: dict[str, tuple[str, Callable[[Keys], bool]]] = {
    "hidden": _DEEP,
    "activation": _DEEP,
    "imbalance": ("depth: 2", lambda keys: keys.get("depth", 2) == 2),
    "optimizer": _DESCENT,
    "learning_rate": _DESCENT,
    "relative_rate": _DESCENT,
    "allow_unstable": _DESCENT,
    "rtol": ("algorithm: flow", lambda keys: keys.get("algorithm", "flow") == "flow"),
    "batch_size": ("algorithm: sgd", lambda keys: keys.get("algorithm") == "sgd"),
}
RIVALS = (("eps0", "init_std"), ("learning_rate", "relative_rate"))
# Coordinates of every summary, whether the sweep gives them or not.
STANDING = ("depth", "hidden", "init", "algorithm", "learning_rate", "t_max", "modes", "cutoff")


@dataclass(frozen=True, eq=False)
class _Source:
    model: Model
    described: Described
    expect: Expectation
    derived: dict[str, Any]


@dataclass
class Builder:
    """Builds the points of one sweep, and gathers what they have in common."""

    registry: Registry
    inputs: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=lambda: dict(core.VARIABLES))
    sizes: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=lambda: {"model", "data_seed"})
    _sources: dict[str, _Source] = field(default_factory=dict)

    def point(self, data: Keys, others: Keys, options: Mapping[str, Keys]) -> Point:
        """The point for a cell's `data` keys, its other keys, and each measure's options."""
        source = self._source(data)
        expect = source.expect
        keys = {n: v for n, v in others.items() if n not in CONDITIONS or CONDITIONS[n][1](others)}
        self.used.update(keys)
        for first, second in RIVALS:
            if keys.get(first, "auto") != "auto" and second in keys:
                raise InputError(f"give either {first} or {second}, not both.", key=second)
        asked = guards.with_rtol(Settings.of(keys), chosen="rtol" in keys)
        asked = guards.with_possible_modes(asked, expect)
        guards.check_network(asked)
        settings = resolve(asked, expect)
        guards.check_start(settings, layout_of(expect.shape, expect.n_inputs, settings))
        guards.check_step(settings, expect)
        steps = guards.count_steps(settings, expect)

        extras = self._extras(options, source.model, settings)
        data_seed = data.get("data_seed") if expect.sampled else 0
        extra = [Described.of(measure, self.inputs) for measure in extras.values()]
        version = ALGORITHM_VERSIONS[asked.train.algorithm]
        identity = {
            "data": source.described.to_json(),
            "data_seed": data_seed,
            "extra": [measure.to_json() for measure in extra],
            "algorithm_version": version,
        }
        automatic = [measure for measure in AUTOMATIC if measure.applies(source.model, settings)]
        resolved = _values(settings)
        return Point(
            id=digest(identity | _sections(asked)),
            data=source.described,
            data_seed=data_seed,
            extra=extra,
            algorithm_version=version,
            **_sections(settings),
            auto=[name for name, value in _values(asked).items() if value == "auto"],
            shape=list(expect.shape),
            n_inputs=expect.n_inputs,
            steps=steps,
            numbers=self._declare(source.model, settings, [*automatic, *extras.values()]),
            keeps_states=any(measure.needs_states for measure in extras.values()),
            coordinates=source.derived
            | {"eps0": float(f"{settings.network.start:.12g}")}
            | {name: resolved[name] for name in STANDING if resolved[name] != "auto"},
            inputs=self.inputs,
        )

    def _source(self, data: Keys) -> _Source:
        keys = {n: data[n] for n in self.registry.model_keys(data["model"]) if n in data}
        label = repr((data["model"], keys))
        if label not in self._sources:
            self.used.update(keys)
            model = self.registry.model(data["model"], keys)
            model.check_size()
            expect = Expectation.of(model)
            guards.check_table(expect)
            described = Described.of(model, self.inputs)
            self._sources[label] = _Source(model, described, expect, model.derived())
        return self._sources[label]

    def _extras(
        self, options: Mapping[str, Keys], model: Model, settings: Settings
    ) -> dict[str, Measure]:
        extras = {}
        for name, keys in options.items():
            measure = self.registry.measure(name, keys)
            if measure.applies(model, settings):
                self.used.add(f"extra.{name}")
                try:
                    extras[name] = measure.settle(model, settings, self.registry.folder)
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
            "unit": network.units if network.depth > 1 else model.n_inputs or n_items,
        }
        variables = dict(core.VARIABLES)
        for measure in measures:
            sizes |= measure.sizes(model, settings)
            variables |= measure.variables
        numbers = 0
        for name, variable in variables.items():
            if count := math.prod(sizes[dim] for dim in variable.dims):
                self.variables[name] = variable
                numbers += count
        for dim, size in sizes.items():
            self.sizes[dim] = max(size, self.sizes.get(dim, 0))
        return numbers

    def check_all_used(self, keys: Keys, measures: Iterable[str]) -> None:
        """Refuse a key or a measure that applied to no point."""
        for name in keys:
            if name not in self.used:
                need = CONDITIONS[name][0] if name in CONDITIONS else "another data model"
                raise InputError(f"applies to no point: it needs {need}. Or remove it.", key=name)
        for name in measures:
            if f"extra.{name}" not in self.used:
                raise InputError(
                    f"{name} applies to no point: it needs {measure_class(name).needs}.",
                    key="extra",
                )


def _values(settings: Settings) -> dict[str, Any]:
    return vars(settings.network) | vars(settings.train) | vars(settings.record)


def _sections(settings: Settings) -> dict[str, Any]:
    sections = {name: given(getattr(settings, name)) for name in ("network", "train", "record")}
    sections["train"].pop("allow_unstable", None)  # it changes no number
    return sections
