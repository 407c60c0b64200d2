"""The keys of each section of a sweep file, and the conditions under which a key applies.

Where a key does not apply, it is left out of a point and its id.
"""

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass
from typing import Any, NamedTuple

from semdyn.data import MODELS
from semdyn.engine.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys
from semdyn.engine.training.start import STARTS
from semdyn.errors import InputError
from semdyn.keys import declared, key


@dataclass(frozen=True, kw_only=True)
class DataKeys:
    """The keys of `data` that apply to every model."""

    model: str | None = key(None, "The data model, or a function of your own as `file.py:name`.")
    data_seed: int | None = key(
        None, "Seed of the table, in place of the run's. Fix it to vary only the network.", ge=0
    )


SECTIONS: dict[str, Mapping[str, Field[Any]]] = {
    "data": {
        name: entry
        for owner in reversed([DataKeys, *MODELS.values()])
        for name, entry in declared(owner).items()
    },
    "network": declared(NetworkKeys),
    "train": declared(TrainKeys),
    "record": declared(RecordKeys),
}
# The keys that a phase can set.
PHASE_KEYS = {**SECTIONS["data"], **SECTIONS["train"], **declared(DamageKeys)}
# Each key's section.
HOMES = {name: section for section, keys in SECTIONS.items() for name in keys} | {"extra": "record"}


def declaration(name: str) -> Field[Any] | None:
    """Return the declaration of one of our keys, or None for any other name."""
    return SECTIONS.get(HOMES.get(name, ""), {}).get(name)


def bare(place: str) -> str:
    """Return a key's name without its section. `phases.replay.epochs` gives `replay_epochs`."""
    if place.rpartition("_dim")[2].isdigit() and place.partition(".")[0] not in SECTIONS:
        return place  # no key, but a dimension of a module's parameter: encoder.weight_dim1
    section, _, rest = place.partition(".")
    if section == "phases" and rest:
        return rest.replace(".", "_")
    return place.rpartition(".")[2]


Keys = Mapping[str, Any]


class Condition(NamedTuple):
    """What a key needs, in words and as a test of a cell's other keys."""

    needs: str
    holds: Callable[[Keys], bool]


def _descends(keys: Keys) -> bool:
    return bool(keys.get("algorithm", "flow") != "flow")


def _optimizer(name: str) -> Condition:
    return Condition(
        f"algorithm: gd or sgd, and optimizer: {name}",
        lambda keys: _descends(keys) and keys.get("optimizer", "plain") == name,
    )


def _dense(keys: Keys) -> bool:
    return bool(keys.get("module", "dense") == "dense")


def _starts(keys: Keys) -> bool:
    """Return whether `init` applies. A module's start is a file, or is Gaussian with `init_std`."""
    init = keys["init"]
    return _dense(keys) or init not in STARTS or (init == "gaussian" and "init_std" in keys)


_DENSE = "module: dense, or a module with this parameter"
_DEEP = Condition(
    f"depth 2 or more with {_DENSE}", lambda keys: _dense(keys) and keys.get("depth", 2) > 1
)
_DESCENT = Condition("algorithm: gd or sgd", _descends)
_DRAWN = Condition("a built-in init", lambda keys: keys.get("init", "gaussian") in STARTS)
CONDITIONS = {
    **dict.fromkeys(("depth", "bias"), Condition(_DENSE, _dense)),
    **dict.fromkeys(("hidden", "activation"), _DEEP),
    "init": Condition("module: dense. A module starts itself, or from init_std or a file", _starts),
    "init_std": _DRAWN,
    "eps0": Condition(
        "a built-in init, and module: dense (a module has init_std)",
        lambda keys: _dense(keys) and _DRAWN.holds(keys),
    ),
    "imbalance": Condition(
        "depth: 2, and a built-in init of module: dense",
        lambda keys: _dense(keys) and keys.get("depth", 2) == 2 and _DRAWN.holds(keys),
    ),
    **dict.fromkeys(("optimizer", "epochs", "learning_rate", "relative_rate"), _DESCENT),
    **dict.fromkeys(("allow_unstable", "schedule", "warmup"), _DESCENT),
    "t_first": Condition("spacing: log", lambda keys: keys.get("spacing") == "log"),
    "momentum": _optimizer("plain"),
    **dict.fromkeys(("beta1", "beta2", "adam_eps"), _optimizer("adam")),
    "rtol": Condition("algorithm: flow", lambda keys: not _descends(keys)),
    "batch_size": Condition("algorithm: sgd", lambda keys: keys.get("algorithm") == "sgd"),
    "lesion_layer": Condition(
        "lesion_units, lesion_weights or weight_noise above 0",
        lambda keys: any(map(keys.get, ("lesion_units", "lesion_weights", "weight_noise"))),
    ),
}
# Keys that say the same thing in two ways.
RIVALS = (("eps0", "init_std"), ("learning_rate", "relative_rate"), ("t_max", "epochs"))


def _applies(name: str, keys: Keys) -> bool:
    if name == "epochs" and keys[name] == 0:  # no epochs take no time, whatever the algorithm
        return True
    return name not in CONDITIONS or CONDITIONS[name].holds(keys)


def meaningful(keys: Keys) -> dict[str, Any]:
    """Return those of a cell's keys that apply there. Raises `InputError` for two rivals."""
    found = {name: value for name, value in keys.items() if _applies(name, keys)}
    for first, second in RIVALS:
        if found.get(first, "auto") != "auto" and second in found:
            raise InputError(f"give either {first} or {second}, not both.", key=second)
    return found


def canonical(keys: Keys) -> dict[str, Any]:
    """Spell `epochs: 0` as `t_max: 0`, so that a phase that only measures has one id."""
    if keys.get("epochs") != 0:
        return dict(keys)
    return {name: value for name, value in keys.items() if name != "epochs"} | {"t_max": 0.0}


def overriding(keys: Keys, phase: Keys) -> dict[str, Any]:
    """Return a sweep's keys updated by a phase's. A key that applies also removes its rival."""
    applying = {name for name in phase if _applies(name, {**keys, **phase})}
    displaced = {name for pair in RIVALS if applying & {*pair} for name in pair}
    return {name: value for name, value in keys.items() if name not in displaced} | dict(phase)
