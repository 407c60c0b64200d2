"""Checks CUDA against the CPU, and times both against JAX on the same card.

    python benchmarks/cuda.py [--device cpu] [--runs N]

It needs torch, NumPy and SciPy, and uses JAX if that is installed. With `--device cpu` the torch
path stands in for the card. It exits with 1 if any results differ.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))  # semdyn need not be installed
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX and torch share the card

import numpy as np
import peers
import torch
from common import figure, print_table, timed

from semdyn.data.tree import Tree
from semdyn.training.phase import Phase
from semdyn.training.problem import Problem, start_runs
from semdyn.training.settings import Settings
from semdyn.training.task import Task
from semdyn.training.train import Outcome, train

GD = {"algorithm": "gd", "learning_rate": 0.02, "t_max": 20.0, "hidden": 16, "modes": 4}
LARGE = GD | {"learning_rate": 0.05, "t_max": 15.0}
# Items, features, runs, and keys.
CASES: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    "`gd` 4 × 7": (4, 7, 16384, GD | {"hidden": 4}),
    "`gd` 8 × 1000": (8, 1000, 4096, GD),
    "`gd` 64 × 4096": (64, 4096, 128, LARGE | {"hidden": 64}),
    "`gd` 256 × 4096": (256, 4096, 64, LARGE),
    "`sgd` 8 × 1000": (8, 1000, 4096, LARGE | {"algorithm": "sgd"}),
    "`gd` with `tanh` 8 × 1000": (8, 1000, 4096, GD | {"activation": "tanh"}),
    "`flow` 8 × 1000": (8, 1000, 4096, GD | {"algorithm": "flow"}),
    "`flow` 8 × inf, tied modes": (8, 0, 4096, GD | {"algorithm": "flow"}),
    "`gd` 8 × 1000, `float32`": (8, 1000, 4096, GD | {"dtype": "float32"}),
}
CPU_RUNS = 64


def started(items: int, features: int, runs: int, keys: dict[str, Any]) -> list[Problem]:
    """Runs on trees of their own. No features stands for infinitely many."""
    model = Tree(n_items=items, n_features=features or "inf", scale="per_feature").settle(Path())
    settings = Settings.of(keys)
    return start_runs([(Phase(Task(model.table(seed)), settings), seed) for seed in range(runs)])


def trained(problems: Sequence[Problem], device: str, **switches: str) -> tuple[float, Outcome]:
    """Seconds a run, from started problems to results on the host, and those results."""
    with patch.dict(os.environ, switches):
        seconds, outcome = timed(lambda: train(problems, device=device), 2, time.perf_counter)
    return seconds / len(problems), outcome


def difference(outcome: Outcome, reference: Outcome) -> float:
    """The largest in anything recorded; infinite if only one of the two has a NaN."""
    gaps = []
    for name in ("strength", "loss", "crossing", "final"):
        theirs = getattr(reference, name)
        ours = getattr(outcome, name)[: len(theirs)]
        gap = np.nan_to_num(np.abs(ours - theirs) / (1 + np.abs(theirs)), nan=np.inf)
        gaps.append(gap[~(np.isnan(ours) & np.isnan(theirs))].max(initial=0))
    return float(max(gaps))


def rows(device: str, most: int, failed: list[str]) -> Iterator[list[str]]:
    """One for each case. Those whose results differ are added to `failed`."""
    for name, (items, features, runs, keys) in CASES.items():
        problems = started(items, features, min(runs, most), keys)
        layout = problems[0].layout
        cpu, reference = trained(problems[:CPU_RUNS], "cpu")
        ways = [
            trained(problems, device, SEMDYN_COMPILED="0", SEMDYN_CUDA_GRAPHS=graphs)
            for graphs in ("0" if device == "cpu" else "01")
        ]
        gap = max(difference(outcome, reference) for _, outcome in ways)
        peer = None
        if find_spec("jax") and layout.algorithm != "flow" and layout.dtype == "float64":
            import jax
            from peers_jax import descend

            card = jax.devices(device)[0]
            peer, weights = descend(peers.Given.of(problems), [len(problems)], card)
            layers = problems[0].state.basis.restore(reference.final[0])
            gap = max(gap, *(np.abs(a - b[0]).max() for a, b in zip(layers, weights, strict=True)))
        allowed = (
            1e-3 if layout.dtype == "float32" else 1e-6 if layout.algorithm == "flow" else 1e-9
        )
        if not gap < allowed:
            failed.append(name)
        times = cpu, ways[0][0], ways[1][0] if ways[1:] else None, peer
        yield [
            f"{name}, {len(problems):,} runs",
            *(figure(1e3 * seconds) if seconds else "–" for seconds in times),
            f"{figure(peer / min(seconds for seconds, _ in ways))}×" if peer else "–",
            f"{gap:.0e}",
        ]


def main() -> int:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--runs", type=int, help="the most runs in a case; 4 on the CPU")
    options = parser.parse_args()
    on_card = options.device == "cuda"
    if on_card and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device. Use --device cpu to try the script itself.")
    print(f"{torch.cuda.get_device_name() if on_card else 'No card'}; torch {torch.__version__}.")
    failed: list[str] = []
    times = [f"{what}, ms a run" for what in ("CPU", "device", "device with graphs", "JAX")]
    most = options.runs or (sys.maxsize if on_card else 4)
    print_table(["case", *times, "against JAX", "difference"], rows(options.device, most, failed))
    if failed:
        print(f"Results differ in: {'; '.join(failed)}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
