import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("slurm.sh")


@pytest.fixture(scope="session")
def need():
    """Skips a test whose server cannot be started. Using it marks a test as `pipeline`."""

    def need(*programs):
        path = os.environ["PATH"] + ":/usr/sbin:/sbin"
        absent = [name for name in programs if not shutil.which(name, path=path)]
        give_up = pytest.fail if os.environ.get("SEMDYN_REQUIRE_CLUSTER") else pytest.skip
        if absent:
            give_up(f"{', '.join(absent)} not installed")
        if os.geteuid() != 0:
            give_up("starting the server needs root")

    return need


@pytest.fixture(scope="module")
def slurm(need):
    """A real one-node cluster on loopback, with two GPUs that are not real."""
    need("slurmctld", "slurmd", "sbatch", "munged", "ss")
    # Sockets need short paths.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)  # a colleague needs its configuration too
        environment = os.environ | {"LOCAL_SLURM_KILLWAIT": "20"}
        subprocess.run(["bash", SCRIPT, "start", folder], check=True, env=environment)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
                patch.setenv("PATH", f"{folder}/bin", prepend=os.pathsep)
                yield Path(folder)
        finally:
            subprocess.run(["bash", SCRIPT, "stop", folder], check=True)
