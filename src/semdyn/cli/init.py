"""The command `init`."""

import shutil
from argparse import Namespace
from pathlib import Path

from semdyn.bundled import PROFILES, SWEEPS

EXAMPLES = SWEEPS.with_name("examples")


def init(arguments: Namespace) -> bool:
    """Copy the examples here. A file that is already there is left as it is."""
    folders = (SWEEPS, EXAMPLES)
    copies = {Path(f.name, p.name): p for f in folders for p in sorted(f.iterdir()) if p.is_file()}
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
