"""The versions of the code that made a result."""

import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

PACKAGES = ("semdyn", "torch", "numpy", "scipy", "xarray", "netCDF4", "dask", "snakemake")


@cache
def provenance() -> dict[str, str]:
    """Package versions and the git commit, as netCDF attributes."""
    versions = {f"{name.lower()}_version": version(name) for name in PACKAGES}
    return versions | {"git_commit": _commit()}


def _commit() -> str:
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists() and (checkout / "src" / "semdyn").is_dir():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(command, cwd=checkout, text=True).strip()
    # pip notes the commit when it installs from a git URL. A plain wheel has none.
    origin = json.loads(distribution("semdyn").read_text("direct_url.json") or "{}")
    return str(origin.get("vcs_info", {}).get("commit_id", "unknown"))
