"""The claims, one to a file, which its name numbers.

Each file has a `TITLE`, a `STATEMENT`, the `SWEEPS` that it reads, `judge` and `draw`. If no
network can settle it, `UNTESTABLE` says why.
"""

from importlib import import_module
from pkgutil import iter_modules

from semdyn.reproduction.claim import Claim


def _claim(name: str) -> Claim:
    file = import_module(f"{__name__}.{name}")
    return Claim(
        id=f"C{int(name[1:3])}",
        title=file.TITLE,
        statement=file.STATEMENT,
        sweeps=file.SWEEPS,
        judge=file.judge,
        draw=file.draw,
        untestable=getattr(file, "UNTESTABLE", ""),
    )


CLAIMS = {claim.id: claim for claim in (_claim(file.name) for file in iter_modules(__path__))}
