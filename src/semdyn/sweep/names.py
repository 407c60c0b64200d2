"""The rule for a user's own names: they win over ours.

Keys, dimensions and variables share one namespace with the parameters of a user's functions and
with the names of their measures. So that a new key or variable never breaks a sweep, ours give way:

- A parameter is read, set and passed as the user's, and our key of that name keeps its default.
- A measure's variable replaces our variable or coordinate of that name.
- A variable that has the name of a coordinate is called `<name>_measure` in the dataset.

Only what cannot work is refused: a `RESERVED` name, and a name that one sweep uses for two things.
A module takes the place of the dense network, and so it may have that network's reserved keys.
"""

from collections.abc import Iterable, Mapping

from semdyn.errors import InputError
from semdyn.measures import AUTOMATIC, EXTRAS, Variable, core
from semdyn.sweep.where import NAMED

# Our own variables, as they are declared.
VARIABLES: Mapping[str, Variable] = {
    **core.VARIABLES,
    "epoch": core.EPOCH,
    **{name: v for measure in AUTOMATIC for name, v in measure.variables.items()},
    **{name: v for kind in EXTRAS.values() for name, v in kind.variables.items()},
    **{name: v for kind in EXTRAS.values() for name, v in kind.occasional.items()},
}
DIMENSIONS = {"seed", "sample", *(dim for v in VARIABLES.values() for dim in v.dims)}

# The names that cannot give way, each with the reason. Never add one: somebody's code may have it.
RESERVED: Mapping[str, str] = {
    **dict.fromkeys(("seed", "status", "point", "run"), "every run is stored with it"),
    **dict.fromkeys(
        ("snapshot", "mode", "item", "feature", "unit", "item_name", "feature_name"),
        "it labels the results within a run",
    ),
    **dict.fromkeys(
        ("method", "tolerance", "drop", "indexers"),
        "xarray's .sel takes it as its own argument, and would select nothing",
    ),
    **dict.fromkeys(
        (
            *("model", "init", "depth", "hidden", "eps0"),
            *("algorithm", "learning_rate", "t_max", "modes", "cutoff"),
        ),
        "every sweep needs it to run and to draw its results",
    ),
    **dict.fromkeys(
        (
            *("converged", "time", "strength", "loss", "singular_value", "final_strength"),
            *("final_loss", "t_half", "t_trans", "t_tot", "transition_ratio"),
            *("strength_theory", "loss_theory", "singular_value_theory", "final_strength_theory"),
            *("final_loss_theory", "t_half_theory", "t_trans_theory", "t_tot_theory"),
            "transition_ratio_theory",
        ),
        "it is a result that resuming and the figures read",
    ),
}


def check_not_reserved(name: str, what: str, *, key: str) -> None:
    """Refuse a reserved name for a user's parameter or function, whichever `what` says."""
    if name in RESERVED:
        raise InputError(f"{name} is taken: {RESERVED[name]}. Rename your {what}.", key=key)


def is_own_variable(name: str, variable: Variable) -> bool:
    """Return whether a stored variable's description shows that a user's measure gave it.

    Such a variable has its name as its long name. So have a few of ours, and one that is described
    exactly as ours is counts as ours.
    """
    plainly_named = variable.long_name == name.replace("_", " ")
    return plainly_named and name not in RESERVED and variable != VARIABLES.get(name)


def labels_of(variables: Iterable[Variable]) -> set[str]:
    """Return the dimensions of some variables, and the coordinates that may name positions."""
    dims = {dim for variable in variables for dim in variable.dims}
    return dims | {f"{dim}_name" for dim in dims & {*NAMED, "group"}}
