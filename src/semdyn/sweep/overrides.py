"""The values that `--set` and the arguments of `simulate` lay over a sweep file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from semdyn.errors import InputError, suggest
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, PHASE_KEYS, YIELDING
from semdyn.sweep.sweep_file import SweepFile
from semdyn.sweep.yaml_file import parse_yaml

# The phase that a sweep's own run becomes when another is added to it.
FIRST = "first"


def changed(document: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A sweep with a value at a path. A phase that is added to it goes on from its run.

    Several phases that are given at once are all of its phases, as they would be in a file.
    """
    one_phase = len(path) > 1 or (isinstance(value, Mapping) and len(value) == 1)
    if path[0] == "phases" and one_phase and not document.get("phases"):
        document = {**document, "phases": {FIRST: {}}}
    return laid_over(document, path, value)


def laid_over(document: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy with a value at a path. A section or a phase keeps the keys that the value lacks."""
    holds_keys = 2 if path[0] == "phases" else 1  # so many levels do; below them are keys' values
    result = dict(document)
    if path[0] == "sample":  # `sample: 64` is short for its count
        if not isinstance(count := result.get("sample", {}), Mapping):
            result["sample"] = {"count": count}
        if len(path) == 1 and not isinstance(value, Mapping | None):
            path = ["sample", "count"]
    if len(path) <= holds_keys and isinstance(value, Mapping) and value:
        for name, entry in value.items():
            result = laid_over(result, [*path, name], entry)
        return result
    place = result
    for part in path[:-1]:
        if part in ("frequency_from", "groups_from") and isinstance(place.get(part), str):
            place[part] = {"path": place[part]}  # a bare path is short for this
        inner = dict(place[part]) if isinstance(place.get(part), Mapping) else {}
        place[part], place = inner, inner
    if not (len(path) <= holds_keys and isinstance(value, Mapping) and path[-1] in place):
        place[path[-1]] = value
    return result


def overridden(
    document: Mapping[str, Any], settings: Sequence[str], folder: Path = Path()
) -> Mapping[str, Any]:
    """The document with each `key=value` set. A key's section may be left out."""
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or not name.strip():
            raise InputError(f"--set {setting}: write it as key=value, such as seeds=8.")
        path = _in_phases(name := name.strip(), document.get("phases"))
        path = path or _entries(document).get(name) or name.split(".")
        if path[0] in YIELDING and path[0] in _own_parameters(document, "model", folder):
            path.insert(0, "data")
        elif path[0] not in HOMES and path[0] in _own_parameters(document, "init", folder):
            path.insert(0, "network")
        elif path[0] not in SweepFile.model_fields:
            if path[0] not in HOMES and ".py:" not in str(document.get("data")):
                mend = suggest(path[0], [*HOMES, *SweepFile.model_fields])
                raise InputError(f"--set {setting}: there is no key {path[0]}. {mend}")
            path.insert(0, HOMES.get(path[0], "data"))  # or else a function's own parameter
        document = changed(document, path, parse_yaml(text, f"--set {name}"))
    return document


def _in_phases(name: str, phases: Any) -> list[str] | None:
    """The path of a phase's key that is named as its dimension is, `<phase>_<key>`."""
    known = [str(phase) for phase in phases] if isinstance(phases, dict) else []
    if name.startswith("phases.") and name.count(".") > 1 and name.split(".")[1] not in known:
        phase = name.split(".")[1]
        mend = f"{suggest(phase, known)} " * bool(known) + f"To add one, set phases.{phase}={{…}}."
        raise InputError(f"--set {name}: there is no phase {phase}. {mend}")
    for phase in known if name not in HOMES else []:
        if name.startswith(f"{phase}_") and (key := name.removeprefix(f"{phase}_")) in PHASE_KEYS:
            return ["phases", phase, key]
    return None


def _entries(document: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The paths of the vectors' entries, by the names of their dimensions: `frequency_birds`."""

    def inside(part: Any) -> Iterable[tuple[Any, Any]]:
        return part.items() if isinstance(part, Mapping) else ()

    holders = [("", [name], document.get(name)) for name in ("data", "network")]
    holders += [(f"{n}_", ["phases", n], keys) for n, keys in inside(document.get("phases"))]
    return {
        name: [*path, key, entry]
        for lead, path, keys in holders
        for key, vector in inside(keys)
        for entry, _ in inside(vector)
        if (name := f"{lead}{key}_{entry}") not in HOMES
    }


def _own_parameters(document: Mapping[str, Any], key: str, folder: Path) -> set[str]:
    """The parameters of the functions under `model` or `init`, in a document not yet checked."""
    section, registry = document.get(HOMES[key]), Registry(folder)
    named = section.get(key) if isinstance(section, dict) else None
    functions = named if isinstance(named, list) else [named]
    return {name for function in functions for name in registry.own_keys(str(function), key)}
