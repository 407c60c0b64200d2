"""Runs one block of a PTX kernel instruction by instruction, and watches its threads for races.

It knows the instructions that LLVM writes for semdyn's kernels, and raises on any other.
"""

import operator
import re
from collections import defaultdict

import numpy as np

FUNCTION = re.compile(
    r"^(?:\.visible )?\.(?:func\s+\([^)]*\)|entry) (\w+)\(([^)]*)\)[^{;]*\{(.*?)^\}", re.S | re.M
)
HIGH_HALF = re.compile(r"\{ .reg .b32 tmp; mov.b64 \{tmp, (%r\d+)\}, (%rd\d+); \}")
FLOATS = {"f32": np.float32, "f64": np.float64}
OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "abs", "neg")},
    **dict.fromkeys(("mad", "fma"), lambda a, b, c: a * b + c),
    "mov": lambda a: a,
    "addc": operator.add,
    "div": operator.truediv,
    "rcp": lambda a: 1 / a,
    "sqrt": np.sqrt,
    "copysign": lambda sign, size: np.copysign(size, sign),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "shl": lambda a, b: a << b % 2**32,
    "shr": lambda a, b: a >> b % 2**32,
    "max": max,
    "min": min,
}


def functions(ptx):
    """Each function's instructions as (guard, opcode parts, operands), labels, and parameters."""
    found = {}
    for name, parameters, body in FUNCTION.findall(HIGH_HALF.sub(r"shr.u64 \1, \2, 32;", ptx)):
        instructions, labels = [], {}
        for text in body.splitlines():
            line = text.partition("//")[0].strip().rstrip(";")
            if line.endswith(":"):
                labels[line[:-1]] = len(instructions)
            elif line and line[0] not in "{}.":
                guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", line).groups()
                operands = [operand.strip(" ()[]") for operand in rest.split(",")]
                instructions.append((guard, opcode.split("."), operands))
        found[name] = instructions, labels, re.findall(r"\w+_param_\d+", parameters)
    return found


class Registers(dict):
    """A call's registers, as raw bits."""

    def __missing__(self, name):
        if name[:2] in ("0d", "0f"):
            return int(name[2:], 16)
        return 0 if name[0] in "%_p" else int(name)

    def read(self, name, kind):
        size = 1 if kind == "pred" else int(kind[1:])
        bits = self[name] % 2**size
        if kind in FLOATS:
            return np.float64(np.frombuffer(bits.to_bytes(size // 8, "little"), FLOATS[kind])[0])
        return bits - 2**size if kind[0] == "s" and bits >> size - 1 else bits

    def write(self, name, value, kind):
        if kind in FLOATS:
            self[name] = int.from_bytes(FLOATS[kind](value).tobytes(), "little")
        else:
            self[name] = int(value) % (2 if kind == "pred" else 2 ** int(kind[1:]))


def compared(relation, a, b):
    unordered = a != a or b != b
    if relation in ("num", "nan"):
        return unordered == (relation == "nan")
    return relation.endswith("u") if unordered else getattr(operator, relation[:2])(a, b)


class Block:
    """A block's threads and memory: `spaces` has the bytes of `global`, `shared` and `local`."""

    def __init__(self, ptx, spaces):
        self.functions, self.spaces, self.accesses = functions(ptx), spaces, defaultdict(set)

    def run(self, kernel, threads, arguments):
        running, barriers = [self._call(kernel, arguments, n, ()) for n in range(threads)], {0}
        while barriers != {None}:
            barriers = {next(thread, None) for thread in running}
            assert len(barriers) == 1, "the threads went to different barriers"
            for place, seen in self.accesses.items():
                threads, kinds = map(set, zip(*seen, strict=True))
                assert len(threads) == 1 or kinds == {"ld"}, f"a race at {place}"
            self.accesses.clear()

    def _call(self, function, arguments, thread, callers):
        instructions, labels, parameters = self.functions[function]
        held = Registers(zip(parameters, arguments, strict=True), shared=0)
        held["%tid.x"], counter, carry = thread, 0, 0
        while True:
            guard, opcode, (first, *others) = instructions[counter]
            name, kind, counter = opcode[0], opcode[-1], counter + 1
            if guard and bool(held[guard.lstrip("!")]) == guard.startswith("!"):
                continue
            if name == "ret":
                return held.get("func_retval0", 0)
            if name == "bra":
                counter = labels[first]
            elif name == "bar":
                yield (*callers, counter)
            elif name == "call":
                given = [held[operand] for operand in others[1:]]
                held[first] = yield from self._call(others[0], given, thread, (*callers, counter))
            elif name in ("ld", "st") and opcode[1] == "param":
                held[first] = held[others[0]]
            elif name in ("ld", "st"):
                self._access(held, opcode, thread, *[first, *others][:: 1 if name == "ld" else -1])
            elif name == "selp":
                held[first] = held[others[0 if held[others[2]] else 1]]
            elif name == "cvt":
                number = held.read(others[0], kind)
                held.write(first, np.floor(number) if "rmi" in opcode else number, opcode[-2])
            elif name == "setp":
                held.write(
                    first, compared(opcode[1], *(held.read(o, kind) for o in others)), "pred"
                )
            else:
                values = [held.read(operand, kind) for operand in others]
                result = OPERATIONS[name](*values)
                result = result + carry if name == "addc" else result
                result = result >> int(kind[1:]) if "hi" in opcode else result
                carry = sum(value % 2**64 for value in values) >> 64 if "cc" in opcode else carry
                held.write(first, result, kind[0] + "64" if "wide" in opcode else kind)

    def _access(self, held, opcode, thread, register, address):
        (name, space, *_), size = opcode, int(opcode[-1][1:]) // 8
        base, _, offset = address.partition("+")
        start, memory = (held[base] + int(offset or 0)) % 2**64, self.spaces[space]
        assert start % size == 0 and start + size <= len(memory), f"{space} access at {start}"
        for word in range(start, start + size, 4):
            self.accesses[space, word].add((thread, name))
        if name == "ld":
            held[register] = int.from_bytes(memory[start : start + size], "little")
        else:
            memory[start : start + size] = (held[register] % 256**size).to_bytes(size, "little")
