"""A module of LLVM's intermediate representation, written through Python's `with` and `for`."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, zip_longest
from typing import TypeVar

import numpy as np

from semdyn.engine.compiler.value import (
    DOUBLE,
    INTEGER,
    SINGLE,
    Index,
    Mutable,
    Number,
    Value,
    parts,
    vector,
)

Piece = TypeVar("Piece")


class IRModule:
    """A module of routines. Each is handed its runs' memory, scratch memory, and a lane.

    Args:
        run, scratch: The types of the first two, which are pointers.
        alone: Whether no other thread touches those memories.
    """

    def __init__(self, run: str = "ptr", scratch: str = "ptr", *, alone: bool = True) -> None:
        self.run, self.scratch = Value(self, run, "%run"), Value(self, scratch, "%scratch")
        # Where runs lie side by side: the first that is worked on, and how many at once.
        self.lane: Index = 0
        self.lanes = 1
        self.declarations: set[str] = set()
        # The branches and loops that are open. What was computed in one is there until it closes.
        self.scopes: list[object] = [object()]
        # Accesses of memory, branches and calls so far. Without one, a second barrier is needless.
        self.events = 0
        self._alone = alone
        self._routines: list[str] = []
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = count()

    def __str__(self) -> str:
        return "\n".join([*sorted(self.declarations), *self._routines])

    def line(self, text: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(text)

    def emit(self, kind: str, text: str) -> Value:
        """Add an instruction, and return its result."""
        name = f"%v{next(self._numbers)}"
        self.line(f"{name} = {text}")
        return Value(self, kind, name)

    def call(self, kind: str, function: str, *arguments: Value) -> Value:
        """Call a function that LLVM provides."""
        self.declarations.add(f"declare {kind} @{function}({', '.join(a.kind for a in arguments)})")
        return self.emit(kind, f"call {kind} @{function}({_listed(arguments)})")

    def index(self, index: Index) -> Value:
        """An index as a value."""
        return self.converted(index, INTEGER)

    def real(self, index: Index) -> Value:
        """An index as a real number."""
        return self.index(index).cast("sitofp", DOUBLE)

    def matched(self, *numbers: Number, width: int = 1) -> list[Value]:
        """The numbers as values of one type: the widest and most precise among them."""
        values = [number for number in numbers if isinstance(number, Value)]
        elements = [v.element for v in values] or [INTEGER if type(numbers[0]) is int else DOUBLE]
        element = DOUBLE if DOUBLE in elements else elements[0]
        kind = vector(element, max([width, *(value.width for value in values)]))
        return [self.converted(number, kind) for number in numbers]

    def converted(self, number: Number, kind: str) -> Value:
        """A number as a value of a type."""
        if not isinstance(number, Value):
            return Value(self, kind, _constant(number, kind))
        number = number.now() if isinstance(number, Mutable) else number
        if number.kind == kind:
            return number
        wanted = Value(self, kind, "poison")
        if number.element != wanted.element:
            number = number.cast("fpext" if wanted.element == DOUBLE else "fptrunc", wanted.element)
        if number.width == wanted.width:
            return number
        mask = f"<{wanted.width} x i32> zeroinitializer"
        return self.emit(kind, f"shufflevector {wanted.with_lane(0, number)}, {wanted}, {mask}")

    def private(self, kind: str, *, zeroed: bool = False) -> Value:
        """The address of room that belongs to the routine being written."""
        name = f"%v{next(self._numbers)}"
        self._slots.insert(0, f"{name} = alloca {kind}, align {64 if kind[0] == '<' else 8}")
        self._slots += [f"store {kind} zeroinitializer, ptr {name}"] * zeroed
        return Value(self, "ptr", name)

    def variable(self, start: Number, kind: str | None = None) -> Mutable:
        """A new variable of the routine being written. A real one has a number for each lane."""
        kind = kind or self.matched(start, width=self.lanes if type(start) is float else 1)[0].kind
        variable = Mutable(self, kind, self.private(kind).name)
        variable.set(start)
        return variable

    @contextmanager
    def when(self, condition: Value, *, then: str | None = None) -> Iterator[None]:
        """What is written inside runs only on a condition, and goes on at the label `then`."""
        inside, after = f"b{next(self._numbers)}", f"b{next(self._numbers)}"
        self.line(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        self.scopes.append(object())
        self.events += 1
        yield
        self.events += 1
        self.scopes.pop()
        self.line(f"br label %{then or after}\n{after}:")

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """What is written inside runs for as long as a condition holds."""
        top = f"b{next(self._numbers)}"
        self.line(f"br label %{top}\n{top}:")
        with self.when(condition(), then=top):
            yield

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """A loop in the code. Its body is written once, or not at all if it would never run."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        index = self.variable(start)
        with self.repeat(lambda: index < stop):
            yield index.now()
            index.set(index + step)

    def interleaved(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """A loop over independent pieces of work without branches, whose instructions take turns.

        A processor looks only so far ahead. It then finds other work there while a result is due.
        """
        lines, written = self._lines, []
        for piece in pieces:
            self._lines = []
            yield piece
            written.append(self._lines)
        self._lines = lines
        lines += filter(None, chain(*zip_longest(*written)))

    def define(self, opening: str, body: Callable[[], str]) -> None:
        """Add a function. `body` writes it, and returns its last instruction."""
        outer = self._slots, self._lines, self.scopes, self.lane, self.lanes
        self._slots, self._lines, self.scopes, self.lanes = [], [], [object()], 1
        self.events += 1
        self.line(body())
        attributes = "nounwind" if self._alone else "nounwind convergent"
        lines = [f"define {opening} {attributes} {{", *self._slots, *self._lines, "}"]
        self._routines.append("\n".join(lines))
        self.events += 1
        self._slots, self._lines, self.scopes, self.lane, self.lanes = outer

    def routine(
        self, body: Callable[..., Value | None], *kinds: str, name: str | None = None
    ) -> Callable[..., Value]:
        """Write `body` once, for arguments of `kinds`. Returns what writes a call to it.

        A routine returns a real number, 0 if its body gives none. One with a `name` can be
        called from outside.
        """
        lane = Value(self, INTEGER, "%lane")
        arguments = [Value(self, kind, f"%a{n}") for n, kind in enumerate(kinds)]

        def written() -> str:
            self.lane = lane
            result = body(*arguments)
            return f"ret {self.converted(0.0 if result is None else result, DOUBLE)}"

        head = f"{DOUBLE} @{name or f'routine{next(self._numbers)}'}"
        memories = [
            f"{m.kind}{' noalias' * self._alone} {m.name}" for m in (self.run, self.scratch)
        ]
        given = ", ".join([*memories, _listed([lane, *arguments])])
        self.define(f"{'' if name else 'internal '}{head}({given})", written)

        def call(*numbers: Number) -> Value:
            values = [self.converted(*pair) for pair in zip(numbers, kinds, strict=True)]
            given = [self.run, self.scratch, self.index(self.lane), *values]
            self.events += 1
            return self.emit(DOUBLE, f"call {head}({_listed(given)})")

        return call


def _constant(number: float, kind: str) -> str:
    element, width = parts(kind)
    if element in (DOUBLE, SINGLE):  # LLVM takes either as the bits of a double
        exact = float(np.float32(number)) if element == SINGLE else number
        text = "0x" + struct.pack(">d", exact).hex().upper()
    else:
        text = str(int(number))
    return text if width == 1 else f"<{', '.join([f'{element} {text}'] * width)}>"


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))
