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
# Names that came after the first release. A user's own parameter or measure may have them already,
# and then wins.
YIELDING = {
    *("frequency", "zipf", "frequency_from", "groups_from", "holdout", "autoassociate", "keep"),
    *("context_columns", "signal", "noise", "epochs", "objective", "frozen", "momentum"),
    *("optimizer", "beta1", "beta2", "adam_eps", "group", "group_name", "item_error"),
    *("group_error", "test_loss", "least_test_loss", "t_least_test_loss", "item_frequency"),
    *("observed", "sharpness", "item_group", "context", "context_input", "context_input_name"),
    *("group_level", "w_context", "item_error_theory", "group_error_theory", "test_loss_theory"),
    *("least_test_loss_theory", "t_least_test_loss_theory", "ignore_offset"),
}
# What no key may be called. A shard has `point` and `run`.
RESERVED = (
    {"point", "run"} | SWALLOWED | VARIABLES | DIMENSIONS | {f"{dim}_name" for dim in DIMENSIONS}
)
