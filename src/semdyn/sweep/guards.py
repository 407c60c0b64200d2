"""The guards, which refuse settings that would silently give a wrong number, or never finish."""

import math
from dataclasses import replace

from semdyn.dynamics.activations import ACTIVATIONS
from semdyn.dynamics.layout import Layout
from semdyn.errors import InputError
from semdyn.sweep.auto import Expectation
from semdyn.training.settings import Settings

# By dtype: the smallest ε₀ in the two-sided SVD basis, where only underflow limits it, and
# elsewhere, where the rounding of strong modes would seed the weak ones.
SMALLEST_START = {"float64": (1e-200, 1e-30), "float32": (1e-30, 1e-10)}
SMALLEST_RTOL = {"float64": 1e-13, "float32": 1e-6}
# Beyond this many steps a run takes weeks, and float64 time no longer resolves a transition.
MAX_STEPS = 1e9
MAX_FLOW_STEPS = 1e8
# Squares and cubes of singular values must stay within the range of either dtype.
SPECTRUM_RANGE = (1e-12, 1e12)


def with_rtol(settings: Settings, *, chosen: bool) -> Settings:
    """Crossings need rtol ≤ 1e-4·cutoff. Move the default there, and check a chosen value."""
    train, cutoff = settings.train, settings.record.cutoff
    if train.algorithm != "flow":
        return settings
    least, most = SMALLEST_RTOL[train.dtype], float(f"{1e-4 * cutoff:.12g}")
    if least > most:
        raise InputError(
            f"{train.dtype} cannot locate a crossing of {cutoff:g}·s. Use cutoff ≥ "
            f"{least * 1e4:g}, or float64.",
            key="cutoff",
        )
    if chosen and not least <= train.rtol <= most:
        raise InputError(
            f"{train.rtol:g} does not suit cutoff {cutoff:g} in {train.dtype}. "
            f"Use rtol from {least:g} to {most:g}.",
            key="rtol",
        )
    return replace(settings, train=replace(train, rtol=min(max(train.rtol, least), most)))


def check_table(expect: Expectation) -> None:
    """Refuse a table that has nothing to learn, or whose numbers would leave floating point."""
    if not len(expect.spectrum):
        raise InputError("the table is all zeros as trained on. Check center.", key="model")
    if not SPECTRUM_RANGE[0] <= expect.spectrum[0] <= SPECTRUM_RANGE[1]:
        raise InputError(
            f"the table's top singular value is {expect.spectrum[0]:.3g}. Rescale its values, "
            f"to bring that between {SPECTRUM_RANGE[0]:g} and {SPECTRUM_RANGE[1]:g}.",
            key="model",
        )


def with_possible_modes(settings: Settings, expect: Expectation) -> Settings:
    """A table has no more modes than its shorter side. The results pad the rest with NaN."""
    if settings.record.modes == "auto":
        return settings
    modes = min(settings.modes, *expect.shape)
    return replace(settings, record=replace(settings.record, modes=modes))


def check_network(settings: Settings) -> None:
    """The checks that must pass before `auto` can be resolved."""
    network = settings.network
    if settings.train.algorithm == "flow" and not ACTIVATIONS[network.activation].smooth:
        raise InputError(
            f"the flow of a {network.activation} network slides along kinks, where no step meets a "
            "tolerance. Use algorithm: gd or sgd.",
            key="activation",
        )
    if (
        network.init_std is not None
        and not -250 < network.depth * math.log10(network.init_std) < 30
    ):
        raise InputError("is too far from 1 for this depth. Give eps0 instead.", key="init_std")


def check_start(settings: Settings, layout: Layout) -> None:
    """Refuse a start so small that rounding would take its place."""
    network, dtype = settings.network, settings.train.dtype
    least = SMALLEST_START[dtype][not layout.rotate_input]
    if network.start < least * (1 - 1e-9):
        reason = "it would underflow" if layout.rotate_input else (
            "outside linear, full-batch training on one-hot inputs, rounding would seed the weak "
            "modes"
        )  # fmt: skip
        raise InputError(
            f"ε₀ = {network.start:.3g} is too small for {dtype}: {reason}. Use eps0 ≥ {least:g}.",
            key="eps0" if network.init_std is None else "init_std",
        )


def check_step(settings: Settings, expect: Expectation) -> None:
    """Refuse a step that cannot converge. At depth 2 that is λs₁ ≥ 1, which may merely cycle."""
    train = settings.train
    if train.algorithm == "flow" or train.allow_unstable:
        return
    limit, top = 2 / expect.sharpness(settings), float(expect.spectrum[0])
    if settings.tick >= limit * (1 - 1e-11):
        name, unit = ("learning_rate", 1) if train.relative_rate is None else ("relative_rate", top)
        raise InputError(
            f"{settings.tick * unit:g} is an unstable step for s₁ = {top:.4g}. "
            f"Use {name} < {limit * unit:.3g}, or set allow_unstable: true.",
            key=name,
        )


def count_steps(settings: Settings, expect: Expectation) -> float:
    """About how many steps, or epochs, a run takes. Refuses one that could not finish."""
    network, train = settings.network, settings.train
    if train.algorithm == "flow":
        # Stability bounds the step once a mode is learned; accuracy bounds it while modes grow.
        stiff = float(train.t_max) * expect.stiffness(settings) / 6
        steps, limit = stiff + _accurate_steps(settings, expect), MAX_FLOW_STEPS
    else:
        steps, limit = float(train.t_max) / settings.tick, MAX_STEPS
    if not steps <= limit:
        plateau = network.depth > 2 and network.start < 1e-9
        cause = "At this depth the plateau grows as a power of 1/ε₀. Raise eps0, or lower"
        raise InputError(
            f"a run would take about {steps:.1g} steps, to t = {train.t_max:g}; the limit is "
            f"{limit:g}. {cause if plateau else 'Lower'} t_max"
            f"{'' if train.algorithm == 'flow' else ' or raise learning_rate'}.",
            key="eps0" if plateau else "t_max",
        )
    return max(steps, 1)


def _accurate_steps(settings: Settings, expect: Expectation) -> float:
    network, top = settings.network, float(expect.spectrum[0])
    per_fold = (1e-8 / settings.train.rtol) ** (1 / 8)
    if network.depth == 1:
        return float(16 * per_fold)
    e_folds = min(max(math.log(top / network.start), 0), 2 * top * float(settings.train.t_max))
    return float((30 + e_folds) * per_fold)
