"""The command `explore`."""

from argparse import Namespace
from pathlib import Path

from semdyn import api
from semdyn.errors import InputError
from semdyn.wording import printable, size


def explore(arguments: Namespace) -> bool:
    """Write the explorer's page, and print what it leaves out."""
    target = arguments.to
    if target is None:
        target = Path(f"{Path(arguments.folders[0]).resolve().stem}.html")
    try:
        page = api.explore(arguments.folders, to=target, max_mb=arguments.max_mb)
    except InputError as error:
        prefix = f"--{error.key.replace('_', '-')}: " if error.key else ""
        raise InputError(prefix + error.message) from None
    print(f"{target}: {size(target.stat().st_size)}. Open it in a browser.")
    for sentence in page.omissions:
        print(printable(sentence))
    return True
