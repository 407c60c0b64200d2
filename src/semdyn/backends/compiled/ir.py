"""LLVM's intermediate representation, written through Python's operators and loops."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias

REAL, INTEGER, FLAG, POINTER = "double", "i64", "i1", "ptr"
Number: TypeAlias = "Value | float"
Index: TypeAlias = "Value | int"


def reals(width: int) -> str:
    """The type of `width` numbers side by side."""
    return REAL if width == 1 else f"<{width} x {REAL}>"


class Value:
    """A number, or a vector of them, in the code being written. Scalars spread over vectors."""

    def __init__(self, code: "Code", kind: str, name: str) -> None:
        self.code, self.kind, self._name = code, kind, name

    @property
    def name(self) -> str:
        """How an instruction refers to it."""
        return self._name

    @property
    def width(self) -> int:
        """How many numbers it holds."""
        return int(self.kind[1:].split()[0]) if self.kind[0] == "<" else 1

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("its value is not known until the code runs. Use Code.when.")

    def like(self, element: str) -> str:
        """The type of as many `element`s."""
        return element if self.width == 1 else f"<{self.width} x {element}>"

    def _apply(self, real: str, integer: str, other: Number, *, swap: bool = False) -> "Value":
        if not isinstance(other, Value | int | float):
            return NotImplemented  # a traced matrix takes over
        a, b = self.code.matched(*((other, self) if swap else (self, other)))
        operation = real if REAL in a.kind else integer
        kind = a.like(FLAG) if "cmp" in operation else a.kind
        return self.code.emit(kind, f"{operation} {a}, {b.name}")

    def __add__(self, other: Number) -> "Value":
        return self._apply("fadd contract", "add", other)

    def __sub__(self, other: Number) -> "Value":
        return self._apply("fsub contract", "sub", other)

    def __rsub__(self, other: Number) -> "Value":
        return self._apply("fsub contract", "sub", other, swap=True)

    def __mul__(self, other: Number) -> "Value":
        return self._apply("fmul contract", "mul", other)

    def __truediv__(self, other: Number) -> "Value":
        return self._apply("fdiv", "sdiv", other)

    def __rtruediv__(self, other: Number) -> "Value":
        return self._apply("fdiv", "sdiv", other, swap=True)

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Number) -> "Value":
        return self._apply("fcmp olt", "icmp slt", other)

    def __le__(self, other: Number) -> "Value":
        return self._apply("fcmp ole", "icmp sle", other)

    def __gt__(self, other: Number) -> "Value":
        return self._apply("fcmp ogt", "icmp sgt", other)

    def __ge__(self, other: Number) -> "Value":
        return self._apply("fcmp oge", "icmp sge", other)

    def equals(self, other: Number) -> "Value":
        """Like every comparison, it is false if either side is NaN."""
        return self._apply("fcmp oeq", "icmp eq", other)

    def __and__(self, other: Number) -> "Value":
        return self._apply("", "and", other)

    def __or__(self, other: Number) -> "Value":
        return self._apply("", "or", other)

    def __invert__(self) -> "Value":
        return self._apply("", "xor", 1)

    def __neg__(self) -> "Value":
        return self.code.emit(self.kind, f"fneg {self}")

    def __abs__(self) -> "Value":
        return self._intrinsic("fabs")

    def sqrt(self) -> "Value":
        """The square root."""
        return self._intrinsic("sqrt")

    def _intrinsic(self, name: str) -> "Value":
        function = f"{self.kind} @llvm.{name}.{'' if self.width == 1 else f'v{self.width}'}f64"
        self.code.declarations.add(f"declare {function}({self.kind})")
        return self.code.emit(self.kind, f"call {function}({self})")

    def pick(self, if_true: Number, if_false: Number) -> "Value":
        """One or the other, as this flag says."""
        kind = reals(self.width) if self.width > 1 else None
        a, b = self.code.matched(if_true, if_false, kind=kind)
        return self.code.emit(a.kind, f"select {self}, {a}, {b}")

    def at_least(self, bound: Number) -> "Value":
        """The larger of the two. A NaN stays, and a NaN bound does nothing."""
        return (self < bound).pick(bound, self)

    def at_most(self, bound: Number) -> "Value":
        """The smaller of the two. A NaN stays, and a NaN bound does nothing."""
        return (self > bound).pick(bound, self)

    def cast(self, instruction: str, kind: str) -> "Value":
        """It as another type."""
        return self.code.emit(kind, f"{instruction} {self} to {kind}")

    def integer(self) -> "Value":
        """A whole real number as an index."""
        return self.cast("fptosi", INTEGER)

    def fold(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Join a vector's numbers into one, by halves where it can."""
        if self.width == 1:
            return self
        half = self.width // 2
        if self.width % 2:
            return join(self._lanes(0, self.width - 1).fold(join), self._lanes(self.width - 1, 1))
        return join(self._lanes(0, half), self._lanes(half, half)).fold(join)

    def _lanes(self, first: int, width: int) -> "Value":
        if width == 1:
            return self.code.emit(REAL, f"extractelement {self}, i32 {first}")
        mask = ", ".join(f"i32 {first + lane}" for lane in range(width))
        text = f"shufflevector {self}, {self.kind} poison, <{width} x i32> <{mask}>"
        return self.code.emit(reals(width), text)


class Variable(Value):
    """A value that can be set again. Each use reads what it holds at that place."""

    @property
    def name(self) -> str:
        return self.code.emit(self.kind, f"load {self.kind}, ptr {self._name}").name

    def now(self) -> Value:
        """What it holds at this place, which later assignments leave as it is."""
        return Value(self.code, self.kind, self.name)

    def set(self, value: Number) -> None:
        """Assign to it."""
        self.code.line(f"store {self.code.matched(value, kind=self.kind)[0]}, ptr {self._name}")


class Code:
    """A module of routines. Each is handed two addresses: its run's memory, and scratch memory."""

    def __init__(self) -> None:
        self.run, self.scratch = Value(self, POINTER, "%run"), Value(self, POINTER, "%scratch")
        self.declarations: set[str] = set()
        # The branches and loops that are open. What was computed in one is there until it closes.
        self.scopes: list[object] = [object()]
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

    def matched(self, *numbers: Number, kind: str | None = None) -> list[Value]:
        """The numbers as values of one type: `kind`, or else that of the widest."""
        if kind is None:
            values = [number for number in numbers if isinstance(number, Value)]
            plain = INTEGER if isinstance(numbers[0], int) else REAL
            kind = max(values, key=lambda value: value.width).kind if values else plain
        return [self._converted(number, kind) for number in numbers]

    def _converted(self, number: Number, kind: str) -> Value:
        width = Value(self, kind, "").width
        if not isinstance(number, Value):
            element = kind.split()[-1].rstrip(">")
            text = "0x" + struct.pack(">d", number).hex() if element == REAL else str(int(number))
            lanes = ", ".join([f"{element} {text}"] * width)
            return Value(self, kind, text if width == 1 else f"<{lanes}>")
        if number.width == width:
            return number
        one = self.emit(kind, f"insertelement {kind} poison, {number}, i32 0")
        return self.emit(
            kind, f"shufflevector {one}, {kind} poison, <{width} x i32> zeroinitializer"
        )

    def variable(self, start: Number, kind: str | None = None) -> Variable:
        """A new variable of the routine being written."""
        (value,) = self.matched(start, kind=kind)
        variable = Variable(self, value.kind, name := f"%v{next(self._numbers)}")
        self._slots.append(f"{name} = alloca {value.kind}")
        variable.set(value)
        return variable

    @contextmanager
    def when(self, condition: Value, *, then: str | None = None) -> Iterator[None]:
        """What is written inside runs only on a condition, and goes on at the label `then`."""
        inside, after = f"b{next(self._numbers)}", f"b{next(self._numbers)}"
        self.line(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        self.scopes.append(object())
        yield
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

    def routine(
        self, body: Callable[..., Value | None], *kinds: str, name: str | None = None
    ) -> Callable[..., Value]:
        """Write `body` once, for arguments of `kinds`. Returns what writes a call to it.

        A routine returns a real number, 0 if its body gives none. One with a `name` can be
        called from outside.
        """
        outer = self._slots, self._lines, self.scopes
        self._slots, self._lines, self.scopes = [], [], [object()]
        arguments = [Value(self, kind, f"%a{n}") for n, kind in enumerate(kinds)]
        result = body(*arguments)
        self.line(f"ret {self.matched(0.0 if result is None else result)[0]}")
        head = f"{REAL} @{name or f'routine{next(self._numbers)}'}"
        given = ", ".join(["ptr noalias %run", "ptr noalias %scratch", *map(str, arguments)])
        opening = f"define {'' if name else 'internal '}{head}({given}) nounwind {{"
        self._routines.append("\n".join([opening, *self._slots, *self._lines, "}"]))
        self._slots, self._lines, self.scopes = outer

        def call(*numbers: Number) -> Value:
            values = [self._converted(*pair) for pair in zip(numbers, kinds, strict=True)]
            return self.emit(REAL, f"call {head}({_listed([self.run, self.scratch, *values])})")

        return call

    def call_address(self, address: int, pointers: Sequence[Value]) -> None:
        """Call a function of this process that takes pointers, as Fortran's do."""
        self.line(f"call void inttoptr (i64 {address} to ptr)({_listed(pointers)})")


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))
