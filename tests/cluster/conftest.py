import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("slurm.sh")


def _need(*programs):
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    absent = [name for name in programs if not shutil.which(name, path=path)]
    if absent or os.geteuid():
        reason = (
            f"{', '.join(absent)} not installed" if absent else "starting the server needs root"
        )
        (pytest.fail if os.environ.get("SEMDYN_REQUIRE_CLUSTER") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def need():
    return _need


@pytest.fixture(scope="module")
def slurm():
    """A real one-node cluster on loopback, with two GPUs that are not real."""
    _need("slurmctld", "slurmd", "sbatch", "munged", "ss")
    with tempfile.TemporaryDirectory(
        prefix="slurm-", dir="/tmp"
    ) as folder:  # sockets need short paths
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
