"""Small sweeps with settings drawn from all keys. About half of them have twins."""

import numpy as np

# Every model has four items here, so that few shapes need compiling.
TABLES = [
    {"model": "four_items"},
    {"model": "tree", "branching": "2x2", "n_features": 7, "flip": 0.3},
    {"model": "hierarchy", "branching": "2x2", "n_features": "inf", "scale": "per_feature"},
    {"model": "ring", "n_items": 4, "n_features": 3},
    {"model": "ordering", "n_items": 4},
    {"model": "teacher", "n_items": 4, "n_features": 7, "signal": 3},
    {"model": "table", "path": "apart.npy"},  # any frequencies commute with it
    {"model": "table", "path": "axes.npy", "input_columns": ["1-4"]},  # inputs along the modes
    {"model": "table", "path": "mixed.npy", "input_columns": ["1-4"]},
]
GD = {"algorithm": "gd"}
# For each key: how often it is drawn, and its values. A dict brings the keys that it needs too.
DATA = {
    "center": (0.15, ["features", "items", "grand"]),
    "scale": (0.3, ["per_feature"]),
    "input_correlation": (0.1, [0.3, 0.8]),
    "autoassociate": (0.05, [True]),
    "frequency": (0.12, [{"frequency": dict.fromkeys(range(1, 5), 0.5)}, {"frequency": {2: 0}}]),
    "zipf": (0.1, [1]),
    "frequency_from": (0.03, ["frequencies.csv"]),
    "groups_from": (0.1, ["groups.csv"]),
    "holdout": (0.03, [0.2]),
}
NETWORK = {
    "depth": (0.35, [1, 1, 3]),
    "hidden": (1, [1, 2, 4, 4, 4, 8]),
    "activation": (0.03, ["tanh", "sigmoid"]),
    "output_activation": (0.02, ["sigmoid"]),
    "bias": (0.03, [True]),
    "init": (0.75, ["decoupled"] * 3 + ["balanced"] * 4 + ["own.py:even", "own.py:uneven"]),
    "eps0": (1, [[1e-20, 1e-6, 0.05], [1e-12, 1e-3, 3]]),
    "init_std": (0.1, [[1e-8, 1e-3, 0.5]]),
    "imbalance": (0.3, [1e-6, -0.1, 2]),
}
TRAIN = {
    "algorithm": (0.2, ["gd", "sgd"]),
    "objective": (0.01, [{"objective": "cross_entropy", "output_activation": "sigmoid"}]),
    "optimizer": (0.01, [GD | {"optimizer": "adam"}]),
    "momentum": (0.02, [GD | {"momentum": 0.5}]),
    **{k: (0.005, [GD | {"optimizer": "adam", k: 0.5}]) for k in ("beta1", "beta2", "adam_eps")},
    "frozen": (0.02, [[1]]),
    "learning_rate": (1, [2e-4, 2e-3]),
    "relative_rate": (0.03, [GD | {"relative_rate": 1.05, "allow_unstable": True}]),
    "allow_unstable": (0.1, [True]),
    "t_max": (1, [3, 15, 40]),
    "epochs": (0.05, [2000]),
    "rtol": (0.5, [1e-6, 1e-12, 1e-12]),
    "batch_size": (0.5, [2]),
    "weight_decay": (0.2, [0.005, 1.2]),
    "dtype": (0.04, [{"dtype": "float32", "rtol": 1e-6, "eps0": [1e-6, 0.1], "t_max": 3}]),
}
RECORD = {
    "modes": (0.2, [2]),
    "snapshots": (1, [21]),
    "spacing": (0.2, ["log"]),
    "cutoff": (0.2, [0.1]),
    "keep": (0.1, ["snapshots"]),
}
DAMAGE = {
    "lesion_units": (0.04, [0.3]),
    "lesion_weights": (0.04, [0.3]),
    "weight_noise": (0.04, [1e-3]),
    "lesion_layer": (0.02, [{"lesion_layer": 2, "weight_noise": 0.1}]),
}
# These come from a generator of their own, so that they shift no other draw of a chosen seed.
GROUPED = GD | {"groups_from": "groups.csv", "blocks": ["a", "b"]}
APART = {
    "data": {
        "test_items": (0.1, [0.25]),
        "blocks": (0.03, [GROUPED]),
        "block_epochs": (0.02, [GROUPED | {"block_epochs": 50}]),
    },
    "network": {"module": (0.1, ["dense"])},
    "train": {
        "schedule": (0.1, [GD | {"schedule": "linear"}, GD | {"schedule": "cosine"}]),
        "warmup": (0.05, [GD | {"warmup": 100}]),
        "rate_factor": (0.05, [{"rate_factor": {1: 0.5}}]),
    },
    "record": {"t_first": (0.1, [{"spacing": "log", "t_first": 0.1}])},
}
SECTIONS = {
    section: choices | APART[section]
    for section, choices in zip(APART, (DATA, NETWORK, TRAIN, RECORD), strict=True)
}
LATER = [{}, {"data_seed": 5}, {"center": "items"}, {"weight_decay": 0.3}, {"zipf": 1}, GD]
EXTRA = [
    *("coupling", "typicality", "best_rank", "weight_norm", "similarity_structure", "errors"),
    *("sharpness", "illusions", {"predictions": {"items": [2, 4], "features": [3, 1]}}),
    {"measured_coherence": {"items": [1, 2]}},
]
OWN = """
import numpy as np

def uneven(shapes, rng):
    return [0.1 * rng.normal(size=shape) for shape in shapes]

def even(shapes, rng):
    u, s, vt = np.linalg.svd(0.1 * rng.normal(size=(shapes[-1][0], shapes[0][1])))
    ends = [u @ (np.eye(len(u), len(s)) * s**0.5), (np.eye(len(vt), len(s)) * s**0.5).T @ vt]
    turn = np.eye(shapes[0][0], len(s))
    return [turn @ ends[1], ends[0] @ turn.T] if len(shapes) == 2 else uneven(shapes, rng)
"""


def write_inputs(folder):
    """The files that the sweeps name."""
    rng, apart = np.random.default_rng(0), np.eye(4, 7) * [[1.5], [2], [0.8], [1.2]]
    np.save(folder / "apart.npy", apart)
    np.save(folder / "axes.npy", np.hstack([np.diag([3, 1, 1.5, 0.7]), apart]))
    np.save(folder / "mixed.npy", rng.normal(size=(4, 11)) / 2 + np.eye(4, 11))
    (folder / "groups.csv").write_text("item,kind\n1,a\n2,a\n3,b\n4,b\n")
    (folder / "frequencies.csv").write_text("item,frequency\n1,2\n2,1\n3,1\n4,0.5\n")
    (folder / "own.py").write_text(OWN)


def _drawn(rng, choices):
    keys = {}
    for key, (share, values) in choices.items():
        if rng.random() < share:
            value = values[rng.integers(len(values))]
            keys = keys | value if isinstance(value, dict) else {key: value} | keys
    return keys


def draw(rng):
    """A sweep, without the keys that would have no meaning in it. The guards may refuse it."""
    table = TABLES[rng.integers(len(TABLES))]
    keys = _drawn(rng, DATA | NETWORK | TRAIN | RECORD)
    for choices in APART.values():
        keys |= _drawn(rng.spawn(1)[0], choices)
    depth, algorithm = keys.get("depth", 2), keys.get("algorithm", "flow")
    meaningless = {
        "hidden activation": depth == 1,
        "imbalance": depth != 2,
        "init": depth == 1 and keys.get("init") == "balanced",
        "input_correlation autoassociate": "input_columns" in table,
        "groups_from frequency_from": table["model"] == "four_items",  # its items have names
        "eps0 init_std imbalance": "own" in keys.get("init", ""),
        "eps0": "init_std" in keys,
        "learning_rate epochs allow_unstable": algorithm == "flow",
        "learning_rate": "relative_rate" in keys,
        "t_max": "epochs" in keys and algorithm != "flow",
        "rtol": algorithm != "flow",
        "batch_size": algorithm != "sgd",
    }
    dropped = {key for names, holds in meaningless.items() if holds for key in names.split()}
    sweep = {
        section: {key: value for key, value in keys.items() if key in choices.keys() - dropped}
        for section, choices in SECTIONS.items()
    }
    sweep["data"] |= table
    layered = "groups_from" in sweep["data"] or table["model"] in (
        "four_items",
        "tree",
        "hierarchy",
    )
    sweep["record"]["extra"] = (
        EXTRA + ["levels"] * layered + ["representations", "induction"] * (depth > 1)
    )
    if rng.random() < 0.4:
        sweep["phases"] = {
            "first": {},
            "later": LATER[rng.integers(len(LATER))] | _drawn(rng, DAMAGE),
        }
    return sweep | {"seeds": rng.integers(10**6, size=2).tolist()}


# Tables of 8 items, with close and with tied modes, as users first meet them.
USUAL = [
    *({"model": name, "n_items": 8} for name in ("tree", "hierarchy", "ring", "chain", "clusters")),
    {"model": "tree", "n_items": 8, "n_features": "inf", "scale": "per_feature"},
    {"model": "ring", "n_items": 8, "n_features": "inf", "scale": "per_feature"},
    {"model": "clusters", "n_items": 8, "n_features": "inf", "scale": "per_feature"},
    {"model": "ordering", "n_items": 8},
    {"model": "teacher", "n_items": 8, "n_features": 12},
    {"model": "four_items"},
]
# One of these is changed, or none. The first three are the defaults, under each algorithm.
CHANGES = [
    *({}, {"train": {"algorithm": "gd"}}, {"train": {"algorithm": "sgd"}}),
    {"network": {"hidden": 2}},
    {"train": GD | {"relative_rate": 0.015}},
    {"data": {"input_correlation": 0.3}},
    {"network": {"init": "balanced"}, "train": GD},
    {"network": {"eps0": 1e-3}},
    *({"network": {"hidden": hidden}} for hidden in (3, 8)),
    *({"network": {"init": "decoupled"}, "train": {"algorithm": name}} for name in ("gd", "sgd")),
    {"network": {"depth": 3, "init": "decoupled", "eps0": 1e-3}, "train": GD},
    {"data": {"center": "features"}},
    {"data": {"autoassociate": True}},
]


def usual(table, change, seeds):
    """A sweep with every measure, whose other keys have their defaults but for one change."""
    layered = table["model"] in ("four_items", "tree", "hierarchy")
    extra = [measure for measure in EXTRA if measure != "sharpness"]
    extra += ["representations", "induction"] + ["levels"] * layered
    data = table | change.get("data", {})
    return change | {"data": data, "record": {"extra": extra}, "seeds": seeds}
