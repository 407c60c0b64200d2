"""Checks and completes a point's training recipe, whatever its network.

That is the user's objective and optimiser, the schedule, the factors on the rate, and blocks.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from semdyn.engine.dynamics.network import check_selection
from semdyn.engine.training.phase import architecture_of, frozen_of
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError
from semdyn.sweep.auto import Expectation, ask_for, open_keys


def check_asked(settings: Settings, expect: Expectation) -> None:
    """Refuse keys that cannot work together, and an `auto` that no theory can choose."""
    train = settings.train
    if train.t_max == 0:
        return
    if expect.task.n_blocks and train.algorithm == "flow":
        fix = "they take turns by epochs, and the flow has none. Use algorithm: gd or sgd."
        raise InputError(fix, key="blocks")
    wanted = open_keys(settings, expect)
    if "t_max" in wanted and 0 in (train.rate_factor or {}).values():
        fix = "auto cannot wait for a layer whose rate_factor is 0. Give a number, or use frozen."
        raise InputError(fix, key="t_max")
    for code in (settings.code[key] for key in ("objective", "optimizer") if key in settings.code):
        taken = [name for name in wanted if code.takes(name)]
        if taken:
            fix = "has a parameter of this name, so the sweep cannot set semdyn's own. Rename it."
            raise InputError(f"{code.reference} {fix}", key=taken[0])
        ask_for(wanted, code.reference, settings)
    # Saturated units get almost no gradient, so plateaus and the last errors may last for any time.
    softmax = settings.network.output_activation == "softmax"
    if softmax and train.objective == "squared" and "t_max" in wanted:
        ask_for(["t_max"], "softmax with the squared error", settings)


def completed(settings: Settings, expect: Expectation, known: dict[Hashable, Any]) -> Settings:
    """Check resolved settings, and add the facts about their recipe. `known` caches the probes."""
    if settings.train.rate_factor:
        settings = _with_factors(settings, expect)
    if "objective" in settings.code or "optimizer" in settings.code:
        from semdyn.engine.training.own_probes import with_facts

        settings = with_facts(settings, expect.task, known)
    if settings.schedule:
        if settings.end and not settings.duration:
            fix = "it is 0 in every epoch, so nothing would learn. To only measure, set epochs: 0."
            raise InputError(fix, key="schedule")
        # These are stored, so that reading a sweep's results never runs the user's schedule.
        found = {"epochs": int(settings.end), "duration": settings.duration}
        settings = replace(settings, facts={**settings.facts, "schedule": found})
    first = settings.record.t_first
    if first is not None and settings.end and first >= settings.duration:
        fix = f"{first:g} is not before the end, at t = {settings.duration:.6g}. Use a smaller one."
        raise InputError(fix, key="t_first")
    return settings


def _with_factors(settings: Settings, expect: Expectation) -> Settings:
    """Check the names in `rate_factor`, and give it its canonical spelling, without any 1."""
    network = architecture_of(settings).network(expect.task, settings, False, None, False)
    try:
        check_selection(network.parameters, settings.train.rate_factor or {})
    except InputError as error:
        raise InputError(error.message, key="rate_factor") from None
    factors = settings.rate_factors(network.parameters)
    still = {*frozen_of(network, settings), *(index for index in factors if not factors[index])}
    if len(still) == len(network.parameters) and settings.end:
        raise InputError("nothing would learn. To only measure, set t_max: 0.", key="rate_factor")
    given = sorted((settings.train.rate_factor or {}).items())
    return settings.having(rate_factor={name: f for name, f in given if f != 1} or None)
