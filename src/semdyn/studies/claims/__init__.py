"""The paper's claims, one to a file. The number in a file's name is the claim's.

Each file has a `TITLE`, a `STATEMENT`, and the `SWEEPS` that it reads. From their datasets,
`judge` gives its checks and `draw` its plots. If no network can settle it, `UNTESTABLE` says why.
"""

from importlib import import_module
from pkgutil import iter_modules

from semdyn.studies.claim import Claim


def _load_claim(module_name: str) -> Claim:
    module = import_module(f"{__name__}.{module_name}")
    return Claim(
        id=f"C{int(module_name[1:3])}",
        title=module.TITLE,
        statement=module.STATEMENT,
        sweeps=module.SWEEPS,
        judge=module.judge,
        draw=module.draw,
        untestable=getattr(module, "UNTESTABLE", ""),
    )


_LOADED = [_load_claim(module.name) for module in iter_modules(__path__)]
CLAIMS = {claim.id: claim for claim in _LOADED}
