"""Keys that set a table's size, shared by the generated models."""

import math
import re
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from semdyn.data.limits import MAX_ENTRIES, check_items
from semdyn.data.model import Model
from semdyn.errors import InputError
from semdyn.keys import key


def factors(text: str, *, key: str, example: str) -> tuple[int, ...]:
    """The numbers in a size such as `2x3x2`."""
    parts = re.split(r"[xX×]", text)
    if not all(re.fullmatch(r"\s*[0-9]{1,18}\s*", part) for part in parts):
        raise InputError(f"cannot read {text!r}. Join whole numbers with x: {example}.", key=key)
    return tuple(int(part) for part in parts)


def spell(sizes: tuple[int, ...]) -> str:
    """The inverse of `factors`."""
    return "x".join(map(str, sizes))


def squarest(n_items: int) -> tuple[int, int]:
    """The two factors of `n_items` that are closest to each other, smaller first."""
    rows = next(n for n in range(math.isqrt(n_items), 0, -1) if n_items % n == 0)
    return rows, n_items // rows


@dataclass(frozen=True, kw_only=True)
class VariableFeatures(Model):
    """A model that can make any number of features. Settled, it has `n_features` and no `aspect`.

    With infinitely many, the table is a square one with the same similarity between items.
    """

    n_features: int | Literal["inf"] | None = key(
        None,
        "Number of features: 1000 unless `aspect` is given, one per item for `ordering`, and half "
        "that for `teacher`. `inf` gives a fixed table with exactly the expected spectrum.",
        ge=1,
    )
    aspect: float | None = key(None, "Items per feature, in place of `n_features`.", gt=0)

    @property
    @abstractmethod
    def _items(self) -> int:
        """The number of items, once the keys that set it have settled."""

    @property
    def shape(self) -> tuple[int, int]:
        items = self._items
        return items, self.n_features if isinstance(self.n_features, int) else items

    def derived(self) -> dict[str, Any]:
        infinite = {"n_features": math.inf} if self.n_features == "inf" else {}
        return super().derived() | infinite

    def settle(self, folder: Path) -> Self:
        """Settle the number of features. A subclass settles its items and then calls this."""
        settled = replace(self, n_features=self._count_features(), aspect=None)
        if settled.n_features == "inf" and self.scale != "per_feature":
            raise InputError(
                "inf would make the singular values infinite. Add scale: per_feature.",
                key="n_features",
            )
        if settled.n_features == 1 and self.center == "items":
            raise InputError(
                "centring items leaves nothing of a single feature. Use more features.",
                key="center",
            )
        return super(VariableFeatures, settled).settle(folder)

    def _count_features(self) -> int | Literal["inf"]:
        if self.aspect is None:
            return self.n_features or 1000
        if self.n_features is not None:
            raise InputError("give either aspect or n_features, not both.", key="aspect")
        features = self._items / self.aspect
        if not 0.5 < features <= MAX_ENTRIES / self._items:
            raise InputError(
                f"{self.aspect:g} gives {features:.3g} features for {self._items:,} items. A table "
                f"needs at least one feature, and at most {MAX_ENTRIES:,} entries.",
                key="aspect",
            )
        return round(features)


@dataclass(frozen=True, kw_only=True)
class VariableSize(VariableFeatures):
    """A model that can also make different numbers of items. Settled, it has `n_items`."""

    n_items: int | None = key(
        None, "Number of items. Where other keys fix it, it may be left out.", ge=2
    )

    @property
    def _items(self) -> int:
        assert self.n_items is not None, "the model is not settled"
        return self.n_items

    def settle(self, folder: Path) -> Self:
        if self.n_items is not None:
            check_items(self.n_items, key="n_items")
        return super(VariableSize, self._settle_items()).settle(folder)

    def _settle_items(self) -> Self:
        """The model with `n_items`, and the keys tied to it, filled in."""
        return self if self.n_items else replace(self, n_items=8)
