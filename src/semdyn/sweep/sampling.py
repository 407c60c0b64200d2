"""Keys that are drawn at random, all along the one dimension `sample`."""

import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.sweep.values import MAX_AXIS, Axis, Draw

DIMENSION = "sample"
_SOBOL_BITS = 30


@dataclass(frozen=True, kw_only=True)
class SampleKeys:
    """The keys of the `sample` section. `sample: 64` is short for `sample: {count: 64}`."""

    count: int = key(0, "How many points to draw. More keep the earlier ones.", ge=1, le=MAX_AXIS)
    sequence: Literal["random", "sobol"] = key(
        "random", "Independent draws, or Sobol's sequence, which fills the space more evenly."
    )
    seed: int = key(0, "Seed of the draws.", ge=0)


def drawn(keys: Mapping[str, Any], how: SampleKeys | None) -> dict[str, Axis]:
    """Draw the values of each key that is a `Draw`, and add the axis `sample` if there is any."""
    draws = {name: value for name, value in sorted(keys.items()) if isinstance(value, Draw)}
    if not draws:
        if how:
            raise InputError(
                "no key is drawn. Write one as eps0: {loguniform: [1e-8, 1e-2]}, or remove it.",
                key="sample",
            )
        return {}
    if how is None or not how.count:
        raise InputError("say how many to draw, with sample: 64.", key=next(iter(draws)))
    # Each key has a stream of its own, so that drawing one more key leaves the others' values.
    streams = [np.random.default_rng([how.seed, zlib.crc32(name.encode())]) for name in draws]
    if how.sequence == "sobol":
        shares = _sobol(how.count, streams)
    else:
        shares = np.array([stream.random(how.count) for stream in streams])
    values = {name: draw.at(row) for (name, draw), row in zip(draws.items(), shares, strict=True)}
    return {DIMENSION: Axis(range(1, how.count + 1))} | values


def _sobol(count: int, streams: list[np.random.Generator]) -> Array:
    """Return Sobol's points in the unit cube, (key, sample).

    They are randomised by a digital shift, which keeps their balance. Unlike SciPy's own
    scrambling, it is the same in every version.
    """
    from scipy.stats import qmc

    with warnings.catch_warnings(action="ignore"):  # that the count is no power of two
        points = qmc.Sobol(len(streams), scramble=False, bits=_SOBOL_BITS).random(count).T
    shifts = np.array([[int(stream.random() * 2**_SOBOL_BITS)] for stream in streams])
    return np.asarray(
        (((points * 2**_SOBOL_BITS).astype(np.int64) ^ shifts) + 0.5) / 2**_SOBOL_BITS
    )
