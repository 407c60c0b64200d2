"""Overlaps of random tables whose threshold is known to be 1. No network is trained."""

import numpy as np
import xarray as xr
from scipy.linalg import eigh_tridiagonal

from semdyn import theory
from semdyn.arrays import Array


def overlaps(
    rng: np.random.Generator,
    seeds: dict[int, int],
    coherences: list[float],
    aspect: float,
    q: float | None,
) -> xr.Dataset:
    """As a sweep's summary, with `seeds` for each size: bits of density `q`, or Gaussian noise."""
    parts, grid = [], np.array(coherences)
    for n_items, count in seeds.items():
        shape = n_items, round(n_items / aspect)
        coords = {"n_items": n_items, "coherence": grid, "seed": np.arange(count)}
        if q is None:
            draws = [_gaussian(rng, shape, grid) for _ in range(count)]
        else:
            block = round(2 * shape[0] ** 0.5), round(2 * shape[1] ** 0.5)
            p = theory.planted_probability(grid, q, block, shape)
            draws = [_bits(rng, shape, block, p, q) for _ in range(count)]
            coords |= {"p": ("coherence", p), "q": q, "n_features": shape[1]}
            coords |= {"category_items": block[0], "category_features": block[1]}
        values = [[_top_overlap(*squares) for squares in draw] for draw in draws]
        parts.append(xr.Dataset({"item_overlap": (("seed", "coherence"), values)}, coords))
    return xr.concat(parts, "n_items", join="outer", coords="different", compat="equals")


def _steps(n_items: int) -> int:
    """Bidiagonalised from the category's vector, the top mode lies in the first few N^⅓ rows."""
    return int(5 * n_items ** (1 / 3))


def _gaussian(rng: np.random.Generator, shape: tuple[int, int], coherences: Array) -> Array:
    """The squared bidiagonal entries, (coherence, 2, step). They are independent χ² draws."""
    rows = np.arange(_steps(shape[0]))
    squares = np.tile(
        rng.chisquare([shape[1] - rows, shape[0] - 1 - rows]), (len(coherences), 1, 1)
    )
    signal = np.sqrt(coherences * np.sqrt(shape[0] * shape[1]))
    squares[:, 0, 0] = rng.chisquare(shape[1] - 1) + (rng.normal() + signal) ** 2
    return squares


def _bits(
    rng: np.random.Generator, shape: tuple[int, int], block: tuple[int, int], p: Array, q: float
) -> Array:
    """The same for one table of bits at every p, by Golub and Kahan's iteration."""
    rows, columns = block
    uniform = rng.random(shape, np.float32)
    noise = (uniform < q) - np.float32(q)
    corner = uniform[:rows, :columns]
    planted = ((corner >= q) & (corner < p[:, None, None])).astype(np.float32)
    steps = _steps(shape[0])
    basis, lengths = np.zeros((len(p), steps + 1, shape[0]), np.float32), []
    basis[:, 0, :rows] = rows**-0.5
    features, below = (np.zeros((len(p), n), np.float32) for n in (shape[1], 1))
    for step in range(steps):
        items, earlier = basis[:, step], basis[:, : step + 1]
        features = items @ noise - below * features
        features[:, :columns] += np.vecmat(items[:, :rows], planted)
        diagonal = np.linalg.norm(features, axis=1, keepdims=True)
        features /= diagonal
        items = features @ noise.T - diagonal * items
        items[:, :rows] += np.matvec(planted, features[:, :columns])
        items -= np.vecmat(np.matvec(earlier, items), earlier)  # or rounding would clone the mode
        below = np.linalg.norm(items, axis=1, keepdims=True)
        basis[:, step + 1] = items / below
        lengths.append(np.hstack([diagonal, below]))
    return np.asarray(np.square(np.stack(lengths, axis=2), dtype=float))


def _top_overlap(diagonal: Array, below: Array) -> float:
    gram = diagonal + np.append(0, below[:-1]), np.sqrt(diagonal * below)[:-1]
    last = len(diagonal) - 1
    return float(eigh_tridiagonal(*gram, select="i", select_range=(last, last))[1][0, 0] ** 2)
