"""The command of `--on-end`, which tells the user that a sweep has ended."""

import os
import subprocess

from semdyn.cluster.queue import Say
from semdyn.store.folder import Store

PATIENCE_SECONDS = 600


def notify(command: str, store: Store, status: str, say: Say, *, complete: bool) -> None:
    """Run a shell command with the status as its input. Its failure changes nothing."""
    facts = {
        "SEMDYN_SWEEP": store.root.absolute().name,
        "SEMDYN_FOLDER": str(store.root.absolute()),
        "SEMDYN_OUTCOME": "complete" if complete else "incomplete",
    }
    try:
        subprocess.run(
            command,
            shell=True,
            input=f"{status}\n".encode(errors="replace"),
            env=os.environ | facts,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        say(f"--on-end: {error}")
