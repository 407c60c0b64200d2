"""A user's own function as a data model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn.arrays import Stream, generator
from semdyn.data.groups import members
from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.fingerprint import agree, fingerprint
from semdyn.keys import key
from semdyn.usercode import UserFunction

# What a model's function gets if it names them: the table's random generator, and its seed.
SUPPLIED = ("rng", "seed")
# Planning takes the first of these seeds for which the function works.
PILOT_SEEDS = range(8)
_BY_ITEM = ("frequency", "frequency_from", "groups_from")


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
            self,
            function=code.reference,
            arguments=arguments,
            attachment={**self.attachment, **code.attachment},
        )
        if not settled._pilot:
            if name := next((name for name in _BY_ITEM if getattr(self, name)), None):
                raise InputError(
                    f"needs the items of {code.reference}, which fails. Run it without this key to "
                    "see why.",
                    key=name,
                )
            return settled
        seed, table = settled._pilot
        again = settled.draw(generator(seed, Stream.TABLE))
        same = agree(fingerprint(vars(table)), fingerprint(vars(again)))
        if not (same and np.array_equal(table.values, again.values)):
            raise InputError(
                f"{code.reference} gives two tables for one seed. Give it a parameter called "
                "rng, and draw all random numbers from that."
            )
        return super(UserModel, settled).settle(folder)

    @cached_property
    def _code(self) -> UserFunction:
        return UserFunction.attached(self.function, self.attachment)

    @cached_property
    def _by_item(self) -> bool:
        """Whether keys or files give its items frequencies or groups."""
        return bool(self.frequency or self.attachment.keys() - self._code.attachment.keys())

    @cached_property
    def _pilot(self) -> tuple[int, Table] | None:
        for seed in PILOT_SEEDS if self.sampled else [0]:
            with suppress(Exception, SystemExit):
                return seed, self.draw(generator(seed, Stream.TABLE))
        return None

    @cached_property
    def _outline(self) -> Table:
        """Where the function only raises, its runs cost next to nothing."""
        return self._pilot[1] if self._pilot else Table(np.ones((1, 1)))

    @property
    def _example(self) -> Table:
        return self._prepared(self._outline, self._pilot[0]) if self._pilot else self._outline

    @property
    def pilot(self) -> tuple[int, Table] | None:
        """The seed and the table that it is planned with, unless the function only raises."""
        return (self._pilot[0], self._example) if self._pilot else None

    @property
    def shape(self) -> tuple[int, int]:
        n_items, n_features = self._outline.values.shape
        return n_items, n_features

    @property
    def sampled(self) -> bool:
        return bool(self._code.parameters().keys() & SUPPLIED)

    def derived(self) -> dict[str, Any]:
        return super().derived() if self._pilot else {}

    def draw(self, rng: np.random.Generator) -> Table:
        def seed() -> int:
            return int(rng.bit_generator.seed_seq.entropy[-1])  # type: ignore[attr-defined]

        def unused() -> np.random.Generator:  # a call that misses a file is made again
            rng.bit_generator.state = state
            return rng

        state = rng.bit_generator.state
        result = self._code.call(self.arguments or {}, {"rng": unused, "seed": seed})
        if hasattr(result, "columns"):  # a DataFrame
            result = Table(result, tuple(result.index), tuple(result.columns))
        return _checked(result if isinstance(result, Table) else Table(result), self.function)

    def _prepared(self, drawn: Table, seed: int) -> Table:
        if self._by_item and (drawn.item_names or ("",) * len(drawn.values)) != self._names:
            raise ValueError(
                f"{self.function} gave other items for seed {seed}. Frequencies and groups need "
                "the same items, in the same order, for every seed."
            )
        return super()._prepared(drawn, seed)


def _checked(table: Table, function: str) -> Table:
    """A function's table with the types that `Table` promises. Raises `ValueError`."""
    parts: dict[str, Any] = {}
    for name in ("values", "inputs", "context", "frequencies", "observed", "test_values"):
        if (part := getattr(table, name)) is None and name != "values":
            continue
        array = parts[name] = np.array(part, dtype=np.float64, order="C")
        shape = parts["values"].shape
        fits, need = array.ndim == 2 and array.size > 0 and len(array) == shape[0], "a row per item"
        if name in ("frequencies", "observed", "test_values"):
            shape = shape[:1] if name == "frequencies" else shape
            fits, need = array.shape == shape, f"the shape {shape}"
        if not fits:
            raise ValueError(f"{function} gave {name} of shape {array.shape}; give {need}.")
    values, test = parts["values"], parts.get("test_values")
    if "observed" in parts:
        if not np.isin(parts["observed"], (0, 1)).all():
            raise ValueError(f"{function} gave observed that are not all True or False.")
        observed = parts.pop("observed") == 1
        if not (seen := observed.any(axis=1)).all():
            raise ValueError(f"{function} gave item {seen.argmin() + 1} nothing that is observed.")
        gaps = ~observed & np.isnan(values)
        values[gaps] = 0 if test is None else np.nan_to_num(test[gaps])
        parts["observed"] = None if observed.all() else observed
    for name in ("values", "inputs", "context", "frequencies"):
        if not np.isfinite(parts.get(name, 0)).all():
            raise ValueError(f"{function} gave {name} that are NaN or infinite.")
    if test is not None and (np.isinf(test).any() or np.isnan(test).all()):
        raise ValueError(f"{function} gave test_values that are infinite, or all NaN.")
    if "frequencies" in parts and not parts["frequencies"].min() >= 0 < parts["frequencies"].max():
        raise ValueError(f"{function} gave frequencies that are negative, or all 0.")
    for name, count in zip(("item_names", "feature_names"), values.shape, strict=True):
        if (names := getattr(table, name)) is not None:
            parts[name] = tuple(map(str, names))
            if len(names) != count:
                raise ValueError(f"{function} gave {len(names)} {name} for {count}.")
    if table.groups is not None:
        if np.shape(labels := np.array(table.groups, dtype=object))[1:] != (len(values),):
            raise ValueError(f"{function} gave groups that are not levels with a label per item.")
        parts["groups"] = tuple(tuple(map(str, level)) for level in labels)
        members(parts["groups"])
    return Table(**parts)
