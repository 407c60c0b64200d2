"""Modes' strengths in written code. Tied modes have the singular values of their block."""

import ctypes
import math

from semdyn.backends.compiled.ir import REAL, Index, Value
from semdyn.backends.compiled.kernel import Kernel
from semdyn.backends.compiled.loops import View
from semdyn.dynamics.crossings import tied_pair


def strengths(kernel: Kernel, block: Index, out: Index) -> None:
    """Write those of the block at one offset in scratch memory to the row at another."""
    code, count = kernel.code, kernel.watched
    matrix = View(code.scratch, block, count, count, count)
    result = View(code.scratch, out, 1, count, count)
    for mode in code.range(0, count):
        result[mode] = matrix.load(mode, mode)
    if "ties" not in kernel.fields:
        return
    for mode in code.range(0, count):
        size = kernel.fields["ties"][mode].integer()
        tied, values = matrix.pinned(mode, mode), result.pinned(0, mode)
        with code.when(size.equals(2)):
            entries = (tied.load(row, column) for row in range(2) for column in range(2))
            values[0], values[1] = tied_pair(kernel.xp, *entries)
        with code.when(size > 2):
            _lapack(kernel, tied, size, values)


def _lapack(kernel: Kernel, block: View, size: Value, out: View) -> None:
    code, scratch, count = kernel.code, kernel.scratch, kernel.watched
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
    kernel.spend((size * size * (8 * size + 2000)).cast("sitofp", REAL))


def _dgesvd() -> int:
    """The address of LAPACK's SVD, which SciPy exports for compiled code."""
    from scipy.linalg import cython_lapack  # type: ignore[attr-defined, unused-ignore]

    capsule, api = cython_lapack.__pyx_capi__["dgesvd"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", api))(capsule, name(capsule)))
