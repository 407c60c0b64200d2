"""`init`."""

import shutil
from argparse import Namespace
from pathlib import Path

from semdyn.controller.pipeline import PROFILES, SWEEPS


def init(arguments: Namespace) -> bool:
    """Copy the examples here. A file that is already there is left as it is."""
    copies = {
        Path("sweeps") / path.name: path for path in sorted(SWEEPS.iterdir()) if path.is_file()
    }
    copies[Path("profiles/site/config.yaml")] = PROFILES / "site" / "config.yaml"
    for target, source in copies.items():
        if target.exists():
            print(f"kept   {target}")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        print(f"wrote  {target}")
    print("Next: semdyn run sweeps/transitions.yaml")
    return True
