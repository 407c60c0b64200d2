"""What NVIDIA's assembler makes of the fused kernels: `python benchmarks/kernels.py [ROW ...]`.

It needs no GPU. The rows are those of engine.py and modules.py.
"""

import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path

from common import figure, print_table, timed
from workloads import MODULES, WORKLOADS

from semdyn.engine.cuda.sizing import threads_per_run
from semdyn.engine.cuda.trainer import kernel_of
from semdyn.engine.paths import path_of, traced_batch
from semdyn.engine.training.batching import batch_of

ARCHITECTURES = "sm_75", "sm_80", "sm_90", "sm_120"
PTXAS = str(distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas"))


def assembled(ptx: str, architecture: str) -> tuple[int, int, float]:
    """A thread's registers, the bytes that it spills, and the assembler's CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernel.ptx").write_text(ptx)
        command = [PTXAS, "--verbose", f"--gpu-name={architecture}", "kernel.ptx"]
        began = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        said = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stderr
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - began
    registers, spills = (
        re.findall(rf"(\d+) {w}", said) for w in ("registers", "bytes spill stores")
    )
    return max(map(int, registers)), sum(map(int, spills)), seconds


def rows(names: Sequence[str]) -> Iterator[list[str]]:
    """A line for each workload that has a kernel."""
    for workload in ((WORKLOADS | MODULES)[name] for name in names):
        layout = workload.point.layout.stepped
        if path_of(layout, "cuda") != "kernel":
            continue
        batch = traced_batch(batch_of(workload.problems(1), keep_states=False))
        assert batch
        writing, kernel = timed(lambda: kernel_of(batch))  # noqa: B023
        registers, spills, seconds = zip(
            *(assembled(kernel.ptx, a) for a in ARCHITECTURES), strict=True
        )
        yield [
            workload.label,
            str(threads_per_run(layout)),
            figure(kernel.shared_bytes / 1024),
            *(", ".join(map(str, counts)) for counts in (registers, spills)),
            f"{writing:.1f} + {max(seconds):.1f}",
        ]


if __name__ == "__main__":
    print(f"Registers and spills are for {', '.join(ARCHITECTURES)}.")
    header = ["threads a run", "shared KB", "registers", "spilled bytes", "LLVM + ptxas, s"]
    print_table(
        ["items × features, hidden, runs", *header], rows(sys.argv[1:] or [*WORKLOADS, *MODULES])
    )
