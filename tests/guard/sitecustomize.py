"""Stops Snakemake as it starts. `pytest --quick` puts this folder on each subprocess's path."""

import os
import sys
from pathlib import Path

if "snakemake" in (Path(word).name for word in sys.orig_argv[1:3]):
    Path(os.environ["SEMDYN_TEST_ALARM"]).touch()
    os._exit(1)
