"""Guards, which refuse settings that would silently give a wrong number or never finish."""

import math
from collections.abc import Callable, Sequence

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.objectives import OBJECTIVES
from semdyn.engine.training.damage import count_damageable, count_removed
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import TaskShape
from semdyn.errors import InputError
from semdyn.sweep.auto import MAX_AUTO_MODES, SMALL_RANK, Expectation, factor_range

# By dtype: the smallest ε₀ in the two-sided SVD basis, where only underflow limits it, and
# elsewhere, where the rounding of strong modes would seed the weak ones.
SMALLEST_START = {"float64": (1e-200, 1e-30), "float32": (1e-30, 1e-10)}
SMALLEST_RTOL = {"float64": 1e-13, "float32": 1e-6}
# Beyond this many steps a run takes weeks, and float64 time no longer resolves a transition.
MAX_STEPS = 1e9
MAX_FLOW_STEPS = 1e8
# The items that an epoch of `sgd` may show, in a table that has fewer. It is shuffled as a whole.
MAX_SHOWN = 100_000
# Squares and cubes of singular values must stay within the range of either dtype.
SPECTRUM_RANGE = (1e-12, 1e12)


def with_rtol(settings: Settings, *, chosen: bool) -> Settings:
    """Fit the default `rtol` to the cutoff, or check a `chosen` one.

    Locating a crossing needs rtol ≤ 1e-4·cutoff.
    """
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
    rtol = min(max(train.rtol, least), most)
    return settings if rtol == train.rtol else settings.having(rtol=rtol)


def check_table(expect: Expectation) -> None:
    """Refuse a table that has nothing to learn, or whose numbers would leave floating point."""
    if not len(expect.spectrum):
        if expect.task.n_inputs:  # then it depends on the network
            return
        raise InputError("the table is all zeros as trained on. Check center.", key="model")
    if not SPECTRUM_RANGE[0] <= expect.spectrum[0] <= SPECTRUM_RANGE[1]:
        raise InputError(
            f"the table's top singular value is {expect.spectrum[0]:.3g}. Rescale its values, "
            f"to bring that between {SPECTRUM_RANGE[0]:g} and {SPECTRUM_RANGE[1]:g}.",
            key="model",
        )


def _check_without_modes(settings: Settings, expect: Expectation) -> None:
    """Refuse what needs modes where Σyx = 0, as in XOR: a linear network, and `auto` values."""
    network, train = settings.network, settings.train
    fault = "the table's inputs are uncorrelated with its targets, so"
    if network.linear and not expect.task.n_context:
        fix = "a linear network learns nothing. Set activation, or check center."
        raise InputError(f"{fault} {fix}", key="model")
    open_keys = {
        "hidden": network.hidden == "auto" and network.depth > 1,
        "learning_rate": train.learning_rate == "auto" and train.algorithm != "flow",
        "t_max": train.t_max == "auto" and train.epochs is None,
    }
    wanted = [name for name, is_open in open_keys.items() if is_open]
    if wanted:
        fix = f"it has no modes from which to choose {' and '.join(wanted)}. Give a number."
        raise InputError(f"{fault} {fix}", key=wanted[0])


def with_possible_modes(settings: Settings, expect: Expectation) -> Settings:
    """Limit `modes` to the table's shorter side. The results pad the rest with NaN."""
    if settings.record.modes == "auto" or settings.modes <= min(expect.shape):
        return settings
    return settings.having(modes=min(expect.shape))


def with_sorted_layers(settings: Settings) -> Settings:
    """Give `frozen` its canonical spelling: numbers and then names, each in order."""
    if not settings.train.frozen:
        return settings
    layers = sorted({*settings.train.frozen}, key=lambda layer: (isinstance(layer, str), layer))
    return settings.having(frozen=tuple(layers))


def with_widths(settings: Settings) -> Settings:
    """Check `hidden` against the depth, and give it its canonical spelling."""
    network = settings.network
    if not isinstance(network.hidden, dict):
        return settings
    if sorted(network.hidden) != list(range(1, network.depth)):
        raise InputError(
            f"depth {network.depth} has the hidden layers 1 to {network.depth - 1}. Give a width "
            f"for each, or set depth: {max(network.hidden) + 1}.",
            key="hidden",
        )
    same = len({*network.widths}) == 1
    return settings.having(hidden=network.units) if same else settings


def check_same_shape(before: TaskShape, after: TaskShape) -> None:
    """Refuse a phase whose table does not fit the network of the phase before."""
    sizes = [
        (s.n_items, s.n_features, s.n_inputs or s.n_items, s.n_context) for s in (before, after)
    ]
    for what, old, new in zip(
        ("items", "features", "inputs", "context inputs"), *sizes, strict=True
    ):
        if old != new:
            raise InputError(
                f"its table has {new:,} {what}, and the phase before had {old:,}. Keep one shape: "
                "an item that comes later has frequency 0 until then."
            )


def check_same_order(before: Sequence[Sequence[str]], after: Sequence[Sequence[str]]) -> None:
    """Refuse a phase that moves a named item or feature. The network knows them by position."""
    for what, old, new in zip(("item", "feature"), before, after, strict=True):
        known = {*old}
        moved = [b for a, b in zip(old, new, strict=False) if a != b and b in known]
        if moved:
            raise InputError(
                f"the {what} {moved[0]!r} has another place in its table than in the phase before. "
                "Give the tables one order, or other names."
            )


def check_enough_units(before: Settings, expect: Expectation) -> None:
    """Refuse a phase whose table has more modes than the first phase's `hidden: auto` allows."""
    wanted = expect.rank if expect.rank <= SMALL_RANK else MAX_AUTO_MODES
    if before.network.depth > 1 and before.network.units < wanted:
        raise InputError(
            f"its table has rank {expect.rank}, and hidden: auto is {before.network.units}, from "
            "the first phase. Set hidden."
        )


def check_objective(settings: Settings, value_range: Callable[[], tuple[float, float]]) -> None:
    """Refuse an objective with output units, or with targets, that it is not made for."""
    name = settings.train.objective
    outputs = OBJECTIVES[name].outputs if name in OBJECTIVES else {}
    if not outputs:
        return
    if settings.network.output_activation not in outputs:
        fault = f"{name} needs output_activation: {' or '.join(outputs)}."
        raise InputError(f"{fault} Set that.", key="objective")
    (low, high), (least, most) = outputs[settings.network.output_activation], value_range()
    if least < low or most > high:
        span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        raise InputError(
            f"{name} needs a table of values {span}, and this one has {least:.3g} to {most:.3g}. "
            "Check center and scale, or use objective: squared.",
            key="objective",
        )


def _check_layers(settings: Settings, expect: Expectation) -> None:
    network, train, damage = settings.network, settings.train, settings.damage
    for key, layers in ("frozen", train.frozen), ("lesion_layer", [damage.lesion_layer]):
        for name in layers:
            if isinstance(name, str):
                raise InputError(f"{name!r} is no layer. Count dense layers from 1.", key=key)
        layer = max(map(int, layers), default=1)
        if layer > network.depth:
            fix = f"there is no layer {layer} at depth {network.depth}. Count them from 1."
            raise InputError(fix, key=key)
    if len(train.frozen) == network.depth and train.t_max != 0:
        raise InputError("no layer would learn. To only measure, set t_max: 0.", key="frozen")
    if damage.lesion_units and damage.lesion_layer == network.depth:
        raise InputError(
            f"layer {network.depth} is the output. Use a hidden layer, or lesion_weights.",
            key="lesion_units",
        )
    if expect.task.n_context and network.depth < 3:
        fix = "they enter at the second hidden layer. Set depth: 3, or more."
        raise InputError(fix, key="context_columns")
    if network.init == "balanced" and (network.depth == 1 or expect.task.n_context):
        fix = "balanced needs depth 2 or more, and no context_columns. Use gaussian."
        raise InputError(fix, key="init")


def check_training(settings: Settings, expect: Expectation) -> None:
    """Refuse a way of training that no network could take."""
    if settings.network.output_activation == "softmax" and expect.task.n_features == 1:
        fix = "softmax over a single feature is always 1. Use sigmoid."
        raise InputError(fix, key="output_activation")
    if settings.train.algorithm == "sgd" and expect.shown > max(MAX_SHOWN, expect.task.n_items):
        raise InputError(
            f"sgd shows an item as often as its frequency says, which makes {expect.shown:,.0f} "
            f"steps an epoch; the limit is {MAX_SHOWN:,}. Divide the frequencies, or use gd.",
            key="algorithm",
        )


def check_network(settings: Settings, expect: Expectation) -> None:
    """Run the checks of a dense network that must pass before `auto` can be resolved."""
    network = settings.network
    _check_layers(settings, expect)
    if not len(expect.spectrum):
        _check_without_modes(settings, expect)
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


def check_lesion(settings: Settings, layout: Layout) -> None:
    """Refuse a lesion that is rounded to nothing."""
    damage = settings.damage
    counts = count_damageable(damage, layout)
    if damage.lesion_units and not counts[0]:
        fix = "Name one layer in lesion_layer, or use lesion_weights."
        raise InputError(
            f"{damage.lesion_layer} has no units of its own. {fix}", key="lesion_units"
        )
    kinds = zip(("units", "weights"), counts, count_removed(damage, layout), strict=True)
    for kind, count, removed in kinds:
        share = getattr(damage, f"lesion_{kind}")
        if share and not removed:
            raise InputError(
                f"{share:g} of {count:,} {kind} removes none. Use 0, or {1 / count:.3g} for each "
                "that is to go.",
                key=f"lesion_{kind}",
            )


def check_start(settings: Settings, layout: Layout, first_basis: bool) -> None:
    """Refuse a dense start that cannot be made, or is so small that rounding would replace it.

    `first_basis` says whether the phase trains in the basis that the start was drawn in.
    """
    network, dtype = settings.network, settings.train.dtype
    if network.init == "balanced" and network.imbalance:
        side, most = (
            ("inputs", layout.table_shapes[0][1])
            if network.imbalance > 0
            else ("features", layout.n_features)
        )
        if network.units > most:
            raise InputError(
                f"a balanced start with imbalance {network.imbalance:g} has at most as many hidden "
                f"units as {side}. Use hidden ≤ {most}.",
                key="hidden",
            )
    exact = layout.dense.rotate_input and first_basis
    in_svd_basis, elsewhere = SMALLEST_START[dtype]
    least = in_svd_basis if exact else elsewhere
    if settings.end and network.start < least * (1 - 1e-9):
        reason = "it would underflow"
        if not exact:
            reason = (
                "outside linear, full-batch training on one table with one-hot inputs, rounding "
                "would seed the weak modes"
            )
        raise InputError(
            f"ε₀ = {network.start:.3g} is too small for {dtype}: {reason}. Use eps0 ≥ {least:g}.",
            key="eps0" if network.init_std is None else "init_std",
        )


def takes_plain_steps(settings: Settings, expect: Expectation, layout: Layout) -> bool:
    """Return whether a run's step is held to a limit. Any other run is judged by what it does.

    Limits are known for plain steps of a whole network, on every item at its weight in the loss.
    """
    train, end = settings.train, settings.end
    unknown = (
        train.frozen
        or (train.objective, train.optimizer, train.schedule) != ("squared", "plain", "constant")
        or train.warmup > end
        or train.rate_factor
        or layout.lesioned
        or layout.resampled
        or expect.task.n_blocks
    )
    return bool(end and not (train.algorithm == "flow" or train.allow_unstable or unknown))


def largest_step(settings: Settings, expect: Expectation) -> float | None:
    """Return the step from which a dense network cannot converge, if it is a linear one.

    At depth 2 that is λs₁ = 1, which may merely cycle.
    """
    if not settings.network.linear or expect.task.n_context or expect.task.entrywise:
        return None
    return 2 / _least_sharpness(settings, expect)


def check_step(settings: Settings, expect: Expectation, largest: float | None) -> None:
    """Refuse a step that cannot converge, given the `largest` without momentum."""
    if largest is None:
        return
    train = settings.train
    limit, top = (1 + train.momentum) * largest, expect.spectrum[0]
    if settings.tick >= limit * (1 - 1e-11):
        name, unit = ("learning_rate", 1) if train.relative_rate is None else ("relative_rate", top)
        raise InputError(
            f"{settings.tick * unit:g} is an unstable step for s₁ = {top:.4g}. "
            f"Use {name} < {limit * unit:.3g}, or set allow_unstable: true.",
            key=name,
        )


def _least_sharpness(settings: Settings, expect: Expectation) -> float:
    """Return a lower bound on the curvature. `Expectation.sharpness` is an upper bound."""
    task, train, depth = expect.task, settings.train, settings.network.depth
    if not (task.n_inputs or task.weighted):
        return expect.sharpness(settings)
    # The strongest mode need not have the inputs of largest variance.
    through = (expect.spectrum / expect.gains) ** (2 - 2 / depth)
    curvature = max(depth * (through * expect.gains).max(), through.max() * expect.largest_gain)
    if train.algorithm == "sgd" and task.n_inputs:  # a step has the variance of only some items
        shown = max(train.batch_size, expect.gains.sum() / expect.largest_gain)
        curvature *= min(shown / task.n_items, 1)
    return float(curvature + train.weight_decay)


def count_steps(
    settings: Settings, expect: Expectation, flow_steps: Callable[[Settings, Expectation], float]
) -> float:
    """Estimate how many steps, or epochs, a run takes. Refuses one that could not finish."""
    network, train = settings.network, settings.train
    if train.algorithm == "flow":
        steps, limit = flow_steps(settings, expect) * factor_range(settings)[1], MAX_FLOW_STEPS
    elif settings.schedule:
        steps, limit = settings.end, MAX_STEPS
    else:
        steps, limit = float(train.t_max) / settings.tick, MAX_STEPS
    if train.algorithm == "sgd":  # an epoch counts for as many tables as it shows
        steps *= max(expect.shown / expect.task.n_items, 1)
    if not steps <= limit:
        plateau = network.depth > 2 and network.start < 1e-9
        if train.algorithm == "sgd" and expect.shown > expect.task.n_items:
            cause = "Each showing of an item is a step. Divide the frequencies, or use gd, or lower"
        elif plateau:
            cause = "At this depth the plateau grows as a power of 1/ε₀. Raise eps0, or lower"
        else:
            cause = "Lower"
        raise InputError(
            f"a run would take about {steps:.1g} steps, to t = {train.t_max:g}; the limit is "
            f"{limit:g}. {cause} t_max"
            f"{'' if train.algorithm == 'flow' else ' or raise learning_rate'}.",
            key="eps0" if plateau else "t_max",
        )
    return max(steps, 1)


def dense_flow_steps(settings: Settings, expect: Expectation) -> float:
    """Estimate the integrator's steps for a dense network."""
    # Stability bounds the step once a mode is learned; accuracy bounds it while modes grow.
    stiff = float(settings.train.t_max) * expect.stiffness(settings) / 6
    return stiff + _accurate_steps(settings, expect)


def _accurate_steps(settings: Settings, expect: Expectation) -> float:
    """Estimate the integrator's steps while accuracy, and not stability, limits their size."""
    network, top = settings.network, float(expect.spectrum[0]) if len(expect.spectrum) else 1.0
    per_fold = (1e-8 / settings.train.rtol) ** (1 / 8)
    if network.depth == 1:
        return float(16 * per_fold)
    e_folds = min(max(math.log(top / network.start), 0), 2 * top * float(settings.train.t_max))
    return float((30 + e_folds) * per_fold)
