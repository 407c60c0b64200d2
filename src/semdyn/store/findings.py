"""Findings: what `semdyn doctor` learns of a machine, also through a job on a cluster."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store


class Diagnosis(NamedTuple):
    """One thing that was checked. If it is not sound, the text says what to mend."""

    topic: str
    text: str
    sound: bool = True


def _path(store: Store) -> Path:
    return store.root / "findings.json"


def write_findings(store: Store, findings: Iterable[Diagnosis]) -> None:
    """Store them in a sweep's folder. An empty list asks the sweep's job to examine its node."""
    write_record(_path(store), list(findings))


def read_findings(store: Store) -> list[Diagnosis] | None:
    """The stored findings. An ordinary sweep has None."""
    rows = read_if_sound(_path(store))
    return None if rows is None else [Diagnosis(*row) for row in rows]
