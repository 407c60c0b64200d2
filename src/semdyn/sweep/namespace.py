"""Keys, dimensions and variables share one namespace."""

from semdyn.measures import AUTOMATIC, EXTRAS, core

# xarray's `.sel` takes these as its own arguments, and would select nothing without a word.
SWALLOWED = {"method", "tolerance", "drop", "indexers"}

_DECLARED = [
    core.VARIABLES,
    *(m.variables for m in AUTOMATIC),
    *({**m.variables, **m.occasional} for m in EXTRAS.values()),
]
VARIABLES = {"status", *(name for variables in _DECLARED for name in variables)}
DIMENSIONS = {
    "seed",
    "sample",
    *(d for variables in _DECLARED for v in variables.values() for d in v.dims),
}
# What no key may be called. A shard has `point` and `run`.
RESERVED = (
    {"point", "run"} | SWALLOWED | VARIABLES | DIMENSIONS | {f"{dim}_name" for dim in DIMENSIONS}
)
