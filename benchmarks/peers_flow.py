"""Gradient flow by SciPy and by diffrax, each at the tolerance that matches semdyn's error."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import diffrax
import jax
import numpy as np
from common import timed
from peers import Form, Given, forms
from scipy.integrate import DOP853

from semdyn.arrays import Array
from semdyn.engine.training.problem import Problem

jax.config.update("jax_enable_x64", True)

# Strengths, (run, snapshot, mode), at a relative tolerance.
Solver: TypeAlias = Callable[[float], Array]
# A peer's error may be this many times semdyn's.
LENIENCE = 3


def _arrays(problems: Sequence[Problem], form: Form) -> tuple[Array, ...]:
    given, count = Given.of(problems), problems[0].layout.modes
    u = np.array([problem.task.modes.u[:, :count] for problem in problems])
    v = np.array([problem.task.modes.v[:, :count] for problem in problems])
    return *form.arguments(given), u, v


def _strengths(form: Form, u: Any, v: Any, first: Any, second: Any) -> Any:
    return (((second if form.turned else second.T) @ u) * (first @ v)).sum(0)


def _scipy(problems: Sequence[Problem], form: Form) -> Solver:
    settings, arrays = problems[0].settings, _arrays(problems, form)
    times = settings.snapshot_clocks()

    def solve(
        rtol: float, tall: Array, wide: Array, first: Array, second: Array, u: Array, v: Array
    ) -> Array:
        def split(y: Array) -> tuple[Array, Array]:
            return y[: first.size].reshape(first.shape), y[first.size :].reshape(second.shape)

        def rate(_: float, y: Array) -> Array:
            return np.concatenate([part.ravel() for part in form.direction(tall, wide, *split(y))])

        start = np.concatenate([first.ravel(), second.ravel()])
        solver = DOP853(rate, 0, start, times[-1], rtol=rtol, atol=rtol * settings.network.std)
        found: list[Array] = []
        while solver.status == "running":
            solver.step()
            due = times[len(found) : np.searchsorted(times, solver.t, "right")]
            if len(due):
                dense = solver.dense_output()
                found += [_strengths(form, u, v, *split(dense(time))) for time in due]
        return np.array(found)

    return lambda rtol: np.array([solve(rtol, *run) for run in zip(*arrays, strict=True)])


def _diffrax(problems: Sequence[Problem], form: Form, method: Any) -> Solver:
    settings = problems[0].settings

    def solve(rtol: float, tall: Any, wide: Any, first: Any, second: Any, u: Any, v: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _, y, __: form.direction(tall, wide, *y)),
            method,
            0,
            settings.end,
            None,
            (first, second),
            saveat=diffrax.SaveAt(
                ts=settings.snapshot_clocks(), fn=lambda _, y, __: _strengths(form, u, v, *y)
            ),
            stepsize_controller=diffrax.PIDController(rtol, rtol * settings.network.std),
            adjoint=diffrax.ForwardMode(),  # a plain loop, without room for gradients
        ).ys

    arrays = jax.device_put(_arrays(problems, form))
    compiled = jax.jit(jax.vmap(solve, (None, *[0] * len(arrays)))).lower(1e-8, *arrays).compile()
    return lambda rtol: np.asarray(compiled(rtol, *arrays))


def _matched(solver: Solver, error: Callable[[Array], float], goal: float) -> tuple[float, float]:
    """Seconds and error at a tolerance that is about as loose as the goal allows."""
    rtol, passed = 1e-8, []
    for _ in range(4):
        seconds, strengths = timed(partial(solver, rtol), 2)
        found = error(strengths)
        if found <= LENIENCE * goal:
            passed.append((seconds, found))
            if found >= goal / LENIENCE:
                break
        rtol *= goal / found
    if not passed:
        raise RuntimeError(f"a peer's error stays at {found:.1e}, against semdyn's {goal:.1e}.")
    return min(passed)


def integrate(
    problems: Sequence[Problem], error: Callable[[Array], float], goal: float
) -> dict[str, tuple[float, float]]:
    """Each peer's seconds a run, and its error. Compiling is not timed."""
    given = Given.of(problems)

    def one_gradient(form: Form) -> float:
        arrays = [array[0] for array in form.arguments(given)]
        return timed(partial(form.direction, *arrays), 20)[0]

    form = min(forms(given), key=one_gradient)
    solvers = {
        "SciPy": _scipy(problems, form),
        "diffrax": _diffrax(problems, form, diffrax.Dopri8()),
    }
    found = {name: _matched(solver, error, goal) for name, solver in solvers.items()}
    return {name: (seconds / len(problems), worst) for name, (seconds, worst) in found.items()}
