"""The command `plot`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from semdyn import api
from semdyn.errors import InputError, Mention
from semdyn.keys import declared
from semdyn.sweep.figure_list import FigureKeys


def plot(arguments: Namespace) -> bool:
    """Write one figure of whatever is finished, and print its caption."""
    options: dict[str, Any] = {name: vars(arguments).get(name) for name in declared(FigureKeys)}
    try:
        target = arguments.to or Path(f"{FigureKeys.read(options).stem}.png")
        drawn = api.plot(arguments.folders, **options, to=target, data=arguments.data)
    except InputError as error:
        prefix = f"--{error.key}: " if error.key else ""
        raise InputError(prefix + error.message.spelled(_as_option)) from None
    print(f"{target}: {drawn.title}. {drawn.caption}")
    return True


def _as_option(mention: Mention) -> str:
    return f"--{mention.key} {mention.value}".strip()
