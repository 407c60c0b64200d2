"""Is the decoupling study's excess exponent, at its widest gap, an effect of finite starts?

    python benchmarks/decoupling.py

A trained strength cannot show a gap to Eq. 6 below the integrator's error. Here the gap has an
equation of its own, in which nothing cancels, so it keeps its digits however small it is. The exit
status is 1 unless it meets the trained gaps to 1% where those are resolved, and its exponent ends
within 0.01 of 2(1 − s₂/s₁). See docs/findings/decoupling.md.
"""

import sys

import numpy as np
from common import print_table

import semdyn
from semdyn.arrays import Array
from semdyn.studies import STUDIES

TRAINED = [1e-3, 1e-4, 1e-5, 1e-6]
STARTS = [*TRAINED, 1e-8, 1e-10, 1e-12, 1e-16, 1e-20, 1e-24]
STEP, AFTER = 0.02, 3  # in τ: Runge and Kutta's step, and how long it goes on past mode 1's rise


def gaps(first: Array, second: Array, s: Array) -> Array:
    """The largest |a₁ − Eq. 6|/s₁ of each run, from W₁V and W₂ᵀU as (run, unit, mode).

    With z and d as the half sum and half difference of mode 1's two vectors, a₁ = ‖z‖² − ‖d‖². The
    state holds g = ‖z‖² − Eq. 6, which only ‖d‖² and the other modes drive.
    """

    def dot(one: Array, other: Array) -> Array:
        return np.asarray(np.sum(one * other, axis=1, keepdims=True))

    def rates(z: Array, d: Array, x: Array, y: Array, g: Array) -> list[Array]:
        grown, spread = dot(z, z), dot(d, d)
        into, out_of, error = dot(y, z + d), dot(x, z - d), np.diag(s[1:]) - y.mT @ x
        on_first, on_second = -y @ into.mT, -x @ out_of.mT
        push, rest = (on_first + on_second) / 2, s[0] - grown + spread
        return [
            rest * z + push,
            (on_first - on_second) / 2 - rest * d,
            y @ error - (z - d) * out_of,
            x @ error.mT - (z + d) * into,
            2 * ((s[0] - 2 * grown + g) * g + spread * grown + dot(z, push)),
        ]

    z, d = ((first + sign * second)[..., :1] / 2 for sign in (1, -1))
    state = [z, d, first[..., 1:], second[..., 1:], np.zeros((len(z), 1, 1))]
    ends, largest = np.log(s[0] / dot(z, z)).ravel() / (2 * s[0]) + AFTER, np.zeros(len(z))
    for time in np.arange(0, ends.max(), STEP):
        slopes = [rates(*state)]
        for share in (0.5, 0.5, 1):
            moved = (
                part + share * STEP * rate for part, rate in zip(state, slopes[-1], strict=True)
            )
            slopes.append(rates(*moved))
        state = [
            part + STEP * (a + 2 * b + 2 * c + e) / 6
            for part, a, b, c, e in zip(state, *slopes, strict=True)
        ]
        gap = np.abs(state[4] - dot(state[1], state[1])).ravel() / s[0]
        largest = np.where(time < ends, np.maximum(largest, gap), largest)
    return largest


def main() -> int:
    """Follow the study's own runs from ever smaller starts, with and without the weakest modes."""
    runs = semdyn.simulate(
        STUDIES["decoupling"].sweep_file,
        data={"similarity": {0: 0.7, 1: 0.8}},
        network={"init_std": TRAINED},
        record={"extra": ["coupling", "weights"], "snapshots": 2000},
    )
    start = runs.isel(init_std=0, snapshot=0)
    v, s, u = np.linalg.svd(start["table"].values[0], full_matrices=False)
    directions = np.array([start["w1"].values @ v, start["w2"].values.mT @ u.T]) / TRAINED[0]
    first, second = np.concatenate([sigma * directions for sigma in STARTS], axis=1)
    whole, two = (
        gaps(first[..., :modes], second[..., :modes], s[:modes]).reshape(len(STARTS), -1)
        for modes in (len(s), 2)
    )
    slopes = [np.diff(np.log(each).mean(axis=1)) / np.diff(np.log(STARTS)) for each in (whole, two)]
    print_table(
        ["σ from", "to", "exponent", "without modes 3 and 4"],
        (
            [f"{a:g}", f"{b:g}", f"{one:.4f}", f"{other:.4f}"]
            for a, b, one, other in zip(STARTS, STARTS[1:], *slopes, strict=False)
        ),
    )
    trained = runs["strength_gap"].sel(mode=1, init_std=TRAINED).values
    miss, rule = np.abs(whole[: len(TRAINED)] / trained - 1).max(), 2 * (1 - s[1] / s[0])
    print(f"\nThe rule gives {rule:.4f}. The trained gaps are met to a share of {miss:.1e}.")
    return int(not (miss < 0.01 and abs(slopes[0][-1] - rule) < 0.01))


if __name__ == "__main__":
    sys.exit(main())
