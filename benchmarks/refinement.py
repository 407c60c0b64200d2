"""How many runs `refine` saves against the best uniform grid, on overlap against coherence.

Runs come from a surrogate: the top singular vector of an 800 × 1280 Gaussian table with one planted
signal, drawn through its bidiagonal form. A seed's noise is shared along the axis, as in a sweep.
Both designs are judged by the worst gap between straight lines through their means and the
finite-size mean, averaged over repeats. The uniform grid's size and seeds are chosen afterwards, to
be the fewest runs that match; a user could not know them beforehand.
"""

import argparse

import numpy as np
from scipy.linalg import eigh_tridiagonal

from semdyn.arrays import Array
from semdyn.planning.allocation import Curve, propose
from semdyn.sweep.candidates import FEWEST_SEEDS, RefineKeys

ITEMS, FEATURES = 800, 1280
COHERENCE = np.linspace(0.25, 4, 241)
FIRST_STEPS = 5
# The top vector lives within a few ITEMS^(1/3) entries of the bidiagonal form's corner.
CORNER = 120
PRECISIONS = (0.04, 0.02, 0.01)
MOST_SEEDS = 1500


def overlaps(rng: np.random.Generator) -> Array:
    """One seed's squared item overlap at each coherence."""
    index = np.arange(1, CORNER)
    diagonal = rng.chisquare(FEATURES - index) / FEATURES
    above = rng.chisquare(ITEMS - index) / FEATURES
    poles, vectors = eigh_tridiagonal(diagonal + above, np.sqrt(diagonal[:-1] * above[1:]))
    signal = np.sqrt(COHERENCE * np.sqrt(ITEMS / FEATURES))
    first = (signal + rng.normal() / FEATURES**0.5) ** 2 + rng.chisquare(FEATURES - 1) / FEATURES
    weights = first[:, None] * above[0] * vectors[0] ** 2
    low, high = np.full_like(first, poles[-1]), first + poles[-1] + above[0]
    for _ in range(30):
        top = (low + high) / 2
        short = first + (weights / (top[:, None] - poles)).sum(axis=1) > top
        low, high = np.where(short, top, low), np.where(short, high, top)
    return np.asarray(1 / (1 + (weights / (high[:, None] - poles) ** 2).sum(axis=1)))


def worst_gap(places: Array, means: Array, truth: Array) -> float:
    return float(np.abs(np.interp(COHERENCE, COHERENCE[places], means) - truth).max())


def refined(runs: Array, precision: float, truth: Array) -> tuple[int, float]:
    """The runs that the refiner takes of (coherence, seed) `runs`, and its worst gap."""
    finest = (len(COHERENCE) - 1) // (FIRST_STEPS * 2 ** RefineKeys().halvings)
    places = np.arange(0, len(COHERENCE), finest)
    seeds = np.zeros(len(places), dtype=np.int64)
    seeds[:: 2 ** RefineKeys().halvings] = FEWEST_SEEDS
    while True:
        values = np.where(
            np.arange(seeds.max()) < seeds[:, None], runs[places, : seeds.max()], np.nan
        )
        curve = Curve(COHERENCE[places], np.ones(len(places), dtype=bool), seeds, values)
        proposal = propose([curve], precision, lambda s: bool(s[0].max() <= runs.shape[1]))
        if proposal.outcome:
            used = seeds > 0
            return int(seeds.sum()), worst_gap(
                places[used], np.nanmean(values[used], axis=1), truth
            )
        seeds = proposal.seeds[0]


def uniform_gaps(runs: Array, truth: Array) -> dict[int, Array]:
    """For each size of grid, the worst gap with 1, 2, … seeds."""
    means, gaps = np.cumsum(runs, axis=1) / np.arange(1, runs.shape[1] + 1), {}
    steps = len(COHERENCE) - 1
    for count in (n for n in range(4, 61) if steps % n == 0):
        places = np.arange(0, steps + 1, steps // count)
        lines = np.array(
            [np.interp(COHERENCE, COHERENCE[places], row) for row in np.eye(count + 1)]
        )
        gaps[count + 1] = np.abs(lines.T @ means[places] - truth[:, None]).max(axis=0)
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--pool", type=int, default=4000, help="surrogate seeds to draw from")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    pool = np.array([overlaps(rng) for _ in range(arguments.pool)]).T
    truth = pool.mean(axis=1)

    adaptive, uniform = [], []
    for _ in range(arguments.repeats):
        runs = pool[:, rng.integers(arguments.pool, size=MOST_SEEDS)]
        adaptive.append([refined(runs, precision, truth) for precision in PRECISIONS])
        uniform.append(uniform_gaps(runs, truth))
    gaps = {size: np.mean([repeat[size] for repeat in uniform], axis=0) for size in uniform[0]}
    print("| `precision` | worst gap | refined runs | best uniform grid | its runs | ratio |")
    print("|---|---|---|---|---|---|")
    for precision, (spent, gap) in zip(PRECISIONS, np.mean(adaptive, axis=0), strict=True):
        enough = {size: int(np.argmax(g <= gap)) + 1 for size, g in gaps.items() if g.min() <= gap}
        size, seeds = min(enough.items(), key=lambda pair: pair[0] * pair[1])
        print(
            f"| {precision} | {gap:.4f} | {spent:,.0f} | {size} values × {seeds} seeds | "
            f"{size * seeds:,} | {size * seeds / spent:.2f}× |"
        )


if __name__ == "__main__":
    main()
