"""Estimates as JSON."""

import json
import math
from dataclasses import asdict, is_dataclass
from typing import Any


def as_json(content: Any) -> str:
    """Strict JSON of dataclasses and plain data. A number that is not finite becomes null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False)


def _plain(content: Any) -> Any:
    if is_dataclass(content) and not isinstance(content, type):
        content = asdict(content)
    if isinstance(content, dict):
        return {key: _plain(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_plain(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
