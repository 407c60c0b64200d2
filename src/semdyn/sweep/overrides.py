"""Applies the values of `--set`, and the arguments of `simulate`, to a sweep file's document."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from semdyn.errors import InputError, suggest
from semdyn.sweep.grid import phase_readings
from semdyn.sweep.names import RESERVED
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, PHASE_KEYS, SECTIONS
from semdyn.sweep.sweep_file import SweepFile, phase_parameters
from semdyn.sweep.yaml_file import parse_yaml

# The phase that a sweep's own run becomes when another is added to it.
FIRST = "first"


def override(document: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """Return `merged`, except that one phase added to a sweep without any continues its run.

    Several phases that are given at once are all of the sweep's phases, as they would be in a file.
    """
    one_phase = len(path) > 1 or (isinstance(value, Mapping) and len(value) == 1)
    if path[0] == "phases" and one_phase and not document.get("phases"):
        document = {**document, "phases": {FIRST: {}}}
    return merged(document, path, value)


def merged(document: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """Return a copy of a document with a value set at a path.

    A section or a phase is merged key by key. A key's own value is replaced whole, even if it is a
    mapping such as a range or a vector.
    """
    result = dict(document)
    if path[0] == "sample":  # `sample: 64` is short for `sample: {count: 64}`
        if not isinstance(result.get("sample", {}), Mapping):
            result["sample"] = {"count": result["sample"]}
        if len(path) == 1 and not isinstance(value, Mapping | None):
            path = ["sample", "count"]
    section_depth = 2 if path[0] == "phases" else 1
    is_section = len(path) <= section_depth and isinstance(value, Mapping)
    if is_section and value:
        for name, entry in value.items():
            result = merged(result, [*path, name], entry)
        return result

    parent = result
    for part in path[:-1]:
        child = parent.get(part)
        if part in ("frequency_from", "groups_from") and isinstance(child, str):
            child = {"path": child}  # a bare path is short for this
        parent[part] = dict(child) if isinstance(child, Mapping) else {}
        parent = parent[part]
    if not (is_section and path[-1] in parent):  # an empty section changes nothing
        parent[path[-1]] = value
    return result


def overridden(
    document: Mapping[str, Any], settings: Sequence[str], folder: Path = Path()
) -> Mapping[str, Any]:
    """Return the document with each `key=value` set. A key's section may be left out."""
    registry = Registry(folder)
    for setting in settings:
        name, equals, text = setting.partition("=")
        name = name.strip()
        if not equals or not name:
            raise InputError(f"--set {setting}: write it as key=value, such as seeds=8.")
        path = _path_in_phases(name, document, registry)
        if path is None:
            path = _vector_entries(document).get(name, name.split("."))
        if path[0] not in SweepFile.model_fields:
            section = _section_of(path[0], document, registry)
            if section is None:
                fix = suggest(path[0], [*HOMES, *SweepFile.model_fields])
                raise InputError(f"--set {setting}: there is no key {path[0]}. {fix}")
            path.insert(0, section)
        document = override(document, path, parse_yaml(text, f"--set {name}"))
    return document


def _sections(document: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {name: document[name] for name in SECTIONS if isinstance(document.get(name), Mapping)}


def _section_of(name: str, document: Mapping[str, Any], registry: Registry) -> str | None:
    """Return the section in which the file gives a key, or else the user's code or we have it."""
    if name in RESERVED and name in HOMES:
        return HOMES[name]
    sections = _sections(document)
    owners = [s for s, keys in sections.items() if name in registry.own_parameters(keys, s)]
    if name in HOMES:
        owners.append(HOMES[name])
    elif ".py:" in str(document.get("data")):  # a later setting may choose another function
        owners.append("data")
    giving = [section for section in owners if name in sections.get(section, ())]
    return next(iter(giving + owners), None)


def _path_in_phases(name: str, document: Mapping[str, Any], registry: Registry) -> list[str] | None:
    """Return the path of a phase's key that is named as its dimension is, `<phase>_<key>`."""
    phases: Any = document.get("phases")
    known = [str(phase) for phase in phases] if isinstance(phases, dict) else []
    if name.startswith("phases.") and name.count(".") > 1 and name.split(".")[1] not in known:
        phase = name.split(".")[1]
        fix = f"To add one, set phases.{phase}={{…}}."
        if known:
            fix = f"{suggest(phase, known)} {fix}"
        raise InputError(f"--set {name}: there is no phase {phase}. {fix}")
    if name in HOMES:
        return None
    for phase, key in phase_readings(name, known):
        keys = phases[phase] if isinstance(phases[phase], Mapping) else {}
        if key in PHASE_KEYS or key in phase_parameters(_sections(document), keys, registry)[1]:
            return ["phases", phase, key]
    return None


def _vector_entries(document: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the path of each entry of a vector, by its dimension's name: `frequency_birds`."""

    def items(part: Any) -> Iterable[tuple[Any, Any]]:
        return part.items() if isinstance(part, Mapping) else ()

    sections = [("", [name], document.get(name)) for name in ("data", "network")]
    sections += [(f"{n}_", ["phases", n], keys) for n, keys in items(document.get("phases"))]
    paths = {
        f"{prefix}{key}_{entry}": [*path, key, entry]
        for prefix, path, keys in sections
        for key, vector in items(keys)
        for entry, _ in items(vector)
    }
    return {name: path for name, path in paths.items() if name not in HOMES}
