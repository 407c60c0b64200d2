"""A user's own function as a data model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.usercode import UserFunction

# What a model's function gets if it names them: the table's random generator, and its seed.
SUPPLIED = ("rng", "seed")
# Planning takes the first of these seeds for which the function works.
PILOT_SEEDS = range(8)


@dataclass(frozen=True, kw_only=True)
class UserModel(Model):
    """A user's function that returns an (item, feature) array, a DataFrame or a `Table`."""

    name = "function"

    function: str = key("", "The function, as `file.py:name`.")
    arguments: dict[str, Any] | None = key(None, "Its parameters.")

    def settle(self, folder: Path) -> Self:
        """Read the source. That the function raises is left for the jobs to report."""
        code = UserFunction.read(self.function, folder)
        arguments = code.settled(self.arguments or {}, SUPPLIED) or None
        settled = replace(
            self, function=code.reference, arguments=arguments, attachment=code.attachment
        )
        if settled._pilot:
            seed, table = settled._pilot
            if not np.array_equal(table.values, settled.table(seed).values):
                raise InputError(
                    f"{code.reference} gives two tables for one seed. Give it a parameter called "
                    "rng, and draw all random numbers from that."
                )
        return settled

    @cached_property
    def _code(self) -> UserFunction:
        return UserFunction.attached(self.function, self.attachment)

    @cached_property
    def _pilot(self) -> tuple[int, Table] | None:
        for seed in PILOT_SEEDS if self.sampled else [0]:
            with suppress(Exception, SystemExit):
                return seed, self.table(seed)
        return None

    @property
    def _example(self) -> Table:
        """A table to plan with. Where the function only raises, its runs cost next to nothing."""
        return self._pilot[1] if self._pilot else Table(np.ones((1, 1)))

    @property
    def shape(self) -> tuple[int, int]:
        n_items, n_features = self._example.values.shape
        return n_items, n_features

    @property
    def sampled(self) -> bool:
        return bool(self._code.parameters().keys() & SUPPLIED)

    def derived(self) -> dict[str, Any]:
        return super().derived() if self._pilot else {}

    def draw(self, rng: np.random.Generator) -> Table:
        def seed() -> int:
            return int(rng.bit_generator.seed_seq.entropy[-1])  # type: ignore[attr-defined]

        result = self._code.call(self.arguments or {}, {"rng": lambda: rng, "seed": seed})
        if hasattr(result, "columns"):  # a DataFrame
            result = Table(result, tuple(result.index), tuple(result.columns))
        return _checked(result if isinstance(result, Table) else Table(result), self.function)


def _checked(table: Table, function: str) -> Table:
    parts: dict[str, Any] = {}
    for name in ("values", "inputs") if table.inputs is not None else ("values",):
        array = parts[name] = np.array(getattr(table, name), dtype=np.float64, order="C")
        if array.ndim != 2 or not array.size or len(array) != len(parts["values"]):
            raise ValueError(f"{function} gave {name} of shape {array.shape}; give a row per item.")
        if not np.isfinite(array).all():
            raise ValueError(f"{function} gave {name} that are NaN or infinite.")
    for name, count in zip(("item_names", "feature_names"), parts["values"].shape, strict=True):
        if (given := getattr(table, name)) is not None:
            parts[name] = tuple(map(str, given))
            if len(given) != count:
                raise ValueError(f"{function} gave {len(given)} {name} for {count}.")
    return Table(**parts)
