"""The YAML 1.2 of a sweep file, and the `--set` values that are laid over it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from semdyn.errors import InputError, suggest
from semdyn.sweep.namespace import YIELDING
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, PHASE_KEYS
from semdyn.sweep.sweep_file import SweepFile

MAX_BYTES = 5_000_000


def read_yaml(path: Path, *, typed: bool = False) -> dict[str, Any]:
    """A file's mapping. Unless `typed`, its scalars stay text, for each key's type to read."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: this is over {MAX_BYTES:,} bytes. Is it the right file?")
        document = _parse(path.read_text(encoding="utf-8-sig"), str(path), typed=typed)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: it holds no `key: value` lines. `semdyn init` gives examples.")
    return document


def _parse(text: str, source: str, *, typed: bool = False) -> Any:
    try:
        return YAML(typ="safe" if typed else "base", pure=True).load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        problem = str(error.problem).partition(" with value")[0]
        mend = "Keep one." if "duplicate" in problem else "Check its spaces, colons and brackets."
        if {"\t", "\xa0"} & {*"".join(text.splitlines()[max(line - 2, 0) : line])}:
            mend = "Replace tabs and non-breaking spaces with plain spaces."
        raise InputError(f"{source}: line {line}: {problem}. {mend}") from None
    except (YAMLError, RecursionError):
        raise InputError(f"{source}: this is not YAML text. Save it as plain UTF-8.") from None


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


def _own_parameters(document: Mapping[str, Any], folder: Path) -> set[str]:
    """The parameters of the user's own models in a document that has not been checked yet."""
    data, registry = document.get("data"), Registry(folder)
    named = data.get("model") if isinstance(data, dict) else None
    models = named if isinstance(named, list) else [named]
    return {name for model in models for name in registry.own_keys(str(model), "model")}


def overridden(
    document: Mapping[str, Any], settings: Sequence[str], folder: Path = Path()
) -> dict[str, Any]:
    """A copy with each `key=value` set. A key's section may be left out."""
    result = deepcopy(dict(document))
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or not name.strip():
            raise InputError(f"--set {setting}: write it as key=value, such as seeds=8.")
        parts = _in_phases(name.strip(), result.get("phases")) or name.strip().split(".")
        if parts[0] in YIELDING and parts[0] in _own_parameters(result, folder):
            parts.insert(0, "data")
        elif parts[0] not in SweepFile.model_fields:
            if parts[0] not in HOMES and ".py:" not in str(result.get("data")):
                mend = suggest(parts[0], [*HOMES, *SweepFile.model_fields])
                raise InputError(f"--set {setting}: there is no key {parts[0]}. {mend}")
            parts.insert(0, HOMES.get(parts[0], "data"))  # or else a function's own parameter
        place = result
        for part in parts[:-1]:
            if not isinstance(place.get(part), dict):
                place[part] = {}
            place = place[part]
        place[parts[-1]] = _parse(text, f"--set {name}")
    return result
