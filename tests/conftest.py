import os

import pytest

# Test workers and the jobs that they start share a few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def slow_reference(tmp_path_factory):
    """The slow sweep's folder after a run that nothing disturbed."""
    from driving import fill, slow_sweep

    folder = tmp_path_factory.mktemp("reference")
    fill(slow_sweep(folder), folder / "clean", runs_per_job=8)
    return folder / "clean"
