"""The targets on a card: a run in each thread, or one run in each block of threads."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from semdyn.engine.compiler.ir import IRModule
from semdyn.engine.compiler.memory import Buffer, Memory
from semdyn.engine.compiler.target import (
    PARTIAL_SUMS,
    Entries,
    Join,
    Loop,
    Target,
    along_rows,
    put,
)
from semdyn.engine.compiler.value import INTEGER, Index, Value
from semdyn.engine.cuda.sizing import WARP

# Pointers into the card's memory, into a block's shared memory, and into a thread's own.
GLOBAL, SHARED, LOCAL = (f"ptr addrspace({space})" for space in (1, 3, 5))
BARRIER = "llvm.nvvm.barrier0"


class CardTarget(Target):
    """A target whose program runs in blocks of `threads`, each with `lanes` runs."""

    def __init__(self, threads: int, lanes: int, scratch: str) -> None:
        super().__init__(1, 20, IRModule(GLOBAL, scratch, alone=threads == lanes))
        self.threads = threads
        self.run = Memory(self.code.run, lanes, on_card=True)
        self.scratch = Memory(self.code.scratch, on_card=True)

    def register(self, name: str) -> Value:
        """The thread's number in its block (`tid`), or the block's in the launch (`ctaid`)."""
        return self.code.call("i32", f"llvm.nvvm.read.ptx.sreg.{name}.x").cast("zext", INTEGER)

    def enter(self) -> None:
        """Begin the kernel: give the thread its scratch memory and its lane."""
        raise NotImplementedError


class PerThread(CardTarget):
    """Each thread trains its own run. A warp's runs lie side by side, so its loads coalesce."""

    def __init__(self) -> None:
        super().__init__(WARP, WARP, LOCAL)

    def enter(self) -> None:
        room = self.code.private(f"[{self.scratch.size} x double]")
        self.code.line(f"{self.code.scratch.name} = addrspacecast {room} to {LOCAL}")
        self.code.lane = self.register("tid")

    def temporary(self, rows: int, columns: int, element: str) -> Buffer:
        room = self.code.private(f"[{rows * columns} x {element}]", zeroed=True)
        return Memory(room, on_card=True).at(0, rows, columns, element)

    def loop(self, views: Sequence[Buffer]) -> Loop:
        """Loops over temporaries are unrolled: with constant indices, those stay in registers."""
        shared = (self.run, self.scratch)
        return self.code.range if all(view.memory in shared for view in views) else range


class PerBlock(CardTarget):
    """The threads of a block train one run in shared memory.

    They divide each loop over a matrix, with a barrier on either side. Everything else all of them
    compute alike, so all take the same branches; and one of them stores.
    """

    def __init__(self, threads: int) -> None:
        super().__init__(threads, 1, SHARED)
        self.run.storing = self.scratch.storing = self.alone
        self._divided, self._last_barrier = False, -1

    def enter(self) -> None:
        self.code.declarations.add("@shared = external addrspace(3) global [0 x double], align 16")
        self.code.line(f"{self.code.scratch.name} = getelementptr double, {SHARED} @shared, i64 0")

    def _barrier(self) -> None:
        if self.code.events != self._last_barrier:
            self.code.declarations.add(f"declare void @{BARRIER}()")
            self.code.line(f"call void @{BARRIER}()")
            self._last_barrier = self.code.events

    def _dealt(self, count: int) -> Iterator[Value]:
        """A loop whose turns are dealt out to the threads."""
        self._barrier()
        self._divided = True
        for turn in self.code.range(self.register("tid"), count, self.threads):
            yield self.code.index(turn)
        self._divided = False
        self._barrier()

    @contextmanager
    def alone(self) -> Iterator[None]:
        for _ in [None] if self._divided else self._dealt(1):
            yield

    def each(self, outs: Sequence[Buffer], function: Entries, *inputs: Buffer) -> None:
        if self._divided:
            return super().each(outs, function, *inputs)
        views = along_rows((*outs, *inputs))
        for entry in self._dealt(views[0].rows * views[0].columns):
            put(views, len(outs), function, *_row_and_column(entry, views[0]))
        return None

    def fold(self, join: Join, start: float, function: Entries, *inputs: Buffer) -> Value:
        views = along_rows(inputs)
        count = views[0].rows * views[0].columns
        if self._divided or count <= PARTIAL_SUMS:
            return super().fold(join, start, function, *inputs)
        parts = self.temporary(1, min(self.threads, math.ceil(count / 8)), views[0].element)
        for part in self._dealt(parts.columns):
            total = self.code.variable(start, parts.element)
            for entry in self.code.range(part, count, parts.columns):
                place = _row_and_column(self.code.index(entry), views[0])
                total.set(join(total, *function(*(view.load(*place) for view in views))))
            parts[part] = total
        return self.fold(join, start, lambda value: [value], parts)

    def columns(self, loop: Loop, count: int) -> Iterator[tuple[Index, int]]:
        return ((column, 1) for column in self._dealt(count))

    def product(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Entries, *inputs: Buffer
    ) -> None:
        """Each thread takes a tile of every so many rows and columns, beside its neighbour's."""
        out = outs[0]
        if b.across % 4 == 0 and b.columns > 1 and out.rows > 1:  # they would all read one bank
            self.copy(turned := self.temporary(b.rows, b.columns, b.element), b)
            b = turned
        tall, wide = self._thread_tile(out)
        grid = out.part(out.rows // tall, out.columns // wide)
        for entry in self._dealt(grid.rows * grid.columns):
            top, left = _row_and_column(entry, grid)
            rows = _every(a, top, 0, grid.rows, 1)
            columns = _every(b, 0, left, 1, grid.columns)
            views = [_every(view, top, left, grid.rows, grid.columns) for view in (*outs, *inputs)]
            sums = self.tile(self.code.range, rows, columns, range(tall), self._vectors(wide))
            for (row, column, _), total in sums.items():
                put(views, len(outs), function, row, column, 1, total)

    def _thread_tile(self, out: Buffer) -> tuple[int, int]:
        """The tile with which the busiest thread has the least to load and multiply."""

        def cost(tile: tuple[int, int]) -> int:
            turns = math.ceil(out.rows * out.columns / math.prod(tile) / self.threads)
            return turns * (math.prod(tile) + 2 * sum(tile))

        talls, wides = (
            [n for n in range(1, 6) if size % n == 0] for size in (out.rows, out.columns)
        )
        return min(((tall, wide) for tall in talls for wide in wides), key=cost)


def _row_and_column(entry: Value, matrix: Buffer) -> tuple[Index, Index]:
    return (0, entry) if matrix.rows == 1 else divmod(entry, matrix.columns)


def _every(view: Buffer, top: Index, left: Index, rows: int, columns: int) -> Buffer:
    """The matrix of every so many rows and columns of another, from an entry on."""
    return replace(view.pinned(top, left), down=view.down * rows, across=view.across * columns)
