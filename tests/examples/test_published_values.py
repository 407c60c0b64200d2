"""Values that plain NumPy loops gave on the published tables come out through the public keys.

Those loops drew other random numbers, so each test states what it allows for sampling error.
"""

import numpy as np
import pytest
import realdata

import semdyn
from semdyn.cli.init import EXAMPLES

pytestmark = pytest.mark.slow


def test_replay_of_the_sparrowhawk(tmp_path):
    kinds = np.repeat(["birds", "fish", "plants", "new"], [2, 2, 4, 1])
    groups = tmp_path / "kinds.csv"
    groups.write_text("item,kind\n" + "".join(f"{n},{k}\n" for n, k in enumerate(kinds, 1)))
    table = {"model": "table", "path": str(realdata.path("cls/EightBPlusSpHk.txt"))}
    table |= {"header": False, "keep_items": ["1-9"], "groups_from": str(groups)}
    old = {"fish": [0, 1, 0.2, 0.3], "birds": [0, 1, 1, 0.3], "plants": [0, 1, 0, 0.3]}
    results = semdyn.simulate(
        data=table | {"autoassociate": True},
        network={"hidden": 32, "init_std": 0.01 / 34**0.5},
        train={"algorithm": "gd", "learning_rate": 0.002, "epochs": 5000},
        record={"extra": ["errors"], "snapshots": 1001},
        phases={"first": {"frequency": {"new": 0}}, "replay": {"frequency": old}},
        zip=[[f"replay_frequency_{group}" for group in old]],
        seeds=8,
    ).sel(phase="replay")
    summed = 2 * results.item_error.sum("item")
    birds = 2 * results.group_error.sel(group="birds").mean("seed")

    # The start leaves only its own small weights in these, so they hardly depend on the seed.
    np.testing.assert_allclose(summed.isel(snapshot=0), 2.4535, atol=0.005)
    np.testing.assert_allclose(birds.max("snapshot"), [2.68, 0.29, 0.28, 0.98], atol=0.02)
    assert birds[0, -1] == pytest.approx(2.68, abs=0.02)
    assert summed[0].min() > 0.1
    # Three seeds spread over 4%. The median is to be within 5% of the middle of their range.
    epochs = 5 * (summed[1:] < 0.1).argmax("snapshot").median("seed")
    np.testing.assert_allclose(epochs, [1721, 1730, 3285], rtol=0.05)


def test_the_rumelhart_network_splits_broad_before_fine():
    table = {"model": "table", "path": str(realdata.path("rumelhart/sem_data.txt"))}
    network = {"depth": 3, "hidden": {1: 8, 2: 15}, "bias": True, "init_std": 0.1}
    results = semdyn.simulate(
        data=table | {"header": False, "input_columns": ["1-12"], "context_columns": ["9-12"]},
        network=network | {"activation": "sigmoid", "output_activation": "sigmoid"},
        train={"algorithm": "sgd", "objective": "cross_entropy"}
        | {"learning_rate": 0.1, "epochs": 3000},
        record={"extra": ["representations"], "snapshots": 601},
        seeds=16,
    )
    activity = results.representation.isel(item=slice(None, None, 4), unit=slice(8))
    activity = activity.transpose("seed", "snapshot", "item", "unit").values
    # The items are the leaves of a binary tree. Groups are as far apart as their means.
    centres = [activity.reshape(16, 601, -1, 2, size, 8).mean(axis=4) for size in (4, 2, 1)]
    apart = [np.linalg.norm(np.diff(pair, axis=3), axis=-1).mean(axis=(2, 3)) for pair in centres]
    means = np.stack(apart, axis=-1)
    epochs = 5 * (means >= means[:, -1:] / 2).argmax(axis=1)

    assert (np.diff(epochs, axis=1) > 0).all()
    # Both are means of 16 seeds, which scatter by up to a fifth: 15% is two standard errors.
    np.testing.assert_allclose(epochs.mean(axis=0), [93, 208, 428], rtol=0.15)


def test_a_lesion_takes_fine_distinctions_first():
    path = realdata.path("rumelhart/Rumelhart_livingthings.csv")
    table = {"model": "table", "path": str(path), "layout": "long", "item_column": "Item"}
    results = semdyn.simulate(
        data=table | {"feature_column": "Attribute", "value_column": "TRUE"},
        network={"hidden": 16, "init_std": 0.001},
        train={"algorithm": "gd", "learning_rate": 0.01, "epochs": 2000},
        record={"extra": [f"{EXAMPLES}/damage_measures.py:relative_error"], "snapshots": 2},
        phases={"learn": {}, "lesion": {"lesion_weights": 0.4, "epochs": 0}},
        seeds=200,
    ).sel(phase="lesion")
    found = [results[f"relative_error_{level}"].mean() for level in ("domain", "kind", "item")]
    # Single lesions scatter by about a third, so a mean of 20 is within 15% (two standard errors).
    np.testing.assert_allclose(found, [0.22, 0.29, 0.71], rtol=0.15)


def test_depth_helps_to_complete_a_table():
    table = {"model": "teacher", "n_items": 30, "n_features": 30, "signal": {1: 3, 2: 2}}
    results = semdyn.simulate(
        data=table | {"noise": 0, "holdout": 0.6},
        network={"depth": [1, 2, 3], "hidden": 30, "init_std": 0.02},
        train={"algorithm": "gd", "learning_rate": 0.1, "epochs": 40000},
        record={"extra": ["weights"], "snapshots": 2, "modes": 2},
        seeds=5,
    ).isel(snapshot=-1)
    held_out = (results.table**2).where(results.observed == 0).sum(["item", "feature"])
    shallow, deep, deeper = np.sqrt(2 * results.test_loss / held_out).median("seed").values

    assert results.final_loss.median("seed").max() < 1e-6
    assert shallow == pytest.approx(1.01, abs=0.01)
    # The median is to lie in the range of three seeds, widened by a fifth at each end.
    assert 0.8 * 0.23 < deep < 1.2 * 0.42
    assert 0.8 * 0.007 < deeper < 1.2 * 0.17


def test_the_noisy_teachers_test_error_falls_and_rises():
    results = semdyn.simulate(
        data={"model": "teacher", "n_items": 100, "n_features": 50, "signal": 3},
        network={"hidden": 50, "init": "decoupled", "eps0": 1e-5},
        train={"t_max": 15, "rtol": 1e-6},
        record={"snapshots": 7, "modes": 1},
        seeds=16,
    )
    error = 2 * results.test_loss.mean("seed") / 3**2
    # The values are the limit for large tables. Of 150 and 5,000 noisy numbers, the sums of
    # squares scatter by 12% and 2%: these are three standard errors, and 1% for the finite size.
    assert error[1] == pytest.approx(0.177, rel=0.10)
    assert error[6] == pytest.approx(5.53, rel=0.025)
