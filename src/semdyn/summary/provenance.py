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
        # Not `describe --dirty`: that locks the index, and a killed job would leave it locked.
        git = ["git", "--no-optional-locks", "-C", str(checkout)]
        with suppress(OSError, subprocess.CalledProcessError):
            commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
            changes = subprocess.check_output([*git, "status", "--porcelain", "-uno"])
            return f"{commit}-dirty" if changes else commit
    # pip notes the commit when it installs from a git URL. A plain wheel has none.
    origin = json.loads(distribution("semdyn").read_text("direct_url.json") or "{}")
    return str(origin.get("vcs_info", {}).get("commit_id", "unknown"))
