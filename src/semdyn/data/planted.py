"""Categories planted in a table of random bits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data.generated import Analytic, VariableSize
from semdyn.data.modes import signed
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key, rounded
from semdyn.seeding import bernoulli, uniform_words


@dataclass(frozen=True, kw_only=True)
class Planted(VariableSize, Analytic):
    """Bernoulli(p) blocks down the diagonal of a Bernoulli(q) table, standardised.

    The arguments are the keys of the data model `planted`. `settle` replaces `coherence` by `p`,
    which is then one number if all categories agree, and otherwise a mapping.

    Methods:
        coherences(): Return each category's coherence.
        indicators(): Return unit vectors on each category's items and on its features.

    Example:
        >>> model = Planted(n_items=400, aspect=0.625, coherence=2).settle(Path())
        >>> model.table(seed=0).values.shape, model.coherences()
        ((400, 640), array([2.]))
    """

    name = "planted"
    sampled = True
    _derived_keys = "category_items", "category_features", "n_categories"

    coherence: float | dict[int, float] | None = key(
        None,
        "Signal to noise of a category, which is recoverable above 1; `p` is solved for. One "
        "value, or one per category, numbered from 1.",
        ge=0,
    )
    p: float | dict[int, float] | None = key(
        None,
        "Chance that a category's item has one of its features, in place of `coherence`. One "
        "value, or one per category, numbered from 1.",
        gt=0,
        le=1,
    )
    q: float = key(0.1, "Chance of a feature outside the categories.", gt=0, lt=1)
    category_items: int | None = key(None, "Items per category: round(2√n_items).", ge=1)
    category_features: int | None = key(None, "Features per category: round(2√n_features).", ge=1)
    n_categories: int = key(1, "Number of categories. They share no item and no feature.", ge=1)

    def settle(self, folder: Path) -> Self:
        if self.n_items is None:
            raise InputError("the planted model needs it. Add n_items: 400, say.", key="n_items")
        if self.n_features == "inf":
            raise InputError(
                "inf has no meaning for the planted model: at a fixed coherence its category fades "
                "to nothing as features are added. Give a number, or aspect.",
                key="n_features",
            )
        if (self.coherence is None) == (self.p is None):
            raise InputError("give exactly one of coherence and p.", key="coherence")
        name = "p" if self.coherence is None else "coherence"
        values = _per_category(getattr(self, name), self.n_categories, name)
        sized = super().settle(folder)._settle_blocks(max(len(values), self.n_categories))
        if name == "p":
            for value in values:
                if not self.q <= value <= 1:
                    raise InputError(f"{value:g} must lie between q = {self.q:g} and 1.", key="p")
            p = [rounded(value) for value in values]
        else:
            p = [sized._checked_probability(value) for value in values]
        return replace(sized, coherence=None, p=dict(enumerate(p, 1)) if len(set(p)) > 1 else p[0])

    def _settle_blocks(self, count: int) -> Self:
        sizes: dict[str, Any] = {}
        for noun, total in zip(("items", "features"), self.shape, strict=True):
            name = f"category_{noun}"
            size = getattr(self, name)
            if size is None:
                size = min(total, round(2 * math.sqrt(total)))
            sizes[name] = size
            if count > total:
                raise InputError(
                    f"{count} categories cannot share {total} {noun}. Use fewer.",
                    key="n_categories",
                )
            if count * size > total:
                raise InputError(
                    f"{count} × {size} category {noun} do not fit in {total}. "
                    f"Use {name} ≤ {total // count}, or raise n_{noun}.",
                    key=name,
                )
        return replace(self, n_categories=count, **sizes)

    def _probability(self, coherence: float) -> float:
        p = theory.planted_probability(coherence, self.q, self._block, self.shape)
        return rounded(float(p))

    def _checked_probability(self, coherence: float) -> float:
        """Return the p that gives a coherence, or raise `InputError` if it would exceed 1."""
        if not coherence >= 0:
            raise InputError(f"{coherence:g} must be 0 or more.", key="coherence")
        p = self._probability(coherence)
        if p <= 1 + 1e-11:
            return min(p, 1.0)
        most = float(theory.planted_coherence(1, self.q, self._block, self.shape))
        unit = 10.0 ** (math.floor(math.log10(most)) - 2)
        raise InputError(
            f"{coherence:g} would need p = {p:.{3 if p > 1.01 else 12}g} with {self._block[0]} × "
            f"{self._block[1]} category entries. Use coherence ≤ "
            f"{math.floor(rounded(most / unit)) * unit:g}, or raise category_items or "
            "category_features.",
            key="coherence",
        )

    @property
    def _block(self) -> tuple[int, int]:
        assert self.category_items and self.category_features, "the model is not settled"
        return self.category_items, self.category_features

    @cached_property
    def _probabilities(self) -> list[float]:
        assert self.p is not None, "the model is not settled"
        values = _per_category(self.p, self.n_categories, "p")
        return values * (self.n_categories // len(values))

    def derived(self) -> dict[str, Any]:
        """Return the sizes, and also `p` and `coherence` if all categories share them."""
        if isinstance(self.p, dict):
            return super().derived()
        coherence = self._coherence_at[self._probabilities[0]]
        return super().derived() | {"p": self.p, "coherence": coherence}

    def coherences(self) -> Array:
        """Return each category's coherence, before any centring."""
        return np.array([self._coherence_at[p] for p in self._probabilities])

    @cached_property
    def _coherence_at(self) -> dict[float, float]:
        """The coherence of each p, as the shortest decimal that settles to that p.

        So a coherence of 2 is reported as 2, although p was rounded.
        """
        found = {}
        for p in set(self._probabilities):
            exact = float(theory.planted_coherence(p, self.q, self._block, self.shape))
            candidates = (float(f"{exact:.{digits}g}") for digits in range(1, 12))
            close = (x for x in candidates if math.isclose(x, exact, rel_tol=1e-8))
            found[p] = next((x for x in close if self._probability(x) == p), rounded(exact))
        return found

    def indicators(self) -> tuple[Array, Array]:
        """Return unit vectors on each category's items, (category, item), and on its features."""
        items, features = (
            (np.arange(total) // size == np.arange(self.n_categories)[:, None]) / math.sqrt(size)
            for total, size in zip(self.shape, self._block, strict=True)
        )
        return items, features

    def draw(self, rng: np.random.Generator) -> Table:
        words = uniform_words(rng, *self.shape)
        bits = bernoulli(words, self.q)
        rows, columns = self._block
        for n, p in enumerate(self._probabilities):
            block = np.s_[n * rows : (n + 1) * rows, n * columns : (n + 1) * columns]
            bits[block] = bernoulli(words[block], p)
        values = np.subtract(bits, self.q, dtype=np.float64)
        values *= 1 / math.sqrt(self.shape[1] * self.q * (1 - self.q))
        return Table(values)

    def spectrum_theory(self) -> Array:
        """Return one value per category (the noise's edge if it is unrecoverable), then NaN."""
        if not self._has_closed_form:
            return super().spectrum_theory()
        known = np.full(self._max_rank, np.nan)
        tops = theory.planted_singular_value(self._signal[0], self._aspect)
        known[: len(tops)] = self._trained_spectrum(tops**2)
        return known

    def _analyzers_at(self, indices: Array) -> Array:
        """Return the directions that the recoverable categories' modes approach. Noise has none."""
        coherences, mixing = self._signal
        items, members = self.shape[0], self._block[0]
        group = np.minimum(np.arange(items) // members, self.n_categories)
        return signed(mixing[:, coherences > 1][group] / np.sqrt(np.bincount(group)[group, None]))

    @property
    def _aspect(self) -> float:
        return self.shape[0] / self.shape[1]

    @cached_property
    def _signal(self) -> tuple[Array, Array]:
        """The modes of the mean table after centring, strongest first.

        Returns their coherences, and their analyzers in the basis of the categories' indicators
        followed by that of all other items.
        """
        count, coherences = min(self.n_categories, self._max_rank), self.coherences()
        if self.center == "none":
            order = np.argsort(-coherences, kind="stable")
            return coherences[order], np.eye(count + 1)[:, order]
        # The constant unit vectors over items and over features, in that basis.
        items, features = (
            np.sqrt(np.append([size] * self.n_categories, total - size * self.n_categories) / total)
            for total, size in zip(self.shape, self._block, strict=True)
        )
        mean = np.diag(np.sqrt(np.append(coherences, 0)))
        if self.center == "features":
            mean -= np.outer(items, items @ mean)
        elif self.center == "items":
            mean -= np.outer(mean @ features, features)
        else:
            mean -= np.outer(items, features) * (items @ mean @ features)
        mixing, values, _ = np.linalg.svd(mean)
        return values[:count] ** 2, mixing[:, :count]

    @cached_property
    def _squared_spectrum(self) -> Array:
        coherences = self._signal[0]
        spikes = theory.planted_singular_value(coherences[coherences > 1], self._aspect)
        noise = noise_spectrum(self._max_rank - len(spikes), self._aspect)
        return np.append(spikes**2, noise**2)

    @property
    def _squared_norm(self) -> float:
        excess = sum(p * (1 - p) / (self.q * (1 - self.q)) - 1 for p in self._probabilities)
        noise = self.shape[0] + excess * math.prod(self._block) / self.shape[1]
        return noise + float(self._signal[0].sum()) * math.sqrt(self._aspect)


def _per_category(value: float | dict[int, float], count: int, name: str) -> list[float]:
    """Return a mapping's values in order of category, or a single value as a list of one."""
    if not isinstance(value, dict):
        return [value]
    numbered = {int(number): entry for number, entry in value.items()}  # JSON's keys are text
    if count == 1:  # the default of `n_categories`, so the mapping decides
        count = max(len(numbered), 1)
    if len(numbered) != count or sorted(numbered) != list(range(1, count + 1)):
        raise InputError(
            f"it names categories {sorted(numbered)}. Give one value for each from 1 to {count}.",
            key=name,
        )
    return [numbered[number] for number in sorted(numbered)]


@lru_cache(maxsize=256)
def noise_spectrum(count: int, aspect: float) -> Array:
    """Return typical singular values, largest first, of noise with the variance 1/features."""
    return theory.marchenko_pastur_quantiles((np.arange(count) + 0.5) / max(count, 1), aspect)
