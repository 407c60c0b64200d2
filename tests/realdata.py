"""Other people's tables, which lie beside the checkout and are no part of it."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def path(name: str = "") -> Path:
    """The path of a published file, or of their folder. Skips the test where it is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"the published data are not at ../shared/data/{name}")
    return FOLDER / name
