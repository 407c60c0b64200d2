"""Modes' strengths in written code. Tied modes have the singular values of their block."""

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.tracing import Traced
from semdyn.engine.compiler.value import FLAG, Index, Value
from semdyn.engine.dynamics.searches import tied_pair

# Two rows count as orthogonal below this cosine. A handful of sweeps gets there.
COSINE, MAX_SWEEPS = 1e-14, 30


def strengths(kernel: Context, block: Index, out: Index) -> None:
    """Write those of the block at one offset in scratch memory to the row at another."""
    code, count, target = kernel.code, kernel.watched, kernel.target
    matrix, result = kernel.scratch.at(block, count, count), kernel.scratch.at(out, 1, count)
    with target.alone(), target.together():
        target.copy(result, matrix.diagonal)
        for mode in code.range(0, (count - 1) * ("ties" in kernel.fields)):
            size = kernel.fields["ties"][mode]
            tied, values = matrix.pinned(mode, mode), result.pinned(0, mode)
            with code.when(target.any(pair := size.equals(2.0))):
                entries = (tied.load(row, column) for row in range(2) for column in range(2))
                for place, strength in enumerate(tied_pair(kernel.xp, *entries)):
                    values[place] = pair.pick(strength, values[place])
            if kernel.large_ties:
                with target.each_run(size > 2.0):
                    _singular_values(kernel, tied, target.own(size).integer(), values)


def _singular_values(kernel: Context, block: Buffer, size: Value, out: Buffer) -> None:
    """Jacobi's one-sided method: turn pairs of rows until all are orthogonal; then their norms."""
    code, xp, count = kernel.code, kernel.xp, kernel.watched
    work, squares = kernel.scratch.new(count, count), kernel.scratch.new(count)
    kernel.target.each([work], lambda: [0.0])
    for row in code.range(0, size):
        for column in code.range(0, size):
            work.store(row, column, block.load(row, column))
    scale = xp.sum(abs(xp.of(work))).at_least(1e-300)  # squares must not vanish
    xp.assign([work], [xp.of(work) * (1.0 / scale)])

    def line(row: Index) -> Traced:
        return xp.of(work.part(1, count, row))

    turned, sweeps = code.variable(1, FLAG), code.variable(0)
    with code.repeat(lambda: turned & (sweeps < MAX_SWEEPS)):
        turned.set(0)
        sweeps.set(sweeps + 1)
        for row in code.range(0, size):
            squares[row] = xp.sum(line(row) * line(row))
        for second in code.range(1, size):
            for first in code.range(0, second):
                a, b, alpha, beta = line(first), line(second), squares[first], squares[second]
                gamma = xp.sum(a * b)
                with code.when(gamma * gamma > COSINE**2 * abs(alpha * beta) + 1e-100):
                    half = 0.5 * (beta - alpha)
                    root = (half * half + gamma * gamma).sqrt()
                    tangent = gamma / (half + (half < 0.0).pick(-root, root))
                    cosine = 1.0 / (1.0 + tangent * tangent).sqrt()
                    rotated = [cosine * (a - tangent * b), cosine * (b + tangent * a)]
                    xp.assign([a.view(), b.view()], rotated)
                    squares[first], squares[second] = (
                        alpha - tangent * gamma,
                        beta + tangent * gamma,
                    )
                    turned.set(1)
    for row in code.range(0, size):  # largest first, by insertion
        carried = code.variable(xp.sum(line(row) * line(row)).sqrt() * scale)
        for place in code.range(0, row):
            there = out[place]
            out[place] = there.at_least(carried)
            carried.set(carried.at_most(there))
        out[row] = carried
