import shutil
from ctypes.util import find_library

import pytest

from semdyn.engine import paths


@pytest.fixture
def simulated(monkeypatch):
    """The simulated GPU, plugged in for one test."""
    if find_library("cuda") or not shutil.which("gcc"):
        pytest.skip("the simulated card needs gcc, and a machine without NVIDIA's driver")
    from simulated_gpu import installed

    monkeypatch.setattr(paths, "_verdicts", {})
    card = installed()
    card.reset(plugged=True)
    yield card
    card.reset(plugged=False)


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def card(request, monkeypatch):
    """Runs a test on the simulated GPU and on a real one. Kernels serve without their check."""
    monkeypatch.setattr(paths, "_kernel_serves", lambda *_: True)
    return request.getfixturevalue("simulated") if request.param == "simulated" else None


@pytest.fixture
def use_threads(monkeypatch):
    """Sets the threads that train a run, whatever its size."""
    name = "semdyn.engine.cuda.trainer.threads_per_run"
    return lambda count: monkeypatch.setattr(name, lambda layout: count)
