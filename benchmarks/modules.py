"""Times torch modules against JAX and torch's `vmap`: `python benchmarks/modules.py [ROW ...]`.

semdyn's time is a job's on one core: tables, starts, training, snapshots, crossings and measures.
The peers are handed tables and starts, and only train. Nobody is charged for compiling.
"""

import argparse
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import common
from common import figure, in_turns, print_table, processor, timer, use_one_core

use_one_core()

from peers_modules import ModuleRuns, with_jax, with_vmap  # noqa: E402
from workloads import MODULES, WORKLOADS  # noqa: E402

from semdyn.engine.paths import path_of  # noqa: E402

# The largest difference in the final loss that counts as the same result.
EQUAL = 1e-9
# Against compiled code, `vmap` is timed on so many steps, which take it about as long.
VMAP_STEPS = 64


def rows(names: Sequence[str]) -> Iterator[list[str]]:
    """Yield a line for each workload."""
    for name in names:
        workload, layout = MODULES[name], MODULES[name].point.layout
        ours = workload.run().values["final_loss"][0]  # this compiles
        runs, path = ModuleRuns.of(workload, workload.runs), path_of(layout, "cpu")
        steps = layout.n_items if layout.algorithm == "sgd" else 1
        epochs = VMAP_STEPS // steps if path == "compiled" else workload.train["epochs"]
        jitted, loss = with_jax(runs, workload.batches)
        mapped, train = with_vmap(runs, epochs)
        losses = [loss] if path == "compiled" else [loss, train()]
        gap = max(abs(ours - theirs) for theirs in losses)
        if not gap < EQUAL:
            raise RuntimeError(f"{name}: a peer's final loss differs from semdyn's by {gap:.1e}.")
        timers = [timer(workload.run, workload.runs), jitted, mapped]
        if name.startswith("layers"):
            dense = WORKLOADS[f"rumelhart-{layout.algorithm}"]
            dense.run()
            timers.append(timer(dense.run, dense.runs))
        seconds, *others = in_turns(*timers)
        ratios = [f"{figure(other / seconds)}×" for other in others]
        yield [name, path, figure(1e3 * seconds), *[*ratios, "–"][:3], f"{gap:.0e}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(MODULES))
    parser.add_argument("--seconds", type=float, default=common.TURNS_SECONDS, help="for each row")
    chosen = parser.parse_args()
    unknown = set(chosen.rows) - set(MODULES)
    if unknown:
        parser.error(f"there is no row {unknown.pop()}. Use {', '.join(MODULES)}.")
    common.TURNS_SECONDS = chosen.seconds
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "llvmlite", "jax"))
    print(f"One core of {processor()}; {packages}. Times are per run.")
    against = [f"against {peer}" for peer in ("JAX", "`vmap`", "`dense`")]
    print_table(
        ["row", "path", "semdyn, ms", *against, "difference"], rows(chosen.rows or list(MODULES))
    )
