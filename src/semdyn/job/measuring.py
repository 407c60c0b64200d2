"""Measures a trained batch, and turns the results into blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, taken
from semdyn.data import Model
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import Outcome
from semdyn.job.draw_check import DrawCheck
from semdyn.measures import AUTOMATIC, EXTRAS, Measure, Run, Variable, core
from semdyn.measures.user import UserMeasure
from semdyn.store.block import Block, Header, group_by_point
from semdyn.store.trainings import FINAL, KEPT, SNAPSHOTS, StoredTraining, label, own_stem
from semdyn.sweep.names import RESERVED, is_own_variable
from semdyn.sweep.point import WEIGHTS, Description, Point

# Logs an exception with what has failed and the seed, and returns its last line.
Report = Callable[[BaseException, str, int], str]


@dataclass(frozen=True, eq=False)
class Trained:
    """A trained batch with its core measures. Further measures are taken run by run."""

    models: Sequence[Model]
    problems: Sequence[Problem]
    outcome: Outcome
    known: Block  # the core measures and the weights; or all that was stored of the runs

    @classmethod
    def of(cls, models: Sequence[Model], problems: Sequence[Problem], outcome: Outcome) -> Self:
        """Take the core measures of a batch that has just been trained."""
        values = core.measure_batch(models, problems, outcome) | {FINAL: outcome.final}
        if outcome.states is not None:
            values[SNAPSHOTS] = outcome.states
        header = Header([], [], {**core.VARIABLES, **KEPT}, {}, {})
        return cls(models, problems, outcome, Block(header, values))

    @classmethod
    def stored(cls, models: Sequence[Model], problems: Sequence[Problem], block: Block) -> Self:
        """Rebuild a batch from a stored block. Weights that were not kept are NaN, or absent."""
        values, count = block.values, len(problems)
        end, diverged = values["t_tot"], np.isin(range(count), block.header.diverged)
        crossing = np.stack([end - values["t_trans"], values["t_half"], end], axis=2)
        final = values.get(FINAL, np.full((count, problems[0].layout.state_size), np.nan))
        series = values["time"], values["strength"], values["loss"]
        outcome = Outcome(*series, crossing, diverged, final, values.get(SNAPSHOTS))
        return cls(models, problems, outcome, block)

    def with_core_again(self) -> Self:
        """Return a stored batch with its core measures taken again from its trajectories."""
        values = core.measure_batch(self.models, self.problems, self.outcome)
        header = self.known.header
        header = replace(header, variables={**header.variables, **core.VARIABLES})
        return replace(self, known=Block(header, {**self.known.values, **values}))

    def plain(
        self, runs: Sequence[tuple[int, Point]], keep: str, more: Iterable[str] = ()
    ) -> Block:
        """Return a block of the core measures of some runs, each given as (row, point).

        The block also has the weights that `keep` asks for, and the known variables named in
        `more`.
        """
        names = [*core.VARIABLES, *list(KEPT)[: WEIGHTS.index(keep)], *more]
        rows = np.array([row for row, _ in runs])
        values = {name: taken(self.known.values[name], rows) for name in names}
        variables = {name: self.known.header.variables[name] for name in names}
        sizes = {
            dim: size
            for name, variable in variables.items()
            for dim, size in zip(variable.dims, values[name].shape[1:], strict=True)
        }
        ids = group_by_point((point.id, self.problems[row].seed) for row, point in runs)
        diverged = np.flatnonzero(self.outcome.diverged[rows]).tolist()
        return Block(Header(ids, diverged, variables, sizes, {}), values)

    def extended(
        self,
        row: int,
        point: Point,
        measures: Sequence[Measure],
        stored: StoredTraining | None,
        check: DrawCheck,
        report: Report,
    ) -> Block:
        """Return a block of one run, with its automatic and extra measures added.

        Measures that are stored and still current are copied. A measure that raises adds no
        variable; the header names it with its error, and the other measures go on.
        """
        run = Run(self.models[row], self.problems[row], self.outcome, row)
        labels = {"item": run.table.item_names, "feature": run.table.feature_names}
        automatic = measures[: len(measures) - len(point.extra)]
        extras = list(zip(point.extra, measures[len(automatic) :], strict=True))
        if stored:
            automatic = [measure for measure in automatic if measure.name in stored.retaken]
            had = [(part, measure) for part, measure in extras if stored.has(part)]
            extras = [(part, measure) for part, measure in extras if not stored.has(part)]
            copied = _variables_to_copy(stored, had, self.known.header, run)
            block = self.plain([(row, point)], "none", copied)
            labels |= {dim: tuple(names) for dim, names in self.known.header.labels.items()}
        else:
            block = self.plain([(row, point)], point.keep)
        header, failed = block.header, {}
        so_far = _Variables(dict(block.values), dict(header.variables), dict(header.sizes))
        for part, measure in [*((None, measure) for measure in automatic), *extras]:
            try:
                more = so_far.extended(measure, run)
                if part and isinstance(measure, UserMeasure):
                    check.check_files(part, measure)
                so_far, labels = more, labels | measure.labels(run)
            except MemoryError:  # the job's fault and not the measure's: a retry gets more
                raise
            except (Exception, SystemExit) as error:
                name = label(part) if part else measure.name
                line = report(error, f"{name} at point {point.id}", run.problem.seed)
                failed[name] = {line: header.runs}
        values, variables, sizes = so_far
        # An illusion points at an item and a feature, so it needs their names too.
        dims = {*sizes, *(("item", "feature") if "illusion_item" in variables else ())}
        used = {dim: names for dim, names in labels.items() if names and dim in dims}
        return Block(Header(header.runs, header.diverged, variables, sizes, used, failed), values)


class _Variables(NamedTuple):
    """The variables that have been measured for one run so far."""

    values: dict[str, Array]
    variables: dict[str, Variable]
    sizes: dict[str, int]

    def extended(self, measure: Measure, run: Run) -> "_Variables":
        """Return a copy with the variables of one more measure."""
        values, variables, sizes = dict(self.values), dict(self.variables), dict(self.sizes)
        for name, value in measure.measure(run).items():
            value = np.asarray(value, dtype=np.float64)
            variable = measure.describe(name, value)
            if name in values:
                if not isinstance(measure, UserMeasure):
                    continue  # a user's own measure has given it, and keeps its name
                if name in RESERVED or is_own_variable(name, variables[name]):
                    raise ValueError(
                        f"{measure.name} gives {name}, which another measure has given."
                    )
            variables[name] = variable
            values[name] = _padded_to_widest(value, variables[name].dims, run)[None]
            for dim, size in zip(variables[name].dims, values[name].shape[1:], strict=True):
                if sizes.setdefault(dim, size) != size or not size:
                    raise ValueError(
                        f"{name} has length {size} along {dim}, not {sizes[dim] or 1}."
                    )
        return _Variables(values, variables, sizes)


def _padded_to_widest(value: Array, dims: Sequence[str], run: Run) -> Array:
    """Pad a hidden layer's value with NaN along `unit`, to the width of the widest layer."""
    widths = run.settings.network.widths
    if "unit" not in dims or len(set(widths)) < 2:
        return value
    padding = [
        (0, max(max(widths) - size, 0) if dim == "unit" else 0)
        for dim, size in zip(dims, value.shape, strict=True)
    ]
    return np.pad(value, padding, constant_values=np.nan)


def _declared(automatic: Iterable[Measure], extras: Sequence[Description]) -> set[str]:
    """Return the variable names of some automatic measures and of the built-in `extras`."""
    kinds = [type(measure) for measure in automatic]
    kinds += [EXTRAS[measure.name] for measure in extras if not own_stem(measure)]
    return {name for kind in kinds for name in (*kind.variables, *kind.occasional)}


def _variables_to_copy(
    stored: StoredTraining, had: Sequence[tuple[Description, Measure]], header: Header, run: Run
) -> list[str]:
    """Return the stored variables of the current automatic measures and of the extras in `had`."""
    wanted = [part for part, _ in had]
    automatic = [measure for measure in AUTOMATIC if measure.name not in stored.retaken]
    declared, built_in = _declared(automatic, wanted), _declared(AUTOMATIC, stored.point.extra)
    for _, extra in had:
        declared.update(extra.variables_at(run.model, run.settings))
    stems = {own_stem(measure): measure in wanted for measure in stored.point.extra}

    def is_wanted(name: str, variable: Variable) -> bool:
        owners = [stem for stem in stems if stem and f"{name}_".startswith(f"{stem}_")]
        if owners and (name in stems or name not in built_in or is_own_variable(name, variable)):
            return stems[owners[0]]
        return name in declared

    return [n for n, v in header.variables.items() if n not in core.VARIABLES and is_wanted(n, v)]
