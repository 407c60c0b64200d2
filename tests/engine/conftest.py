import pytest


@pytest.fixture(params=["compiled", "torch"])
def path(request, monkeypatch):
    """Runs a test on each of the engine's two paths."""
    monkeypatch.setenv("SEMDYN_COMPILED", str(int(request.param == "compiled")))
    return request.param
