"""Sampled linear regression: one task to learn from examples, or a new one in each sequence."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import by_number
from semdyn.data.limits import MAX_ENTRIES, check_memory
from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Examples(Model):
    """Random input patterns with one target each: those to train on, and then fresh test items."""

    sampled = True

    n_examples: int = key(100, "The number of items to train on.", ge=1)
    n_test_examples: int = key(1000, "The number of fresh items to test on.", ge=0)
    n_dimensions: int | None = key(
        None, "The length of x: 100 for `regression`, and 2 unless `variance` fixes it.", ge=1
    )

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_examples + self.n_test_examples, 1

    @property
    def _dimensions(self) -> int:
        assert self.n_dimensions is not None, "the model is not settled"
        return self.n_dimensions

    @property
    @abstractmethod
    def _numbers_per_example(self) -> int:
        """How many random numbers make one example."""

    def check_size(self) -> None:
        size = self.shape[0] * self._numbers_per_example
        cause, fix = f"the examples have {size:,} inputs in all", "Use fewer or shorter ones."
        if size > MAX_ENTRIES:
            raise InputError(f"{cause}, and the limit is {MAX_ENTRIES:,}. {fix}", key="n_examples")
        check_memory(32 * size, cause, fix, key="n_examples")

    def _sample(self, rng: np.random.Generator) -> Array:
        """Draw standard normal numbers, with a row for each item.

        The test items are drawn first, so a larger `n_examples` only adds items to train on.
        """
        numbers = rng.standard_normal((self.shape[0], self._numbers_per_example))
        return np.roll(numbers, self.n_examples, axis=0)

    @property
    def _test_items(self) -> Array | None:
        return np.arange(self.shape[0]) >= self.n_examples if self.n_test_examples else None


@dataclass(frozen=True, kw_only=True)
class Regression(Examples):
    """Examples of y = w·x + noise, with x ~ N(0, I/`n_dimensions`) and one w ~ N(0, I)."""

    name = "regression"

    noise: float = key(1.0, "The standard deviation of the noise in each target.", ge=0)

    def settle(self, folder: Path) -> Self:
        sized = replace(self, n_dimensions=self.n_dimensions or 100)
        return super(Regression, sized).settle(folder)

    @property
    def _numbers_per_example(self) -> int:
        return self._dimensions + 1

    def draw(self, rng: np.random.Generator) -> Table:
        weights, numbers = rng.standard_normal((self._dimensions, 1)), self._sample(rng)
        inputs = numbers[:, 1:] / math.sqrt(self._dimensions)
        targets = inputs @ weights + self.noise * numbers[:, :1]
        return Table(targets, inputs=inputs, test_items=self._test_items)


@dataclass(frozen=True, kw_only=True)
class InContext(Examples):
    """Sequences of pairs (x, w·x) and a query x, with x ~ N(0, Λ) and a fresh w ~ N(0, I) in each.

    An item's inputs are its pairs, one after another. Its context is the query, and its target the
    query's w·x.
    """

    name = "in_context"

    n_pairs: int = key(8, "The pairs (x, y) that come before the query.", ge=1)
    variance: float | dict[int, float] = key(
        1.0, "The variance of x, or one for each of its dimensions, numbered from 1.", gt=0
    )

    def settle(self, folder: Path) -> Self:
        variance, dimensions = self.variance, self.n_dimensions or 2
        if isinstance(variance, dict):
            entries = by_number(variance, key="variance")
            dimensions = len(entries)
            if self.n_dimensions not in (None, dimensions):
                fault = f"variance has {dimensions} dimensions, not {self.n_dimensions}."
                raise InputError(f"{fault} Leave n_dimensions out.", key="n_dimensions")
            variance = dict(enumerate(entries, 1)) if len(set(entries)) > 1 else entries[0]
        sized = replace(self, n_dimensions=dimensions, variance=variance)
        return super(InContext, sized).settle(folder)

    @cached_property
    def variances(self) -> Array:
        """The diagonal of Λ."""
        return np.full(self._dimensions, by_number(self.variance, key="variance"))

    @property
    def _numbers_per_example(self) -> int:
        return (self.n_pairs + 2) * self._dimensions

    def draw(self, rng: np.random.Generator) -> Table:
        vectors = self._sample(rng).reshape(self.shape[0], -1, self._dimensions)
        weights, x = vectors[:, :1], vectors[:, 1:] * np.sqrt(self.variances)
        tokens = np.concatenate([x, np.sum(weights * x, axis=2, keepdims=True)], axis=2)
        pairs = tokens[:, :-1].reshape(len(tokens), -1)
        query, target = tokens[:, -1, :-1].copy(), tokens[:, -1, -1:].copy()
        return Table(target, inputs=pairs, context=query, test_items=self._test_items)
