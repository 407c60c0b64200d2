"""The keys of each section of a sweep file, gathered from the parts that declare them."""

from collections.abc import Mapping
from dataclasses import Field, dataclass
from typing import Any

from semdyn.data import MODELS
from semdyn.keys import declared, key
from semdyn.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys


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
