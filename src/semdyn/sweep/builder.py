"""Builds the point for the keys of one cell, or says why that cell is impossible."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from semdyn.data import Model
from semdyn.data.user_model import UserModel
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import keeps_basis, layout_of
from semdyn.engine.training.settings import NetworkKeys, Settings
from semdyn.engine.training.start import STARTS
from semdyn.errors import InputError, last_line
from semdyn.fingerprint import agree
from semdyn.keys import given
from semdyn.measures import AUTOMATIC, Measure, Variable, core, reads_all_modes
from semdyn.measures.user import UserMeasure
from semdyn.sweep import draws, guards, recipe
from semdyn.sweep.auto import Expectation, worth_keeping
from semdyn.sweep.names import check_not_reserved
from semdyn.sweep.networks import DenseRules, ModuleRules, NetworkRules, Source
from semdyn.sweep.point import Description, Point, digest
from semdyn.sweep.registry import BOUND, Registry, measure_class
from semdyn.sweep.schema import CONDITIONS, HOMES, PHASE_KEYS, Keys, canonical, meaningful
from semdyn.usercode import BoundFunction, UserFunction

# Coordinates of every summary, whether the sweep gives them or not.
STANDING = ("algorithm", "learning_rate", "t_max", "modes", "cutoff")
# How many models are cached for later cells. Each holds its spectrum, and perhaps its table.
KEPT_SOURCES = 1024


class PointKeys(NamedTuple):
    """The keys of one cell of the grid, in one phase."""

    data: Keys
    settings: Keys  # our keys of the network, the training, the record and the damage
    arguments: Mapping[str, Keys]  # of a user's function, by the key that names it, such as `init`
    options: Mapping[str, Keys]  # by measure

    @property
    def names(self) -> set[str]:
        """The names of all keys but the measures' options."""
        return {*self.data, *self.settings}.union(*self.arguments.values())


@dataclass
class Gathered:
    """What is collected over all points of a sweep: input files, variables and their sizes."""

    inputs: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=lambda: dict(core.VARIABLES))
    sizes: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the keys and measures that applied anywhere
    misfits: dict[str, str] = field(default_factory=dict)  # the error, if one of those is not used
    draws: dict[str, dict[str, float]] = field(default_factory=dict)  # of own code
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def add(self, other: Self) -> None:
        """Merge in what another process has gathered."""
        self.inputs |= other.inputs
        self._add_variables(other.variables)
        self.misfits = other.misfits | self.misfits
        self.used |= other.used
        for subject, found in other.draws.items():
            self.draws.setdefault(subject, {}).update(found)
        self._widen(other.sizes)

    def _add_variables(self, variables: Mapping[str, Variable]) -> None:
        for name, variable in variables.items():
            _check_same(name, self.variables.setdefault(name, variable), variable)

    def _widen(self, sizes: Mapping[str, int]) -> None:
        for dim, size in sizes.items():
            self.sizes[dim] = max(size, self.sizes.get(dim, 0))

    def declare(self, model: Model, settings: Settings, measures: list[Measure]) -> int:
        """Add a point's variables and sizes. Returns how many numbers one of its runs stores."""
        (n_items, n_features), n_inputs = model.shape, model.n_inputs
        sizes = {
            "snapshot": settings.record.snapshots,
            "mode": settings.modes,
            "item": n_items,
            "feature": n_features,
            "input": n_inputs or 0,
            "unit": max(settings.network.widths, default=0) or n_inputs or n_items,
        }
        if not settings.network.dense:  # the measure that reads a layer knows its width
            sizes["unit"] = 0
        for measure in measures:
            sizes |= measure.sizes(model, settings)
        label = (
            *sizes.items(),
            *map(repr, measures),
            settings.module and settings.module.parameters,
        )
        if label not in self._numbers:
            variables = dict(core.VARIABLES)
            for measure in measures:
                for name, variable in measure.variables_at(model, settings).items():
                    check_not_reserved(name, "module's parameter", key="extra")
                    _check_same(name, variables.setdefault(name, variable), variable)
            for own in (m for m in measures if isinstance(m, UserMeasure)):  # its name wins
                variables.pop(own.function.rpartition(":")[2], None)
            counts = {n: math.prod(sizes[dim] for dim in v.dims) for n, v in variables.items()}
            self._add_variables({name: variables[name] for name in counts if counts[name]})
            self._numbers[label] = sum(counts.values())
            self._widen(sizes)
        return self._numbers[label]

    def check_all_used(self, keys: Iterable[str], measures: Iterable[str]) -> None:
        """Refuse a key or a measure that applied to no point. A phase's key is a whole path."""
        for path in keys:
            if path not in self.used:
                name = path.rpartition(".")[2]
                need = CONDITIONS[name].needs if name in CONDITIONS else "another data model"
                if name not in HOMES and name not in PHASE_KEYS:
                    need = "a point that uses the code with this parameter"
                raise InputError(f"applies to no point: it needs {need}. Or remove it.", key=path)
        for asked, message in self.misfits.items():
            if asked not in self.used:
                raise InputError(message, key="extra")
        for name in measures:
            if f"extra.{name}" not in self.used:
                raise InputError(
                    f"{name} applies to no point: it needs {measure_class(name).needs}.",
                    key="extra",
                )


def _check_same(name: str, first: Variable, second: Variable) -> None:
    if first != second:
        raise InputError(
            f"two things are called {name}: one along ({', '.join(first.dims)}), and one along "
            f"({', '.join(second.dims)}). Rename the parameter, or record only one of them.",
            key="extra",
        )


@dataclass
class Builder:
    """Builds the points of one sweep."""

    registry: Registry
    phased: bool = False  # whether the sweep has phases
    gathered: Gathered = field(default_factory=Gathered)
    _sources: dict[str, Source] = field(default_factory=dict)
    _names: dict[str, Any] = field(default_factory=dict)  # of items and features, by `data_id`
    _settled: dict[Hashable, tuple[Measure, Description]] = field(default_factory=dict)
    _described: dict[BoundFunction, Description] = field(default_factory=dict)
    _probed: dict[Hashable, Any] = field(default_factory=dict)  # of objectives and optimisers
    _fingerprinted: set[Hashable] = field(default_factory=set)
    _dense: NetworkRules = field(default_factory=DenseRules)
    _modules: NetworkRules = field(default_factory=ModuleRules)
    _code_inputs: dict[str, Any] = field(default_factory=dict)
    _starts: dict[Hashable, tuple[OwnStart, NetworkKeys]] = field(default_factory=dict)

    def point(self, cell: PointKeys, previous: Point | None = None) -> Point:
        """Build the point of a cell. In a later phase, `previous` is the point before it."""
        data, options = cell.data, cell.options
        source, keys = self._source(data), canonical(meaningful(cell.settings))
        model, expect = source.model, source.expect
        code, described = self._code(keys, cell.arguments)
        keys |= {key: part.keys["function"] for key, part in described.items()}
        asked = Settings.of(keys, code, _given_to_training(cell, code) if self.phased else None)
        asked = guards.with_rtol(asked, chosen="rtol" in keys)
        asked = guards.with_possible_modes(asked, expect)
        auto = [name for name, value in _values(asked).items() if value == "auto"]
        rules, start = self._dense if asked.network.dense else self._modules, None
        if previous:
            guards.check_same_shape(previous.task_shape, expect.task)
            guards.check_same_order(self._names[previous.data_id], model.names)
            asked = replace(asked, network=previous.settings.network)
            if "init_std" in previous.auto:
                auto.append("init_std")
        elif asked.network.init not in STARTS:
            own, asked = self._own_start(rules, asked, cell, source)
            start, auto = Description.of(own, self.gathered.inputs), [*auto, "init_std"]

        asked = guards.with_sorted_layers(asked)
        asked = rules.prepared(asked, source, previous.first.start if previous else start, previous)
        guards.check_training(asked, expect)
        guards.check_objective(asked, lambda: source.value_range)
        recipe.check_asked(asked, expect)
        settings, whole_table = rules.resolved(asked, source, first=not previous), False
        timed = "t_max" in auto and asked.train.epochs is None
        if timed and self._reads_whole_table(options, model, settings):
            usual, spaced = settings, "spacing" in keys
            settings = rules.for_whole_table(
                usual, expect, first=not previous, spacing_given=spaced
            )
            whole_table = settings is not usual
        settings = recipe.completed(settings, expect, self._probed)

        before = previous.layout if previous else None
        data_seed = data.get("data_seed") if model.seeded else 0
        same = bool(
            previous and (previous.data, previous.data_seed) == (source.described, data_seed)
        )
        layout = layout_of(expect.task, settings, before, same)
        first_basis = before is None or keeps_basis(before, layout, settings, same)
        rules.check(settings, source, layout, first_basis)
        if settings.damage:
            guards.check_lesion(settings, layout)
        steps = guards.count_steps(settings, expect, rules.flow_steps)

        if options:
            self.registry.warn_of_namesakes(options, data["model"], cell.names)
        settled = self._extras(options, model, settings)
        extras = [measure for measure, _ in settled]
        measures = [*(m for m in AUTOMATIC if m.fits(model, settings)), *extras]
        keep = settings.record.keep
        if keep == "auto":
            worthwhile = settings.end and (self.phased or worth_keeping(layout, steps))
            keep = "final" if worthwhile else "none"
        network, train, damage = settings.changes
        record = given(settings.record)
        record.pop("keep", None)  # it changes no number
        point = Point(
            id="",
            data=source.described,
            data_seed=data_seed,
            extra=[description for _, description in settled],
            network=network,
            train=train,
            record=record,
            auto=auto,
            shape=list(expect.shape),
            n_inputs=expect.task.n_inputs,
            steps=steps,
            numbers=self.gathered.declare(model, settings, measures),
            keeps_states=expect.task.masked or any(measure.needs_states for measure in measures),
            coordinates=source.derived | _standing(settings, rules),
            n_context=expect.task.n_context,
            weighted=expect.task.weighted,
            masked=expect.task.masked,
            weighted_entries=expect.task.weighted_entries,
            n_blocks=expect.task.n_blocks,
            start=start,
            code=described or None,
            facts=settings.facts or None,
            damage=damage or None,
            previous=previous,
            keep=keep,
            reads=[measure.reads for measure in extras] or None,
            whole_table=whole_table,
            tested=model.tested,
            shown=expect.shown / expect.task.n_items if layout.resampled else 1,
            inputs=self.gathered.inputs,
        )
        # The id is a hash of the other fields. The other two fill cached properties.
        vars(point).update(id=point.hashed(point.extra), layout=layout, data_id=source.id)
        self._fingerprint_code(point, settings)
        if start:
            self._fingerprint_start(point, model)
        return point

    def _code(
        self, keys: Keys, arguments: Mapping[str, Keys]
    ) -> tuple[dict[str, BoundFunction], dict[str, Description]]:
        """Return `Settings.code`, and its form in a point."""
        code, described = {}, {}
        for key in BOUND:
            bound = self.registry.bind(keys[key], key, arguments[key]) if key in keys else None
            if bound:
                if bound not in self._described:
                    self._described[bound] = Description.of_code(bound, self._code_inputs)
                code[key], described[key] = bound, self._described[bound]
        self.gathered.inputs |= self._code_inputs
        return code, described

    def _own_start(
        self, rules: NetworkRules, asked: Settings, cell: PointKeys, source: Source
    ) -> tuple[OwnStart, Settings]:
        """Read the user's start. Returns it, and the settings with the network that it implies."""
        init, arguments = asked.network.init, cell.arguments.get("init", {})
        has_depth = "depth" in cell.settings
        label = repr((arguments, asked.network, asked.record.modes, has_depth)), source.expect
        if label not in self._starts:
            try:
                start = OwnStart.read(init, arguments, self.registry.folder)
                network = rules.with_start(asked, start, source, has_depth).network
                self._starts[label] = start, network
            except InputError as error:
                raise InputError(error.message, key=error.key or "init") from None
            except (Exception, SystemExit) as error:
                message = f"{init} failed for seed 0: {last_line(error)}. Fix it."
                raise InputError(message, key="init") from None
        start, network = self._starts[label]
        return start, replace(asked, network=network)

    def _fingerprint_code(self, point: Point, settings: Settings) -> None:
        """Fingerprint a module for seed 0, and the files that the user's code has read so far."""
        for key, part in (point.code or {}).items():
            bound, subject = settings.code[key], draws.files_id(part)
            if (bound, point.task_shape) in self._fingerprinted:
                continue
            self._fingerprinted.add((bound, point.task_shape))
            if key == "module":
                self.gathered.draws[str(draws.module_id(point))] = {
                    "0": draws.of_module(settings, 0)
                }
            if subject and isinstance(bound.unbound, UserFunction):
                self.gathered.draws.setdefault(subject, {}).update(bound.unbound.files_read())

    def _fingerprint_start(self, point: Point, model: Model) -> None:
        """Fingerprint a user's start for seed 0. Refuses one that is not reproducible."""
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

    def applying(self, cell: PointKeys) -> set[str]:
        """Return the names of the keys that have a meaning in a cell."""
        names = {"model", "data_seed", *self.registry.model_keys(cell.data["model"])}
        ours = meaningful(cell.settings)
        return names.union(ours, *(given for key, given in cell.arguments.items() if key in ours))

    def _source(self, data: Keys) -> Source:
        keys = {n: data[n] for n in self.registry.model_keys(data["model"]) if n in data}
        split = data.get("holdout") or data.get("test_items")
        data_seed = data.get("data_seed") if split else None
        label = repr((data["model"], keys, data_seed))
        if label not in self._sources:
            model = self.registry.model(data["model"], keys)
            model.check_size()
            expect = Expectation.of(model, data_seed)
            guards.check_table(expect)
            described = Description.of(model, self.gathered.inputs)
            source = Source(model, described, digest(described.to_json()), expect, model.derived())
            pilot = model.pilot if isinstance(model, UserModel) else None
            if pilot:
                seed, table = pilot
                self.gathered.draws[source.id] = {str(seed): draws.of_table(table)}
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
            self.registry.measure(name, keys).fits(model, settings)
            for name, keys in options.items()
            if reads_all_modes(name)
        )

    def _extras(
        self, options: Mapping[str, Keys], model: Model, settings: Settings
    ) -> list[tuple[Measure, Description]]:
        extras = []
        for name, keys in options.items():
            measure = self.registry.measure(name, keys)
            if not measure.applies(model, settings):
                continue
            shared = measure.settles_for(model)
            label = repr((name, keys)), shared
            extra = self._settled.get(label)
            if extra is None:
                try:
                    measure = measure.settle(model, settings, self.registry.folder)
                except InputError as error:
                    raise InputError(f"{name}: {error}", key="extra") from None
                extra = measure, Description.of(measure, self.gathered.inputs)
                if shared is not None:
                    self._settled[label] = extra
            # Each layer that is asked for by name must exist somewhere, or it may be misspelt.
            layer = keys.get("layer")
            asked = f"extra.{name}: {layer}" if isinstance(layer, str) else f"extra.{name}"
            misfit = extra[0].misfit(settings)
            if misfit:
                if settings.module or asked not in self.gathered.misfits:  # a module has names
                    self.gathered.misfits[asked] = f"{name} fits no point: {misfit}"
            else:
                self.gathered.used |= {asked, f"extra.{name}"}
                extras.append(extra)
        return extras


def _given_to_training(cell: PointKeys, code: Iterable[str]) -> dict[str, Any]:
    """Return the fact from which a summary labels a phase: its functions' arguments as given.

    A `BoundFunction` has only those that differ from their defaults.
    """
    own = (cell.arguments[key] for key in code if HOMES[key] == "train")
    arguments = {name: value for keys in own for name, value in keys.items()}
    return {"given": arguments} if arguments else {}


def _values(settings: Settings) -> dict[str, Any]:
    return vars(settings.network) | vars(settings.train) | vars(settings.record)


def _standing(settings: Settings, rules: NetworkRules) -> dict[str, Any]:
    """Return the coordinates that every summary has, but for any that is `auto` or a vector."""
    standing = rules.coordinates(settings)
    for name in STANDING:
        standing[name] = getattr(getattr(settings, HOMES[name]), name)
    return {n: v for n, v in standing.items() if v != "auto" and not isinstance(v, dict)}
