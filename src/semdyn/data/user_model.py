"""A user's own function as a data model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn.data.groups import members
from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.fingerprint import agree, fingerprint
from semdyn.keys import key
from semdyn.seeding import Stream, generator
from semdyn.usercode import UserFunction

# The arguments that a model's function gets if it names them: the table's generator, and its seed.
SUPPLIED = ("rng", "seed")
# Planning uses the first of these seeds for which the function does not raise.
PILOT_SEEDS = range(8)
_ITEM_KEYS = ("frequency", "frequency_from", "groups_from", "test_items", "blocks")
_NUMERIC_PARTS = (
    *("values", "inputs", "context", "frequencies", "observed", "test_values"),
    *("test_items", "entry_weights"),
)


@dataclass(frozen=True, kw_only=True)
class UserModel(Model):
    """A user's function that returns an (item, feature) array, a DataFrame or a `Table`.

    Planning calls the function to learn the table's shape and spectrum; that table is the pilot.
    If the function raises, the point is planned all the same, and its jobs report the exception.
    """

    name = "function"

    function: str = key("", "The function, as `file.py:name`.")
    arguments: dict[str, Any] | None = key(None, "Its parameters.")

    def settle(self, folder: Path) -> Self:
        """Freeze the function's source, and check that a seed always gives the same table."""
        code = UserFunction.read(self.function, folder)
        arguments = code.settled(self.arguments or {}, SUPPLIED)
        settled = replace(
            self,
            function=code.reference,
            arguments=arguments if arguments else None,
            attachment={**self.attachment, **code.attachment},
        )
        if settled._drawn_pilot is None:
            for name in _ITEM_KEYS:
                if getattr(self, name):
                    raise InputError(
                        f"needs the items of {code.reference}, which fails. Run it without this "
                        "key to see why.",
                        key=name,
                    )
            return settled
        seed, table = settled._drawn_pilot
        again = settled.draw(generator(seed, Stream.TABLE))
        same = agree(fingerprint(table.parts()), fingerprint(again.parts()))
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
    def _has_item_keys(self) -> bool:
        """Whether keys or files give the items frequencies or groups."""
        return bool(self.frequency or self.attachment.keys() - self._code.attachment.keys())

    @cached_property
    def _drawn_pilot(self) -> tuple[int, Table] | None:
        seeds = PILOT_SEEDS if self.sampled else [0]
        for seed in seeds:
            with suppress(Exception, SystemExit):
                return seed, self.draw(generator(seed, Stream.TABLE))
        return None

    @cached_property
    def _template(self) -> Table:
        if self._drawn_pilot is None:
            return Table(np.ones((1, 1)))  # runs that only raise cost next to nothing
        return self._drawn_pilot[1]

    @property
    def _planning_table(self) -> Table:
        if self._drawn_pilot is None:
            return self._template
        seed, table = self._drawn_pilot
        return self._preprocess(table, seed)

    @property
    def pilot(self) -> tuple[int, Table] | None:
        """The seed and the table that planning uses, or None if the function always raises."""
        if self._drawn_pilot is None:
            return None
        return self._drawn_pilot[0], self._planning_table

    @property
    def shape(self) -> tuple[int, int]:
        n_items, n_features = self._template.values.shape
        return n_items, n_features

    @property
    def sampled(self) -> bool:
        return bool(self._code.parameters().keys() & SUPPLIED)

    def derived(self) -> dict[str, Any]:
        return super().derived() if self._drawn_pilot else {}

    def draw(self, rng: np.random.Generator) -> Table:
        state = rng.bit_generator.state

        def seed() -> int:
            return int(rng.bit_generator.seed_seq.entropy[-1])  # type: ignore[attr-defined]

        def rewound() -> np.random.Generator:
            # A call that misses a data file is repeated in another folder, with the same numbers.
            rng.bit_generator.state = state
            return rng

        result = self._code.call(self.arguments or {}, {"rng": rewound, "seed": seed})
        if hasattr(result, "columns"):  # a DataFrame
            result = Table(result, tuple(result.index), tuple(result.columns))
        elif not isinstance(result, Table):
            result = Table(result)
        return _validate(result, self.function)

    def _preprocess(self, drawn: Table, seed: int) -> Table:
        if self._has_item_keys:
            names = drawn.item_names or ("",) * len(drawn.values)
            if names != self._item_names:
                raise ValueError(
                    f"{self.function} gave other items for seed {seed}. Frequencies and groups "
                    "need the same items, in the same order, for every seed."
                )
        return super()._preprocess(drawn, seed)


def _validate(table: Table, function: str) -> Table:
    """Convert a function's table to the types that `Table` promises, or raise `ValueError`."""
    parts = _float_arrays(table, function)
    values, test = parts["values"], parts.get("test_values")
    if table.blocks is not None:
        raise ValueError(f"{function} gave blocks. Give groups, and list them in data.blocks.")
    for name in parts.keys() & {"observed", "test_items"}:
        if not np.isin(parts[name], (0, 1)).all():
            raise ValueError(f"{function} gave {name} that are not all True or False.")
        parts[name] = parts[name] == 1
    test_items = parts.get("test_items", np.zeros(len(values), dtype=bool))
    if "observed" in parts:
        # A row with nothing observed is a test item. It has all the entries that are known.
        observed, unobserved = parts["observed"], ~parts["observed"].any(axis=1)
        known = ~np.isnan(values) if test is None else ~(np.isnan(values) & np.isnan(test))
        observed[unobserved] = known[unobserved]
        has_entries = observed.any(axis=1)
        if not has_entries.all():
            item = has_entries.argmin() + 1
            raise ValueError(f"{function} gave item {item} nothing to observe or to test.")
        gaps = (~observed | unobserved[:, None]) & np.isnan(values)
        values[gaps] = 0 if test is None else np.nan_to_num(test[gaps])
        parts["observed"] = None if observed.all() else observed
        test_items = test_items | unobserved
    if test_items.all():
        raise ValueError(f"{function} gave only test items, and nothing that is observed.")
    parts["test_items"] = test_items if test_items.any() else None
    for name in ("values", "inputs", "context", "frequencies", "entry_weights"):
        if name in parts and not np.isfinite(parts[name]).all():
            raise ValueError(f"{function} gave {name} that are NaN or infinite.")
    if test is not None and (np.isinf(test).any() or np.isnan(test).all()):
        raise ValueError(f"{function} gave test_values that are infinite, or all NaN.")
    for name in ("frequencies", "entry_weights"):
        if name in parts and (parts[name].min() < 0 or not parts[name][~test_items].any()):
            raise ValueError(f"{function} gave {name} that are negative, or all 0.")
    return Table(**parts, **_labels(table, values.shape, function))


def _float_arrays(table: Table, function: str) -> dict[str, Any]:
    """Copy a table's numeric parts as float64 arrays, and check their shapes."""
    arrays: dict[str, Any] = {}
    for name in _NUMERIC_PARTS:
        part = getattr(table, name)
        if part is None and name != "values":
            continue
        array = arrays[name] = np.array(part, dtype=np.float64, order="C")
        shape = arrays["values"].shape
        if name in ("values", "inputs", "context"):
            fits = array.ndim == 2 and array.size > 0 and len(array) == shape[0]
            needed = "a row per item"
        else:
            expected = shape[:1] if name in ("frequencies", "test_items") else shape
            fits = array.shape == expected
            needed = f"the shape {expected}"
        if not fits:
            raise ValueError(f"{function} gave {name} of shape {array.shape}; give {needed}.")
    return arrays


def _labels(table: Table, shape: tuple[int, int], function: str) -> dict[str, Any]:
    """Convert a table's names and groups to tuples of strings, and check them."""
    labels: dict[str, Any] = {}
    for name, count in zip(("item_names", "feature_names"), shape, strict=True):
        names = getattr(table, name)
        if names is not None:
            labels[name] = tuple(map(str, names))
            if len(names) != count:
                raise ValueError(f"{function} gave {len(names)} {name} for {count}.")
    if table.groups is not None:
        levels = np.array(table.groups, dtype=object)
        if levels.shape[1:] != shape[:1]:
            raise ValueError(f"{function} gave groups that are not levels with a label per item.")
        labels["groups"] = tuple(tuple(map(str, level)) for level in levels)
        members(labels["groups"])  # raises unless the levels nest
    return labels
