"""Numbers in written code. Python's operators on them write LLVM's instructions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from semdyn.engine.compiler.ir import IRModule

DOUBLE, SINGLE, INTEGER, FLAG = "double", "float", "i64", "i1"
Number: TypeAlias = "Value | float"
Index: TypeAlias = "Value | int"


def vector(element: str, width: int) -> str:
    """The type of `width` numbers side by side."""
    return element if width == 1 else f"<{width} x {element}>"


@cache
def parts(kind: str) -> tuple[str, int]:
    """The inverse of `vector`."""
    return (kind.split()[-1][:-1], int(kind[1:].split()[0])) if kind[0] == "<" else (kind, 1)


class Value:
    """A number, or a vector of them, in the code being written. Scalars spread over vectors.

    A product that is added to is rounded only once. That is decided here and not by LLVM, so
    that an expression gives the same bits wherever it is written.
    """

    def __init__(self, code: "IRModule", kind: str, name: str) -> None:
        self.code, self.kind, self._name = code, kind, name
        self.element, self.width = parts(kind)
        self._factors: tuple[Value, Value] | None = None

    @property
    def name(self) -> str:
        """How an instruction refers to it."""
        return self._name

    @property
    def real(self) -> bool:
        """Whether it is of floating point."""
        return self.element in (DOUBLE, SINGLE)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("its value is not known until the code runs. Use Code.when.")

    def now(self) -> "Value":
        """It as it is at this place, and rounded."""
        return Value(self.code, self.kind, self.name)

    def _apply(self, real: str, integer: str, other: Number, *, swap: bool = False) -> "Value":
        if not isinstance(other, Value | int | float):
            return NotImplemented  # a traced matrix takes over
        a, b = self.code.matched(*((other, self) if swap else (self, other)))
        operation = real if a.real else integer
        if operation in ("fadd", "fsub") and b._factors:
            first, second = b._factors
            return (first if operation == "fadd" else -first).multiply_add(second, a)
        if operation in ("fadd", "fsub") and a._factors:
            return a._factors[0].multiply_add(a._factors[1], b if operation == "fadd" else -b)
        kind = vector(FLAG, a.width) if "cmp" in operation else a.kind
        result = self.code.emit(kind, f"{operation} {a}, {b.name}")
        result._factors = (a, b) if operation == "fmul" else None
        return result

    def multiply_add(self, factor: Number, addend: Number) -> "Value":
        """self · factor + addend."""
        first, *others = self.code.matched(self, factor, addend)
        return first.intrinsic("fmuladd", *others)

    def __add__(self, other: Number) -> "Value":
        return self._apply("fadd", "add", other)

    def __sub__(self, other: Number) -> "Value":
        return self._apply("fsub", "sub", other)

    def __rsub__(self, other: Number) -> "Value":
        return self._apply("fsub", "sub", other, swap=True)

    def __mul__(self, other: Number) -> "Value":
        return self._apply("fmul", "mul", other)

    def __truediv__(self, other: Number) -> "Value":
        return self._apply("fdiv", "", other)

    def __rtruediv__(self, other: Number) -> "Value":
        return self._apply("fdiv", "", other, swap=True)

    __radd__, __rmul__ = __add__, __mul__

    def __divmod__(self, divisor: int) -> tuple["Value", "Value"]:
        """Of an index. It takes 32 bits, in which a card divides much faster."""
        quotient = self.cast("trunc", "i32")._apply("", "udiv", divisor).cast("zext", INTEGER)
        return quotient, self - quotient * divisor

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

    def __xor__(self, other: Number) -> "Value":
        return self._apply("", "xor", other)

    def __lshift__(self, other: Number) -> "Value":
        return self._apply("", "shl", other)

    def __rshift__(self, other: Number) -> "Value":
        return self._apply("", "lshr", other)

    def __invert__(self) -> "Value":
        return self ^ 1

    def __neg__(self) -> "Value":
        return self.code.emit(self.kind, f"fneg {self}")

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def sqrt(self) -> "Value":
        """The square root."""
        return self.intrinsic("sqrt")

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        """One of LLVM's functions, whose result has this type."""
        element = {DOUBLE: "f64", SINGLE: "f32"}.get(self.element, self.element)
        suffix = element if self.width == 1 else f"v{self.width}{element}"
        return self.code.call(self.kind, f"llvm.{name}.{suffix}", self, *others)

    def pick(self, if_true: Number, if_false: Number) -> "Value":
        """One or the other, as this flag says."""
        a, b = self.code.matched(if_true, if_false, width=self.width)
        return self.code.emit(a.kind, f"select {self}, {a}, {b}")

    def at_least(self, bound: Number) -> "Value":
        """The larger of the two. A NaN stays, and a NaN bound does nothing."""
        return (self < bound).pick(bound, self)

    def at_most(self, bound: Number) -> "Value":
        """The smaller of the two. A NaN stays, and a NaN bound does nothing."""
        return (self > bound).pick(bound, self)

    def cast(self, instruction: str, element: str) -> "Value":
        """Each of its numbers as another type."""
        kind = vector(element, self.width)
        return self.code.emit(kind, f"{instruction} {self} to {kind}")

    def integer(self) -> "Value":
        """A whole real number as an index."""
        return self.cast("fptosi", INTEGER)

    def lane(self, index: Index) -> "Value":
        """One number of a vector."""
        return self.code.emit(self.element, f"extractelement {self}, {self.code.index(index)}")

    def with_lane(self, index: Index, number: Number) -> "Value":
        """The vector with one number replaced."""
        value, place = self.code.converted(number, self.element), self.code.index(index)
        return self.code.emit(self.kind, f"insertelement {self}, {value}, {place}")

    def shuffled(self, lanes: Sequence[int], filler: Number = 0.0) -> "Value":
        """Some of a vector's numbers. The lanes after its last are those of `filler`."""
        if self.width == 1:
            return self.code.converted(filler, vector(self.element, len(lanes))).with_lane(0, self)
        if len(lanes) == 1:
            return self.lane(lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        text = f"shufflevector {self}, {self.code.converted(filler, self.kind)}, {mask}"
        return self.code.emit(vector(self.element, len(lanes)), text)

    def widened(self, width: int, filler: float) -> "Value":
        """A vector filled up to a width, and rounded."""
        lanes = [min(lane, self.width) for lane in range(width)]
        return self.now() if width == self.width else self.shuffled(lanes, filler)

    def fold(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Join a vector's numbers into one, by halves. Its width is a power of 2."""
        if not (half := self.width // 2):
            return self
        return join(self.shuffled(range(half)), self.shuffled(range(half, self.width))).fold(join)


class Mutable(Value):
    """A value that can be set again. Each use reads what it holds at that place."""

    @property
    def name(self) -> str:
        return self.code.emit(self.kind, f"load {self.kind}, ptr {self._name}").name

    def set(self, value: Number) -> None:
        """Assign to it."""
        self.code.line(f"store {self.code.converted(value, self.kind)}, ptr {self._name}")
