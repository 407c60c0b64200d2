"""The keys of an analysis, and the check of keys that come as keywords or as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

from semdyn.errors import InputError, suggest
from semdyn.keys import declared, key
from semdyn.sweep.values import Reader
from semdyn.sweep.yaml_file import parse_yaml


@dataclass(frozen=True, kw_only=True)
class AnalysisKeys:
    """The keywords of `analyze` that say what to describe, and where the network starts."""

    modes: int = key(8, "How many modes to describe.", ge=1, le=100)
    top: int = key(5, "How many items and features to name at each end of a mode.", ge=1, le=100)
    illusions: int = key(10, "How many illusory correlations to list.", ge=0, le=1000)
    eps0: float = key(1e-6, "The strength at which every mode starts.", ge=1e-100)
    shuffles: int | None = key(
        None,
        "Shuffled tables for the noise floor (default: 199, or fewer if large).",
        ge=0,
        le=9999,
    )
    seed: int = key(0, "Seeds the shuffles and the bootstrap.", ge=0)


def checked(owner: type, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `keys` to the types that `owner` declares, with the checks of a sweep file."""
    known, values = declared(owner), {}
    for name, raw in keys.items():
        if name not in known:
            raise InputError(f"{name!r} is not a key. {suggest(name, known)}")
        if raw is None:
            continue
        reader = Reader.of(known[name])
        read = reader.read if isinstance(known[name].default, tuple) else reader.one
        if name.endswith("_names_from"):
            if isinstance(raw, list | tuple):
                raw = [_side_file(name, one) for one in raw]
            else:
                raw = _side_file(name, raw)
        try:
            values[name] = read(raw)
        except ValueError as error:
            raise InputError(str(error), key=name) from None
    return values


def _side_file(key: str, raw: Any) -> Any:
    """Return a side file's path or mapping. The command line gives a mapping as text in braces."""
    if isinstance(raw, str) and raw.startswith("{") and raw.endswith("}"):
        return parse_yaml(str(raw), key)
    return fspath(raw) if isinstance(raw, PathLike) else raw
