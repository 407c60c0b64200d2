"""The command `init`."""

import os
import shutil
from argparse import Namespace
from pathlib import Path

from semdyn.bundled import PROFILES, SWEEPS
from semdyn.store.outputs import output

EXAMPLES = SWEEPS.with_name("examples")


def init(arguments: Namespace) -> bool:
    """Copy the examples here. A file that is already there is left as it is."""
    copies = {
        Path(folder.name, path.name): path
        for folder in (SWEEPS, EXAMPLES)
        for path in sorted(folder.iterdir())
        if path.is_file()
    }
    copies[Path("profiles/site/config.yaml")] = PROFILES / "site" / "config.yaml"
    for target, source in copies.items():
        if os.path.lexists(target):
            print(f"kept   {target}")
            continue
        with output(target) as temporary:
            shutil.copyfile(source, temporary)
        print(f"wrote  {target}")
    print("Next: semdyn run sweeps/transitions.yaml")
    return True
