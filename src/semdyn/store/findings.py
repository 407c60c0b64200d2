"""Findings are what `semdyn doctor` learns about a machine, also through a job on a cluster."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store


class Diagnosis(NamedTuple):
    """One thing that was checked. If it is not sound, the text says what to fix."""

    topic: str
    text: str
    sound: bool = True


def _findings_file(store: Store) -> Path:
    return store.root / "findings.json"


def write_findings(store: Store, findings: Iterable[Diagnosis]) -> None:
    """Store findings in a sweep's folder. An empty list asks its job to examine the node."""
    write_record(_findings_file(store), list(findings))


def read_findings(store: Store) -> list[Diagnosis] | None:
    """Return the stored findings, or None for an ordinary sweep."""
    rows = read_if_sound(_findings_file(store))
    return None if rows is None else [Diagnosis(*row) for row in rows]
