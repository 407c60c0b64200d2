"""Results are exported as strict JSON, in which a number that is not finite is null."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.store.outputs import output


def plain(value: Any) -> Any:
    """Convert a value to dicts, lists and scalars. A dataclass keeps the fields in its repr."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Any, **options: Any) -> Path:
    """Replace a file by `content`, and return its path. `options` are those of `json.dumps`."""
    with output(path) as temporary:
        temporary.write_text(json.dumps(plain(content), **options) + "\n", encoding="utf-8")
    return path
