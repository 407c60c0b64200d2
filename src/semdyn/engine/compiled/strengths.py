"""Modes' strengths in written code. Tied modes have the singular values of their block."""

import ctypes
import math

from semdyn.engine.compiled.code import Index, Value
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.matrix import Matrix


def strengths(frame: Frame, block: Index, out: Index) -> None:
    """Write those of the block at one offset in scratch memory to the row at another."""
    code, count = frame.code, frame.watched
    matrix = Matrix(code.scratch, block, count, count, count)
    result = Matrix(code.scratch, out, 1, count, count)
    for mode in code.range(0, count):
        result[mode] = matrix.load(mode, mode)
    if "ties" not in frame.data:
        return
    for mode in code.range(0, count):
        size = frame.data["ties"][mode].integer()
        tied, values = matrix.pinned(mode, mode), result.pinned(0, mode)
        with code.when(size.equals(2)):
            _pair(tied, values)
        with code.when(size > 2):
            _lapack(frame, tied, size, values)


def _pair(block: Matrix, out: Matrix) -> None:
    """A 2 × 2 block is the sum of a scaled rotation and a scaled reflection."""
    entries = [block.load(row, column) for row in range(2) for column in range(2)]
    scale = sum(map(abs, entries[1:]), abs(entries[0])).at_least(1e-300)  # squares must not vanish
    inverse = 1.0 / scale
    a, b, c, d = (entry * inverse for entry in entries)
    rotation = ((a + d) * (a + d) + (c - b) * (c - b)).sqrt()
    reflection = ((a - d) * (a - d) + (c + b) * (c + b)).sqrt()
    larger = 0.5 * (rotation + reflection)
    out[0] = larger * scale
    out[1] = abs(a * d - b * c) / larger.at_least(1e-300) * scale


def _lapack(frame: Frame, block: Matrix, size: Value, out: Matrix) -> None:
    code, scratch, count = frame.code, frame.scratch, frame.watched
    packed, work = scratch.new(count * count), scratch.new(70 * count)
    unsound = code.variable(0.0)
    for row in code.range(0, size):
        out[row] = math.nan
        for column in code.range(0, size):
            packed[row * size + column] = entry = block.load(row, column)
            unsound.set(unsound + (entry - entry))
    no, order, length, status = (scratch.new().address() for _ in range(4))
    code.line(f"store i8 {ord('N')}, {no}")
    code.line(f"store {size}, {order}")
    code.line(f"store i64 {work.columns}, {length}")
    with code.when(unsound.equals(0.0)):  # a diverged run's entries must not reach LAPACK
        matrix, spare = [order, order, packed.address(), order], work.address()
        vectors = [spare, order, spare, order]  # neither set is computed
        arguments = [no, no, *matrix, out.address(), *vectors, spare, length, status]
        code.call_address(_dgesvd(), arguments)
    frame.fuel[0] = frame.fuel[0] - (size * size * (8 * size + 2000)).real()


def _dgesvd() -> int:
    """The address of LAPACK's SVD, which SciPy exports for compiled code."""
    from scipy.linalg import cython_lapack  # type: ignore[attr-defined, unused-ignore]

    capsule, api = cython_lapack.__pyx_capi__["dgesvd"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", api))(capsule, name(capsule)))
