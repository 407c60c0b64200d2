"""The steps of building a point that depend on the kind of network.

`DenseRules` has the linear theory to go by: it chooses every `auto`, and its guards know the limits
of a step and of a start. `ModuleRules` knows only what a probe of the module finds, and what the
hooks of a built-in module's `Architecture` offer.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from semdyn.data import Model, Table
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import check_selection
from semdyn.engine.networks.builtin import ARCHITECTURES
from semdyn.engine.networks.module import given_std
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import architecture_of, layout_of
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.errors import InputError
from semdyn.keys import rounded
from semdyn.sweep import auto, guards
from semdyn.sweep.auto import Expectation
from semdyn.sweep.point import Description, Point

# The keys of the dense network that every summary has, whether the sweep gives them or not.
DENSE_COORDINATES = ("eps0", "depth", "hidden", "init")
# The steps that the flow of a module is taken to need for accuracy, at the default `rtol`.
MODULE_FLOW_STEPS = 60


@dataclass(frozen=True, eq=False)
class Source:
    """A data model, with all that is worked out once for the points that share it."""

    model: Model
    described: Description
    id: str  # its points' `data_id`
    expect: Expectation
    derived: dict[str, Any]

    @cached_property
    def value_range(self) -> tuple[float, float]:
        self.model.check_fits_in_memory()
        values = self.model.table(0).values
        return values.min(), values.max()

    def table(self) -> Table:
        """Draw the table that stands for all."""
        self.model.check_fits_in_memory()
        return self.model.table(self.expect.seed)


class NetworkRules(ABC):
    """Checks and completes the settings of one kind of network. The methods are called in order."""

    def with_start(
        self, asked: Settings, start: OwnStart, source: Source, has_depth: bool
    ) -> Settings:
        """Return the settings of a run that begins from the user's own weights."""
        return asked.having(init=start.name)

    @abstractmethod
    def prepared(
        self, asked: Settings, source: Source, start: Description | None, previous: Point | None
    ) -> Settings:
        """Check what must hold before `auto` is resolved. `start` is the run's own, if any."""

    @abstractmethod
    def resolved(self, asked: Settings, source: Source, *, first: bool) -> Settings:
        """Replace each `auto` that applies by a number, or ask the user for it."""

    def for_whole_table(
        self, settings: Settings, expect: Expectation, *, first: bool, spacing_given: bool
    ) -> Settings:
        """Lengthen a `t_max: auto` so that all modes are learned, if theory can."""
        return settings

    @abstractmethod
    def check(self, settings: Settings, source: Source, layout: Layout, first_basis: bool) -> None:
        """Check the resolved settings. `first_basis` is as in `guards.check_start`."""

    @abstractmethod
    def flow_steps(self, settings: Settings, expect: Expectation) -> float:
        """Estimate how many steps the flow takes."""

    def coordinates(self, settings: Settings) -> dict[str, Any]:
        """Return the keys of the network that every summary has as coordinates."""
        return {}


class DenseRules(NetworkRules):
    """The rules of the dense stack."""

    def with_start(
        self, asked: Settings, start: OwnStart, source: Source, has_depth: bool
    ) -> Settings:
        """Take σ from the weights for seed 0, and the depth and widths if the sweep has none."""
        expect, task = source.expect, Task(source.table())

        def sized(settings: Settings) -> Settings:
            return auto.with_sizes(guards.with_widths(settings), expect)

        # Only the network matters here. The rest is checked later.
        asked = replace(Settings.of({}), network=asked.network, record=asked.record)
        asked = asked.having(init=start.name)
        shapes = layout_of(expect.task, sized(asked)).table_shapes[: asked.network.depth]
        arrays = start.given(shapes, task.table, 0)
        if not has_depth:
            asked = asked.having(depth=max(1, sum(name.startswith("w") for name in arrays)))
        depth = asked.network.depth
        rows = [np.shape(arrays.get(f"w{layer}", ()))[:1] for layer in range(1, depth)]
        if asked.network.hidden == "auto" and rows and all(map(any, rows)):
            asked = asked.having(hidden={n: units for n, (units,) in enumerate(rows, 1)})
        settings = sized(asked)
        layers = start.weights(settings.network, layout_of(expect.task, settings), task, 0)
        # `auto` and the guards assume a Gaussian start of this size. A zero layer counts as small.
        sizes = np.array([np.sqrt(np.mean(layer**2)) for layer in layers[:depth]])
        sizes[sizes == 0] = 1e-3
        return settings.having(init_std=rounded(float(np.exp(np.mean(np.log(sizes))))))

    def prepared(
        self, asked: Settings, source: Source, start: Description | None, previous: Point | None
    ) -> Settings:
        if previous and "hidden" in previous.auto and not start:
            guards.check_enough_units(previous.settings, source.expect)
        asked = guards.with_widths(asked)
        guards.check_network(asked, source.expect)
        return asked

    def resolved(self, asked: Settings, source: Source, *, first: bool) -> Settings:
        return auto.resolve(asked, source.expect, first=first)

    def for_whole_table(
        self, settings: Settings, expect: Expectation, *, first: bool, spacing_given: bool
    ) -> Settings:
        return auto.for_whole_table(settings, expect, first=first, spacing_given=spacing_given)

    def check(self, settings: Settings, source: Source, layout: Layout, first_basis: bool) -> None:
        guards.check_start(settings, layout, first_basis)
        if guards.takes_plain_steps(settings, source.expect, layout):
            guards.check_step(settings, source.expect, guards.largest_step(settings, source.expect))

    def flow_steps(self, settings: Settings, expect: Expectation) -> float:
        return guards.dense_flow_steps(settings, expect)

    def coordinates(self, settings: Settings) -> dict[str, Any]:
        values = {name: getattr(settings.network, name) for name in DENSE_COORDINATES}
        return values | {"eps0": rounded(settings.network.start)}


class ModuleRules(NetworkRules):
    """The rules of torch modules."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}  # the files of the user's starts
        self._facts: dict[Hashable, dict[str, Any]] = {}
        # Neighbouring cells share their table, which may be too large to keep more of.
        self._task = lru_cache(maxsize=1)(self._draw_task)

    @staticmethod
    def _draw_task(source: Source, module: str) -> Task:
        return architecture_of(Settings.of({"module": module})).task(source.table())

    def with_start(
        self, asked: Settings, start: OwnStart, source: Source, has_depth: bool
    ) -> Settings:
        Description.of(start, self._inputs)
        return super().with_start(asked, start, source, has_depth)

    def prepared(
        self, asked: Settings, source: Source, start: Description | None, previous: Point | None
    ) -> Settings:
        asked = replace(asked, facts={**asked.facts, "module": self._probe(asked, source, start)})
        module, train = asked.module, asked.train
        assert module
        if train.algorithm == "flow" and module.no_flow and train.t_max != 0:
            fault = f"{module.blueprint.reference} has no flow: {module.no_flow}."
            raise InputError(f"{fault} Use gd or sgd.", key="algorithm")
        for key, layers in ("frozen", train.frozen), ("lesion_layer", [asked.damage.lesion_layer]):
            try:
                check_selection(module.parameters, layers)
            except InputError as error:
                raise InputError(error.message, key=key) from None
        return asked

    def _probe(self, asked: Settings, source: Source, start: Description | None) -> dict[str, Any]:
        """Return the facts about a module. It is probed once for all points that agree in these."""
        code, train = asked.code["module"], asked.train
        shown = train.batch_size if train.algorithm == "sgd" else None
        label = code, repr(start), source.expect.task, train.dtype, shown
        if label not in self._facts:
            from semdyn.engine.networks.probe import probe

            own = start.build(OwnStart, self._inputs) if start else None
            task = self._task(source, asked.network.module)
            spec = architecture_of(asked).probed(
                lambda task, start: probe(code, task, train, start), task, own
            )
            if own:
                spec = replace(spec, given_std=given_std(spec.parameters, own, task.table))
            self._facts[label] = spec.to_json()
        return self._facts[label]

    def resolved(self, asked: Settings, source: Source, *, first: bool) -> Settings:
        settings = auto.with_modes(asked, source.expect)
        if settings.train.t_max == 0 and auto.open_keys(settings, source.expect):
            return settings.having(learning_rate=1.0)  # it takes no step, so any rate will do
        for name in auto.open_keys(settings, source.expect):
            task = self._task(source, asked.network.module)
            offered = architecture_of(settings).auto(task, settings)
            if name in offered:
                settings = auto.with_choice(settings, source.expect, name, offered[name])
        auto.ask_for(auto.open_keys(settings, source.expect), asked.network.module, settings)
        return auto.resolve_training(settings, source.expect, first=first)

    def check(self, settings: Settings, source: Source, layout: Layout, first_basis: bool) -> None:
        if len(layout.frozen) == len(layout.shapes) and settings.end:
            raise InputError("nothing would learn. To only measure, set t_max: 0.", key="frozen")
        if settings.network.module in ARCHITECTURES:
            task = self._task(source, settings.network.module)
            architecture_of(settings).check(task, settings, layout)
        if guards.takes_plain_steps(settings, source.expect, layout):
            task = self._task(source, settings.network.module)
            largest = architecture_of(settings).largest_step(task, settings)
            guards.check_step(settings, source.expect, largest)

    def flow_steps(self, settings: Settings, expect: Expectation) -> float:
        # The curvature is taken to be twice that of two linear layers and a bias.
        # A recurrent module's can grow a thousandfold in training, which its start does not show.
        curvature = 4 * expect.largest_goal * expect.largest_gain + 2 * expect.task.n_items
        accurate = MODULE_FLOW_STEPS * (1e-8 / settings.train.rtol) ** (1 / 8)
        return float(accurate + float(settings.train.t_max) * curvature / 6)
