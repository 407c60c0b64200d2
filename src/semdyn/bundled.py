"""Paths of the files that ship with the package: the Snakefile, profiles and example sweeps."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has these files inside the package. A checkout has them in its top folder.
ROOT = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
SNAKEFILE = ROOT / "Snakefile"
PROFILES = ROOT / "workflow" / "profiles"
SLURM_COMMANDS = PROFILES / "slurm" / "bin"  # wrappers that Snakemake calls in their place
SWEEPS = ROOT / "config" / "sweeps"
