"""The two GPU targets, and the CUDA kernel that wraps a layout's training loop."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import llvmlite.binding as llvm

from semdyn.engine.compiler.context import Context, Signature
from semdyn.engine.compiler.ir import INTEGER, Index, IRModule, Value
from semdyn.engine.compiler.jit import optimized_module
from semdyn.engine.compiler.memory import Buffer, Memory
from semdyn.engine.compiler.target import (
    PARTIAL_SUMS,
    Combine,
    Elementwise,
    Loop,
    Target,
    along_rows,
    compute_at,
)
from semdyn.engine.compiler.trainer import write_training
from semdyn.engine.cuda.driver import MIN_CAPABILITY
from semdyn.engine.cuda.sizing import WARP

# The kernel's name. It takes the addresses of the runs' memory and status, and a count of steps.
KERNEL = "train"
# Pointers into the GPU's global memory, a block's shared memory, and a thread's local memory.
GLOBAL, SHARED, LOCAL = (f"ptr addrspace({space})" for space in (1, 3, 5))
BARRIER = "llvm.nvvm.barrier0"


class GpuTarget(Target):
    """A target whose program runs in blocks of `threads` threads, each with `lanes` runs."""

    def __init__(self, threads: int, lanes: int, scratch: str) -> None:
        super().__init__(1, 20, IRModule(GLOBAL, scratch, exclusive=threads == lanes))
        self.threads = threads
        self.run = Memory(self.code.run, lanes, on_gpu=True)
        self.scratch = Memory(self.code.scratch, on_gpu=True)

    def register(self, name: str) -> Value:
        """Read the thread's index in its block (`tid`), or the block's in the grid (`ctaid`)."""
        return self.code.call("i32", f"llvm.nvvm.read.ptx.sreg.{name}.x").cast("zext", INTEGER)

    def enter(self) -> None:
        """Emit the kernel's prologue, which gives the thread its scratch memory and its lane."""
        raise NotImplementedError


class PerThread(GpuTarget):
    """Each thread trains its own run. A warp's runs are interleaved, so its loads coalesce."""

    def __init__(self) -> None:
        super().__init__(WARP, WARP, LOCAL)

    def enter(self) -> None:
        address = self.code.private(f"[{self.scratch.size} x double]")
        self.code.line(f"{self.code.scratch.name} = addrspacecast {address} to {LOCAL}")
        self.code.lane = self.register("tid")

    def temporary(self, rows: int, columns: int, element: str) -> Buffer:
        address = self.code.private(f"[{rows * columns} x {element}]", zeroed=True)
        return Memory(address, on_gpu=True).at(0, rows, columns, element)

    def loop(self, buffers: Sequence[Buffer]) -> Loop:
        """Unroll loops over temporaries, which stay in registers if every index is a constant."""
        shared = (self.run, self.scratch)
        return self.code.range if all(buffer.memory in shared for buffer in buffers) else range


class PerBlock(GpuTarget):
    """The threads of a block train one run together, in shared memory.

    They divide each loop over a matrix among them, with a barrier before and after it. Every thread
    computes all scalars for itself, so all take the same branches and reach the same barriers. Only
    one of them stores a scalar.
    """

    def __init__(self, threads: int) -> None:
        super().__init__(threads, 1, SHARED)
        self.run.storing = self.scratch.storing = self.single_thread
        self._in_parallel_loop, self._last_barrier = False, -1

    def enter(self) -> None:
        self.code.declarations.add("@shared = external addrspace(3) global [0 x double], align 16")
        self.code.line(f"{self.code.scratch.name} = getelementptr double, {SHARED} @shared, i64 0")

    def _barrier(self) -> None:
        if self.code.events != self._last_barrier:
            self.code.declarations.add(f"declare void @{BARRIER}()")
            self.code.line(f"call void @{BARRIER}()")
            self._last_barrier = self.code.events

    def _parallel_range(self, count: int) -> Iterator[Value]:
        """Emit a loop whose iterations are divided among the threads, between two barriers."""
        self._barrier()
        self._in_parallel_loop = True
        for index in self.code.range(self.register("tid"), count, self.threads):
            yield self.code.index(index)
        self._in_parallel_loop = False
        self._barrier()

    @contextmanager
    def single_thread(self) -> Iterator[None]:
        if self._in_parallel_loop:  # this thread has its iteration to itself already
            yield
            return
        for _ in self._parallel_range(1):
            yield

    def elementwise(self, outs: Sequence[Buffer], function: Elementwise, *inputs: Buffer) -> None:
        if self._in_parallel_loop:
            return super().elementwise(outs, function, *inputs)
        buffers = along_rows((*outs, *inputs))
        for entry in self._parallel_range(buffers[0].rows * buffers[0].columns):
            compute_at(buffers, len(outs), function, *_row_and_column(entry, buffers[0]))
        return None

    def reduce(
        self, combine: Combine, start: float, function: Elementwise, *inputs: Buffer
    ) -> Value:
        buffers = along_rows(inputs)
        count = buffers[0].rows * buffers[0].columns
        if self._in_parallel_loop or count <= PARTIAL_SUMS:
            return super().reduce(combine, start, function, *inputs)
        parts = self.temporary(1, min(self.threads, math.ceil(count / 8)), buffers[0].element)
        for part in self._parallel_range(parts.columns):
            total = self.code.variable(start, parts.element)
            for entry in self.code.range(part, count, parts.columns):
                place = _row_and_column(self.code.index(entry), buffers[0])
                total.set(combine(total, *function(*(buffer.load(*place) for buffer in buffers))))
            parts[part] = total
        return self.reduce(combine, start, lambda value: [value], parts)

    def columns(self, loop: Loop, count: int) -> Iterator[tuple[Index, int]]:
        return ((column, 1) for column in self._parallel_range(count))

    def matmul(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Elementwise, *inputs: Buffer
    ) -> None:
        """Give each thread a tile of evenly spaced rows and columns.

        The tiles are interleaved, so that neighbouring threads read neighbouring addresses.
        """
        out = outs[0]
        if b.column_stride % 4 == 0 and b.columns > 1 and out.rows > 1:
            b = self.packed(b)  # or the threads would all read one bank of shared memory
        tall, wide = self._thread_tile(out)
        grid = out.part(out.rows // tall, out.columns // wide)
        for entry in self._parallel_range(grid.rows * grid.columns):
            top, left = _row_and_column(entry, grid)
            rows = _strided(a, top, 0, grid.rows, 1)
            columns = _strided(b, 0, left, 1, grid.columns)
            buffers = [
                _strided(buffer, top, left, grid.rows, grid.columns) for buffer in (*outs, *inputs)
            ]
            sums = self.tile(self.code.range, rows, columns, range(tall), self._vectors(wide))
            for (row, column, _), total in sums.items():
                compute_at(buffers, len(outs), function, row, column, 1, total)

    def _thread_tile(self, out: Buffer) -> tuple[int, int]:
        """Return the tile shape that leaves the busiest thread the least to load and multiply."""

        def cost(tile: tuple[int, int]) -> int:
            iterations = math.ceil(out.rows * out.columns / math.prod(tile) / self.threads)
            return iterations * (math.prod(tile) + 2 * sum(tile))

        talls, wides = (
            [n for n in range(1, 6) if size % n == 0] for size in (out.rows, out.columns)
        )
        return min(((tall, wide) for tall in talls for wide in wides), key=cost)


def _row_and_column(entry: Value, matrix: Buffer) -> tuple[Index, Index]:
    return (0, entry) if matrix.rows == 1 else divmod(entry, matrix.columns)


def _strided(buffer: Buffer, top: Index, left: Index, rows: int, columns: int) -> Buffer:
    """View every `rows`th row and every `columns`th column of a matrix, from an entry on."""
    return replace(
        buffer.rebased(top, left),
        row_stride=buffer.row_stride * rows,
        column_stride=buffer.column_stride * columns,
    )


@dataclass(frozen=True)
class FusedKernel:
    """A kernel that trains every run of a batch for many steps, and the sizes for its launch."""

    ptx: str
    threads: int  # in a block
    scratch_bytes: int  # of a run
    run: Memory  # of a block's runs
    status: Memory  # a copy of their `clock` and `ended`, which is all that a launch sends back

    @property
    def shared_bytes(self) -> int:
        """The shared memory that a block needs. `PerThread` needs none."""
        return self.scratch_bytes if self.run.lanes == 1 else 0


@lru_cache(maxsize=64)
def fused_kernel(signature: Signature, threads_per_run: int) -> FusedKernel:
    """Generate the kernel for batches of one signature."""
    target = PerThread() if threads_per_run == 1 else PerBlock(threads_per_run)
    status = _write_kernel(Context(signature, target), target)
    # Without the second bound, the assembler spills registers to fit more blocks side by side.
    bounds = f'ptr @{KERNEL}, !"maxntidx", i32 {target.threads}, !"minctasm", i32 1'
    ptx = to_ptx(f"{target.code}\n!nvvm.annotations = !{{!0}}\n!0 = !{{{bounds}}}")
    return FusedKernel(ptx, target.threads, 8 * target.scratch.size, target.run, status)


def _write_kernel(context: Context, target: GpuTarget) -> Memory:
    """Emit the kernel's entry point, and return the layout of its status memory."""
    code, advance = context.code, write_training(context)
    status = Memory(Value(code, GLOBAL, "%status"), context.run.lanes, on_gpu=True)
    status.storing = target.single_thread
    copies = {status.new(name=name): getattr(context, name) for name in ("clock", "ended")}

    def body() -> str:
        target.enter()
        for memory in context.run, status:
            start, name = target.register("ctaid") * (memory.size * memory.lanes), memory.base.name
            code.line(f"{name} = getelementptr double, {GLOBAL} {name}.all, {start}")
        with code.when(context.ended[0].equals(0.0)):
            target.elementwise([context.scratch.at(0, 1, context.scratch.size)], lambda: [0.0])
            advance(Value(code, INTEGER, "%steps"))
        for out, field in copies.items():
            out[0] = field[0]
        return "ret void"

    parameters = f"{GLOBAL} %run.all, {GLOBAL} %status.all, {INTEGER} %steps"
    code.define(f"ptx_kernel void @{KERNEL}({parameters})", body)
    return status


def to_ptx(code: str) -> str:
    """Compile LLVM code to PTX for the oldest supported GPU. The driver compiles that further."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        cpu="sm_{}{}".format(*MIN_CAPABILITY), opt=2, codemodel="default"
    )
    return str(machine.emit_assembly(optimized_module(code, machine)))
