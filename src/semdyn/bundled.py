"""The paths of what ships beside the Python: the Snakefile, profiles and example sweeps."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries a copy inside the package. A checkout has them at its top.
ROOT = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
SNAKEFILE = ROOT / "Snakefile"
PROFILES = ROOT / "workflow" / "profiles"
SLURM_COMMANDS = PROFILES / "slurm" / "bin"  # our wrappers of them, which Snakemake calls
SWEEPS = ROOT / "config" / "sweeps"
