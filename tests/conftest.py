"""What all tests share, and `--quick`, which leaves out those marked `pipeline` or `slow`."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest

# Test workers and the jobs that they start share a few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Snakemake calls SLURM's commands wherever they are installed, and without this they would ask DNS.
os.environ["SLURM_CONF"] = os.devnull

TESTS = Path(__file__).parent
QUICK = "not pipeline and not slow"


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out `pipeline` and `slow` tests, and fail any other that starts Snakemake",
    )


def pytest_configure(config):
    if config.getoption("quick"):
        given = config.option.markexpr
        config.option.markexpr = f"{QUICK} and ({given})" if given else QUICK


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == TESTS / "pipeline" or "need" in item.fixturenames:
            item.add_marker("pipeline")


@cache
def _has_gpu():
    try:
        from cuda.bindings import driver

        return driver.cuInit(0) == (driver.CUresult.CUDA_SUCCESS,)
    except (ImportError, RuntimeError):  # no bindings, or no driver
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not _has_gpu():
        pytest.skip("there is no NVIDIA GPU")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of torch, SciPy and xarray


@pytest.fixture(scope="session", autouse=True)
def snakemake_alarm(pytestconfig, tmp_path_factory):
    """The file that appears if Snakemake is started under `--quick`."""
    alarm = tmp_path_factory.mktemp("guard") / "alarm"
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setenv("SEMDYN_TEST_ALARM", str(alarm))
            patch.setenv("PYTHONPATH", str(TESTS / "guard"), prepend=os.pathsep)
        yield alarm


@pytest.fixture(autouse=True)
def no_unmarked_pipeline(snakemake_alarm):
    yield
    if snakemake_alarm.exists():
        snakemake_alarm.unlink()
        pytest.fail("This test starts Snakemake. Add @pytest.mark.pipeline.", pytrace=False)


@pytest.fixture(scope="session")
def slow_reference(tmp_path_factory):
    """The slow sweep's folder after a run that nothing disturbed."""
    from driving import fill, slow_sweep

    folder = tmp_path_factory.mktemp("reference")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAUSE", "0")
        fill(slow_sweep(folder), folder / "clean", runs_per_job=8)
    return folder / "clean"


@pytest.fixture
def one_figure(monkeypatch):
    """Makes the pipeline draw only one figure, which saves seconds for each report."""
    monkeypatch.setenv("PYTHONPATH", str(TESTS / "one_figure"), prepend=os.pathsep)


@pytest.fixture(params=["compiled", "torch"])
def path(request, monkeypatch):
    """Runs a test on each of the engine's two paths."""
    monkeypatch.setenv("SEMDYN_COMPILED", str(int(request.param == "compiled")))
    return request.param
