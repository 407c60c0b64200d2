"""Which of a summary's variables the general figures draw."""

from semdyn.figures.overlap import OVERLAPS
from semdyn.figures.results import Results
from semdyn.measures.core import VARIABLES

# The measures that say most about a run, in order.
MAIN = (*OVERLAPS, "t_half", "transition_ratio", "singular_value", "final_strength", "final_loss")
# These name something, so their mean over seeds has no meaning.
IDENTIFIERS = ("illusion_item", "illusion_feature", "other_item_position", "table_fingerprint")
_KNOWN = {"status", *VARIABLES, *(f"{name}{end}" for name in OVERLAPS for end in ("", "_svd"))}


def further(results: Results) -> list[str]:
    """The numeric variables of further measures and of users' own, without their theory twins."""
    variables = {str(name): array for name, array in results.summary.data_vars.items()}
    return [
        name
        for name, array in variables.items()
        if name not in _KNOWN
        and name not in IDENTIFIERS
        and not (name.endswith("_theory") and name.removesuffix("_theory") in variables)
        and array.dtype.kind in "biuf"
        and array.size
        and "snapshot" not in array.dims
    ]
