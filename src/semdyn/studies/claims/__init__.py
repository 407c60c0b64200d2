"""The claims, one to a file, which its name numbers.

Each file has a `TITLE`, a `STATEMENT`, and the `SWEEPS` that it reads. From their datasets,
`judge` gives its checks and `draw` its plots. If no network can settle it, `UNTESTABLE` says why.
"""

from importlib import import_module
from pkgutil import iter_modules

from semdyn.studies.claim import Claim


def _claim(name: str) -> Claim:
    file = import_module(f"{__name__}.{name}")
    label, untestable = f"C{int(name[1:3])}", getattr(file, "UNTESTABLE", "")
    return Claim(label, file.TITLE, file.STATEMENT, file.SWEEPS, file.judge, file.draw, untestable)


CLAIMS = {claim.id: claim for claim in (_claim(file.name) for file in iter_modules(__path__))}
