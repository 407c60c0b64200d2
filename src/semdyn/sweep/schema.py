"""The keys of each section of a sweep file, gathered from the classes that declare them."""

from collections.abc import Mapping
from dataclasses import Field, dataclass
from typing import Any

from semdyn.data import MODELS
from semdyn.engine.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys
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
    section, _, rest = place.partition(".")
    if section == "phases" and rest:
        return rest.replace(".", "_")
    return place.rpartition(".")[2]
