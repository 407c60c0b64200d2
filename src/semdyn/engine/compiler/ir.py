"""Emits LLVM's intermediate representation (IR) as text, through Python's own syntax.

Operators on a `Value` emit arithmetic. An `IRModule` collects the instructions, and emits branches
and loops through `with` and `for`:

    total = code.variable(0.0)
    for index in code.range(0, size):  # Python runs this body once, and it becomes a loop
        with code.when(row[index] > 0.0):
            total.set(total + row[index])
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, count, zip_longest
from typing import TypeAlias, TypeVar

import numpy as np

# LLVM's types, as its text spells them.
DOUBLE, SINGLE, INTEGER, FLAG = "double", "float", "i64", "i1"
# A Python number is known while tracing, and a `Value` only when the generated code runs.
Number: TypeAlias = "Value | float"
Index: TypeAlias = "Value | int"
Piece = TypeVar("Piece")


def vector(element: str, width: int) -> str:
    """Return the LLVM type of a vector of `width` elements, which is a scalar at width 1."""
    return element if width == 1 else f"<{width} x {element}>"


@cache
def split_type(ir_type: str) -> tuple[str, int]:
    """Return the element type and the width of an LLVM type."""
    if not ir_type.startswith("<"):
        return ir_type, 1
    width, _, element = ir_type[1:-1].split()
    return element, int(width)


class Value:
    """A scalar or a SIMD vector in generated code. A scalar broadcasts against a vector.

    A product remembers its factors, so that adding to it emits a fused multiply-add, which rounds
    only once. If LLVM chose what to fuse, the same expression could give different bits on
    different targets.
    """

    def __init__(self, code: "IRModule", ir_type: str, name: str) -> None:
        self.code, self.ir_type, self._name = code, ir_type, name
        self.element, self.width = split_type(ir_type)
        self._factors: tuple[Value, Value] | None = None  # if it is a product that may be fused

    @property
    def name(self) -> str:
        """The operand by which an instruction refers to the value."""
        return self._name

    @property
    def real(self) -> bool:
        """Whether the elements are floating-point numbers."""
        return self.element in (DOUBLE, SINGLE)

    def __str__(self) -> str:
        return f"{self.ir_type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known while tracing. Use IRModule.when or Value.select.")

    def now(self) -> "Value":
        """Return the value as it is at this point of the code.

        A variable is read here, so later assignments do not change the result. A product is rounded
        here, and is not fused into a later sum.
        """
        return Value(self.code, self.ir_type, self.name)

    def _apply(self, real: str, integer: str, other: Number, *, swap: bool = False) -> "Value":
        """Emit a binary instruction: `real` for floating-point operands, and else `integer`."""
        if not isinstance(other, Value | int | float):
            return NotImplemented  # a traced matrix takes over
        a, b = self.code.matched(*((other, self) if swap else (self, other)))
        operation = real if a.real else integer
        if operation in ("fadd", "fsub") and b._factors:
            first, second = b._factors
            return (first if operation == "fadd" else -first).multiply_add(second, a)
        if operation in ("fadd", "fsub") and a._factors:
            return a._factors[0].multiply_add(a._factors[1], b if operation == "fadd" else -b)
        ir_type = vector(FLAG, a.width) if "cmp" in operation else a.ir_type
        result = self.code.emit(ir_type, f"{operation} {a}, {b.name}")
        if operation == "fmul":
            result._factors = a, b
        return result

    def multiply_add(self, factor: Number, addend: Number) -> "Value":
        """Return self · factor + addend, rounded once."""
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
        """Divide an index. This uses 32 bits, in which a GPU divides much faster."""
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
        """Emit `==`. Like every comparison here, it is false if either side is NaN."""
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
        return self.code.emit(self.ir_type, f"fneg {self}")

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def sqrt(self) -> "Value":
        return self.intrinsic("sqrt")

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        """Call an LLVM intrinsic whose result has this value's type."""
        element = {DOUBLE: "f64", SINGLE: "f32"}.get(self.element, self.element)
        suffix = element if self.width == 1 else f"v{self.width}{element}"
        return self.code.call(self.ir_type, f"llvm.{name}.{suffix}", self, *others)

    def select(self, if_true: Number, if_false: Number) -> "Value":
        """Return `if_true` in the lanes where this flag is set, and `if_false` in the others."""
        a, b = self.code.matched(if_true, if_false, width=self.width)
        return self.code.emit(a.ir_type, f"select {self}, {a}, {b}")

    def at_least(self, bound: Number) -> "Value":
        """Clip from below. A NaN stays NaN, and a bound that is NaN does nothing."""
        return (self < bound).select(bound, self)

    def at_most(self, bound: Number) -> "Value":
        """Clip from above. A NaN stays NaN, and a bound that is NaN does nothing."""
        return (self > bound).select(bound, self)

    def cast(self, instruction: str, element: str) -> "Value":
        """Convert each element to another type, by an instruction such as `sitofp`."""
        ir_type = vector(element, self.width)
        return self.code.emit(ir_type, f"{instruction} {self} to {ir_type}")

    def integer(self) -> "Value":
        """Convert a floating-point number to an index, rounding toward zero."""
        return self.cast("fptosi", INTEGER)

    def lane(self, index: Index) -> "Value":
        """Extract one element of a vector."""
        return self.code.emit(self.element, f"extractelement {self}, {self.code.index(index)}")

    def with_lane(self, index: Index, number: Number) -> "Value":
        """Return the vector with one element replaced."""
        value, place = self.code.converted(number, self.element), self.code.index(index)
        return self.code.emit(self.ir_type, f"insertelement {self}, {value}, {place}")

    def shuffled(self, lanes: Sequence[int], filler: Number = 0.0) -> "Value":
        """Return a vector of the elements at `lanes`. Indices past the last refer to `filler`."""
        if self.width == 1:
            return self.code.converted(filler, vector(self.element, len(lanes))).with_lane(0, self)
        if len(lanes) == 1:
            return self.lane(lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        text = f"shufflevector {self}, {self.code.converted(filler, self.ir_type)}, {mask}"
        return self.code.emit(vector(self.element, len(lanes)), text)

    def widened(self, width: int, filler: float) -> "Value":
        """Pad a vector to `width` with `filler`. As with `now`, a product is rounded."""
        lanes = [min(lane, self.width) for lane in range(width)]
        return self.now() if width == self.width else self.shuffled(lanes, filler)

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Reduce a vector to a scalar by combining its halves. Its width must be a power of 2."""
        if self.width == 1:
            return self
        half = self.width // 2
        return combine(self.shuffled(range(half)), self.shuffled(range(half, self.width))).reduce(
            combine
        )


class Mutable(Value):
    """A variable in generated code. Each use reads what it holds at that point."""

    @property
    def name(self) -> str:
        return self.code.emit(self.ir_type, f"load {self.ir_type}, ptr {self._name}").name

    def set(self, value: Number) -> None:
        self.code.line(f"store {self.code.converted(value, self.ir_type)}, ptr {self._name}")


class IRModule:
    """An LLVM module under construction.

    Its functions are called routines. Each takes a pointer to its runs' memory, a pointer to
    scratch memory and a lane, before any arguments of its own.

    Args:
        run, scratch: The LLVM types of those two pointers.
        exclusive: Whether no other thread touches the two memories.
    """

    def __init__(self, run: str = "ptr", scratch: str = "ptr", *, exclusive: bool = True) -> None:
        self.run, self.scratch = Value(self, run, "%run"), Value(self, scratch, "%scratch")
        # Where runs are interleaved in memory: the first one being worked on, and how many are.
        self.lane: Index = 0
        self.lanes = 1
        self.declarations: set[str] = set()
        # A token for each open branch or loop. What was stored inside one is valid until it closes.
        self.scopes: list[object] = [object()]
        # Counts memory accesses, branches and calls. Two GPU barriers with none between them merge.
        self.events = 0
        self._exclusive = exclusive
        self._routines: list[str] = []
        self._allocas: list[str] = []  # the current function's stack allocations
        self._lines: list[str] = []  # and its instructions
        self._numbers = count()

    def __str__(self) -> str:
        return "\n".join([*sorted(self.declarations), *self._routines])

    def line(self, text: str) -> None:
        """Emit an instruction that has no result."""
        self._lines.append(text)

    def emit(self, ir_type: str, text: str) -> Value:
        """Emit an instruction, and return its result."""
        name = f"%v{next(self._numbers)}"
        self.line(f"{name} = {text}")
        return Value(self, ir_type, name)

    def call(self, ir_type: str, function: str, *arguments: Value) -> Value:
        """Declare and call a function that LLVM provides."""
        parameters = ", ".join(argument.ir_type for argument in arguments)
        self.declarations.add(f"declare {ir_type} @{function}({parameters})")
        return self.emit(ir_type, f"call {ir_type} @{function}({_listed(arguments)})")

    def index(self, index: Index) -> Value:
        """Return an index as a `Value`, even if it is a Python integer."""
        return self.converted(index, INTEGER)

    def real(self, index: Index) -> Value:
        """Convert an index to a float64."""
        return self.index(index).cast("sitofp", DOUBLE)

    def matched(self, *numbers: Number, width: int = 1) -> list[Value]:
        """Convert numbers to one type: the widest and the most precise among them."""
        values = [number for number in numbers if isinstance(number, Value)]
        if not values:
            element = INTEGER if type(numbers[0]) is int else DOUBLE
        elif any(value.element == DOUBLE for value in values):
            element = DOUBLE
        else:
            element = values[0].element
        ir_type = vector(element, max([width, *(value.width for value in values)]))
        return [self.converted(number, ir_type) for number in numbers]

    def converted(self, number: Number, ir_type: str) -> Value:
        """Convert a number to a type, changing its precision and broadcasting it as needed."""
        if not isinstance(number, Value):
            return Value(self, ir_type, _constant(number, ir_type))
        if isinstance(number, Mutable):
            number = number.now()
        if number.ir_type == ir_type:
            return number
        wanted = Value(self, ir_type, "poison")
        if number.element != wanted.element:
            number = number.cast("fpext" if wanted.element == DOUBLE else "fptrunc", wanted.element)
        if number.width == wanted.width:
            return number
        mask = f"<{wanted.width} x i32> zeroinitializer"
        return self.emit(ir_type, f"shufflevector {wanted.with_lane(0, number)}, {wanted}, {mask}")

    def private(self, ir_type: str, *, zeroed: bool = False) -> Value:
        """Allocate stack memory in the current routine, and return its address."""
        name = f"%v{next(self._numbers)}"
        alignment = 64 if ir_type.startswith("<") else 8
        self._allocas.insert(0, f"{name} = alloca {ir_type}, align {alignment}")
        if zeroed:
            self._allocas.append(f"store {ir_type} zeroinitializer, ptr {name}")
        return Value(self, "ptr", name)

    def variable(self, start: Number, ir_type: str | None = None) -> Mutable:
        """Declare a variable in the current routine. A Python float is broadcast to all lanes."""
        if ir_type is None:
            width = self.lanes if type(start) is float else 1
            ir_type = self.matched(start, width=width)[0].ir_type
        variable = Mutable(self, ir_type, self.private(ir_type).name)
        variable.set(start)
        return variable

    @contextmanager
    def when(self, condition: Value, *, then: str | None = None) -> Iterator[None]:
        """Emit an `if` around the body. After the body, jump to the label `then` if it is given."""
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
        """Emit a `while` loop around the body. `condition` emits its test."""
        top = f"b{next(self._numbers)}"
        self.line(f"br label %{top}\n{top}:")
        with self.when(condition(), then=top):
            yield

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Emit a counting loop, and yield its index once.

        If the bounds are known and allow at most one iteration, no loop is emitted. If they allow
        none, nothing is yielded, and so the body is not emitted either.
        """
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        index = self.variable(start)
        with self.repeat(lambda: index < stop):
            yield index.now()
            index.set(index + step)

    def interleaved(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Yield each piece of work, and then interleave the instructions emitted for them.

        The pieces must be independent and have no branches. A processor looks only a little way
        ahead, so this lets it work on one piece while it waits for a result in another.
        """
        lines, streams = self._lines, []
        for piece in pieces:
            self._lines = []
            yield piece
            streams.append(self._lines)
        self._lines = lines
        lines += filter(None, chain(*zip_longest(*streams)))

    def define(self, header: str, body: Callable[[], str]) -> None:
        """Add a function to the module. `body` emits it, and returns its last instruction."""
        outer = self._allocas, self._lines, self.scopes, self.lane, self.lanes
        self._allocas, self._lines, self.scopes, self.lanes = [], [], [object()], 1
        self.events += 1
        self.line(body())
        attributes = "nounwind" if self._exclusive else "nounwind convergent"
        lines = [f"define {header} {attributes} {{", *self._allocas, *self._lines, "}"]
        self._routines.append("\n".join(lines))
        self.events += 1
        self._allocas, self._lines, self.scopes, self.lane, self.lanes = outer

    def routine(
        self, body: Callable[..., Value | None], *ir_types: str, name: str | None = None
    ) -> Callable[..., Value]:
        """Emit `body` once as a routine, and return a Python function that emits a call to it.

        `ir_types` are the types of its arguments. A routine returns a float64, which is 0 if `body`
        returns None. Only one with a `name` can be called from outside the module.
        """
        lane = Value(self, INTEGER, "%lane")
        arguments = [Value(self, ir_type, f"%a{n}") for n, ir_type in enumerate(ir_types)]

        def emit_body() -> str:
            self.lane = lane
            result = body(*arguments)
            return f"ret {self.converted(0.0 if result is None else result, DOUBLE)}"

        linkage = "" if name else "internal "
        if name is None:
            name = f"routine{next(self._numbers)}"
        head = f"{DOUBLE} @{name}"
        noalias = " noalias" if self._exclusive else ""
        memories = [
            f"{memory.ir_type}{noalias} {memory.name}" for memory in (self.run, self.scratch)
        ]
        parameters = ", ".join([*memories, _listed([lane, *arguments])])
        self.define(f"{linkage}{head}({parameters})", emit_body)

        def call(*numbers: Number) -> Value:
            values = [self.converted(*pair) for pair in zip(numbers, ir_types, strict=True)]
            given = [self.run, self.scratch, self.index(self.lane), *values]
            self.events += 1
            return self.emit(DOUBLE, f"call {head}({_listed(given)})")

        return call


def _constant(number: float, ir_type: str) -> str:
    element, width = split_type(ir_type)
    if element in (DOUBLE, SINGLE):  # LLVM takes either as the bits of a double
        exact = float(np.float32(number)) if element == SINGLE else number
        text = "0x" + struct.pack(">d", exact).hex().upper()
    else:
        text = str(int(number))
    return text if width == 1 else f"<{', '.join([f'{element} {text}'] * width)}>"


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))
