"""The keys of each section of a sweep file, gathered from the parts that declare them.

Keys, dimensions and variables share one namespace.
"""

from collections.abc import Mapping
from dataclasses import Field, dataclass
from typing import Any

from semdyn.data import MODELS
from semdyn.engine.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys
from semdyn.keys import declared, key
from semdyn.measures import AUTOMATIC, EXTRAS, core


@dataclass(frozen=True, kw_only=True)
class DataKeys:
    """The keys of `data` that belong to no one model."""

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
# What a phase can give.
PHASE_KEYS = {**SECTIONS["data"], **SECTIONS["train"], **declared(DamageKeys)}
# Each key's section.
HOMES = {name: section for section, keys in SECTIONS.items() for name in keys} | {"extra": "record"}


def declaration(name: str) -> Field[Any] | None:
    """A key's declaration, or None for a user's parameter, an option or an entry of a vector."""
    return SECTIONS.get(HOMES.get(name, ""), {}).get(name)


def bare(place: str) -> str:
    """A key's name without its section. `phases.replay.epochs` is `replay_epochs`."""
    section, _, rest = place.partition(".")
    return rest.replace(".", "_") if section == "phases" and rest else place.rpartition(".")[2]


# xarray's `.sel` takes these as its own arguments, and would select nothing without a word.
SWALLOWED = {"method", "tolerance", "drop", "indexers"}

_DECLARED = [
    core.VARIABLES,
    *(m.variables for m in AUTOMATIC),
    *({**m.variables, **m.occasional} for m in EXTRAS.values()),
]
VARIABLES = {"status", *(name for variables in _DECLARED for name in variables)}
DIMENSIONS = {
    "seed",
    "sample",
    *(d for variables in _DECLARED for v in variables.values() for d in v.dims),
}
# Names that came after the first release. A user's own parameter or measure may have them already,
# and then wins.
YIELDING = {
    *("frequency", "zipf", "frequency_from", "groups_from", "holdout", "autoassociate", "keep"),
    *("context_columns", "signal", "noise", "epochs", "objective", "frozen", "momentum"),
    *("optimizer", "beta1", "beta2", "adam_eps", "group", "group_name", "item_error"),
    *("group_error", "test_loss", "least_test_loss", "t_least_test_loss", "item_frequency"),
    *("observed", "sharpness", "item_group", "context", "context_input", "context_input_name"),
    *("group_level", "w_context", "item_error_theory", "group_error_theory", "test_loss_theory"),
    *("least_test_loss_theory", "t_least_test_loss_theory", "ignore_offset"),
}
# What no key may be called. A shard has `point` and `run`.
RESERVED = (
    {"point", "run"} | SWALLOWED | VARIABLES | DIMENSIONS | {f"{dim}_name" for dim in DIMENSIONS}
)
