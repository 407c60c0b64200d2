"""The sweeps whose ids, draws and results are pinned. Files are named relative to inputs/."""

TREE = {"model": "tree", "branching": "2x2", "n_features": 7, "flip": 0.3, "scale": "per_feature"}
FOUR = {"model": "four_items"}  # its last two modes are tied
FILE = {"model": "table", "path": "table.csv"}
# Gaussian features, so that no two modes or illusions are tied.
SMOOTH = {"model": "hierarchy", "branching": "2x2", "n_features": 6}
SQUARE = {"model": "ring", "n_items": 24, "n_features": 24}

MODELS = {
    "four_items": FOUR,
    "tree": {"model": "tree", "branching": "2x3", "n_features": 9},
    "tree, expected": {"model": "tree", "n_features": "inf", "scale": "per_feature"},
    "tree, prepared": {**TREE, "center": "features", "input_correlation": 0.4},
    "hierarchy": {**SMOOTH, "similarity": {0: 0.2, 1: 0.5}, "center": "grand"},
    "planted": {"model": "planted", "n_items": 16, "n_features": 25, "coherence": 2},
    "planted, two": {
        "model": "planted",
        "n_items": 12,
        "aspect": 0.75,
        "p": 0.8,
        "n_categories": 2,
        "category_items": 3,
        "category_features": 4,
    },
    "clusters": {"model": "clusters", "n_items": 6, "n_clusters": 2, "n_features": 5},
    "graph_tree": {"model": "graph_tree", "levels": 2, "n_features": 5, "scale": "per_item"},
    "ring": {"model": "ring", "n_items": 6, "n_features": 5, "graph_sigma": 1.5},
    "chain": {"model": "chain", "n_items": 5, "n_features": 7, "center": "items"},
    "grid": {"model": "grid", "grid_shape": "2x3", "n_features": 5},
    "crosscut": {"model": "crosscut", "levels": 3, "n_features": 5},
    "ordering": {"model": "ordering", "n_items": 5},
    "graph": {"model": "graph", "path": "edges.csv", "n_features": 6},
    "table": FILE,
    "table, cut": {**FILE, "omit_items": ["oak"], "binarize_above": 0.6},
}

EVERYWHERE = [
    *("weights", "coupling", "typicality", "best_rank", "weight_norm", "similarity_structure"),
    {"illusions": {"threshold": 0.01, "strongest": 2}},
    {"predictions": {"items": [2, 4], "features": [4, 1]}},
    {"measured_coherence": {"items": [1, 2]}},
]
HIDDEN = ["representations", {"induction": {"item": 1, "feature": 4, "target": 0.8}}]
ALL = [*EVERYWHERE, "levels", *HIDDEN]
OWN = [{"mine.py:time_to_fit": {"share": 0.8}}, "mine.py:everything"]

FLOW = {"t_max": 6}
GD = {"algorithm": "gd", "learning_rate": 0.04, "t_max": 6}
SGD = {"algorithm": "sgd", "learning_rate": 0.04, "t_max": 6}
DECOUPLED = {"init": "decoupled", "eps0": 1e-3}
WIDE = {"init_std": 0.3, "hidden": 5}


def sweep(data, network, train, extra=("weights",), **record):
    return {
        "data": data,
        "network": {"eps0": 1e-2, **network} if "init_std" not in network else network,
        "train": train,
        "record": {"snapshots": 5, "extra": list(extra), **record},
        "seeds": [3],
    }


RESULTS = {
    # Every measure, with its twin.
    "flow, decoupled": sweep(SMOOTH, DECOUPLED, FLOW, ALL, snapshots=7),
    "flow, gaussian": sweep(SMOOTH, {"eps0": 1e-6, "hidden": 5}, FLOW, ALL, snapshots=7),
    "flow, shallow": sweep(SMOOTH, {"depth": 1, "eps0": 1e-6}, FLOW, [*EVERYWHERE, "levels"]),
    "gd, correlated": sweep({**SMOOTH, "input_correlation": 0.5}, DECOUPLED, GD, ALL),
    "gd, tanh, bias, depth 3": sweep(
        SMOOTH, {**WIDE, "activation": "tanh", "bias": True, "depth": 3}, GD, ALL
    ),
    "sgd, sigmoid, sigmoid output": sweep(
        SMOOTH, {**WIDE, "activation": "sigmoid", "output_activation": "sigmoid"}, SGD, ALL
    ),
    # Linear networks.
    "flow, auto": sweep(TREE, {"eps0": [1e-4, 1e-8]}, {}, ()) | {"seeds": 2},
    "flow, tied, tiny start": sweep(FOUR, {"eps0": 1e-40}, {}, ["weights", "levels", "coupling"]),
    "flow, depth 3": sweep(FILE, {**DECOUPLED, "depth": 3, "eps0": 0.05}, FLOW, spacing="log"),
    "flow, imbalance, decay": sweep(FILE, {"imbalance": 0.5}, {**FLOW, "weight_decay": 0.1}),
    "flow, correlated, bias": sweep({**FILE, "input_correlation": 0.3}, {"bias": True}, FLOW),
    "flow, gram": sweep(SQUARE, {"hidden": 2}, {"t_max": 1.5}, modes=2, snapshots=2),
    "flow, planted": sweep(
        MODELS["planted"], {"hidden": 2}, {"t_max": 3}, ["measured_coherence"], modes=2
    ),
    "gd, auto": sweep(FOUR, {}, {"algorithm": "gd"}, (), modes=2, cutoff=0.1),
    "gd, tied, decoupled, decay": sweep(FOUR, DECOUPLED, {**GD, "weight_decay": 0.1}, ["levels"]),
    "gd, shallow, bias": sweep(FILE, {"depth": 1, "bias": True}, GD),
    "gd, depth 3": sweep(SMOOTH, {"depth": 3, "hidden": 3}, GD),
    "gd, decoupled, imbalance": sweep(FILE, {**DECOUPLED, "imbalance": -0.2}, GD),
    "gd, gram": sweep(
        SQUARE, {"hidden": 2}, {"algorithm": "gd", "relative_rate": 0.05, "t_max": 1.5}, (), modes=2
    ),
    "gd, wide table": sweep({**SMOOTH, "n_features": 40, "scale": "per_feature"}, {}, GD, ()),
    "gd, seeds compared": sweep(FILE, {}, GD, ["similarity_structure"]) | {"seeds": 3},
    "gd, float32": sweep(FILE, {}, {**GD, "dtype": "float32"}),
    "sgd, linear": sweep(FILE, {}, SGD) | {"seeds": [0, 3]},
    "sgd, shallow, decay": sweep(FILE, {"depth": 1}, {**SGD, "weight_decay": 0.05}),
    "sgd, batches of 3, correlated": sweep(
        {**FILE, "input_correlation": 0.3}, DECOUPLED, {**SGD, "batch_size": 3}
    ),
    # Nonlinear networks.
    "flow, tanh": sweep(FILE, {"activation": "tanh"}, FLOW),
    "flow, sigmoid, bias": sweep(FILE, {**WIDE, "activation": "sigmoid", "bias": True}, FLOW),
    "flow, sigmoid output": sweep(FILE, {**WIDE, "output_activation": "sigmoid"}, FLOW),
    "gd, sigmoid, decay": sweep(
        FILE, {**WIDE, "activation": "sigmoid"}, {**GD, "weight_decay": 0.01}
    ),
    "gd, relu": sweep(FILE, {**WIDE, "activation": "relu"}, GD),
    "sgd, tanh, decoupled": sweep(FILE, {**DECOUPLED, "activation": "tanh"}, SGD),
    "sgd, relu, bias, depth 3": sweep(
        FILE, {**WIDE, "activation": "relu", "bias": True, "depth": 3}, SGD
    ),
    # A user's own code.
    "gd, own model and measures": sweep({"model": "mine.py:noisy_blocks"}, {}, GD, OWN, modes=3),
    "gd, own inputs": sweep({"model": "mine.py:patterns"}, {}, {**GD, "learning_rate": 0.01}),
}

# These are expanded and never trained.
IDS = {
    **RESULTS,
    **{f"model {name}": {"data": data} for name, data in MODELS.items()},
    **{
        f"measure {next(iter(extra)) if isinstance(extra, dict) else extra}": {
            "data": SMOOTH,
            "record": {"extra": [extra]},
        }
        for extra in [*ALL, *OWN]
    },
    "algorithms": {"data": TREE, "train": {"algorithm": ["flow", "gd", "sgd"], "batch_size": 2}},
    "tolerances": {"data": FOUR, "train": {"rtol": [1e-6, 1e-8]}},
    "precisions": {"data": FOUR, "train": {"dtype": ["float64", "float32"]}},
    "cutoffs": {"data": FOUR, "record": {"cutoff": [1e-8, 0.01, 0.1]}},
    "fixed table": {"data": {**TREE, "data_seed": [0, 5]}},
    "defaults spelled out": {"data": FOUR, "network": {"depth": 2, "eps0": 1e-6, "bias": False}},
    "unstable": {"data": FOUR, "train": {**GD, "learning_rate": 2, "allow_unstable": True}},
    "zipped": {
        "data": {"model": "ring", "n_items": [4, 8]},
        "network": {"hidden": [2, 3], "depth": [1, 2]},
        "zip": [["n_items", "hidden"]],
    },
    **{
        f"sampled, {sequence}": {
            "data": {**TREE, "flip": {"uniform": [0.1, 0.3]}},
            "sample": {"count": 4, "sequence": sequence, "seed": 1},
        }
        for sequence in ("random", "sobol")
    },
}
