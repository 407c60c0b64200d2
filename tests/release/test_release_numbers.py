"""The release's sweeps keep their point ids, their draws and their results."""

import json
from dataclasses import replace

import numpy as np
import pytest
import release_cases as cases
import release_probes as probes
from numpy.testing import assert_allclose

IDS = json.loads((probes.EXPECTED / "ids.json").read_text(encoding="utf-8"))
DRAWS = probes.load_arrays("draws.npz")
RESULTS = probes.load_arrays("results.npz")

# Errors are relative to a variable's largest value, or absolute if that is below 1.
DESCENT = 1e-10  # BLAS differs by up to 4e-11 between processors
FLOW = 5e-8  # five times the default rtol
FLOAT32 = 1e-4
WEIGHTS = ("w1(", "w2(", "w_input(", "w_inner(")
SIGMOID = "sgd, sigmoid, sigmoid output"
# The release had no closed form for a mode with imbalance, and gave NaN.
GAINED_TWINS = "gd, decoupled, imbalance"
# The release called a run converged whose unrecorded modes were still unlearned.
NOT_CONVERGED = ("gd, auto", "gd, own model and measures")
# The release read these off the few snapshots alone. tests/measures/test_resolution.py holds them.
LARGER = ("peak_coupling", "peak_mode_coupling", "strength_gap")
SMALLER = ("least_best_rank_distance",)
MOVED = ("t_best_rank", "level_t_half", "largest_illusion", "illusion_")
# The release gave twins that a large step, or a large random start, had left far behind.
LOST_TWINS = (
    *("gd, correlated", "gd, tied, decoupled, decay", "gd, wide table", "gd, seeds compared"),
    *("gd, float32", "sgd, linear", "sgd, batches of 3, correlated", "gd, own model and measures"),
    "gd, auto",  # only that of the loss: its start is large beside the unrecorded modes
)
# These twins now follow the run's own Gaussian start, and so lie closer to what is measured.
CLOSER_TWINS = ("flow, gaussian", "flow, shallow", "sgd, shallow, decay")


@pytest.mark.parametrize("name", IDS["shipped"])
def test_ids_of_the_shipped_sweeps(name):
    """Where a claim has since been given another sweep, the release's own file is kept."""
    kept = probes.HERE / "inputs" / name
    assert probes.ids(kept if kept.exists() else probes.CONFIG / name) == IDS["shipped"][name]


@pytest.mark.parametrize("name", [name for name in cases.IDS if name not in ("unstable", SIGMOID)])
def test_ids(name, tmp_path):
    assert probes.ids(probes.sweep_file(cases.IDS[name], tmp_path)) == IDS["cases"][name]


def test_only_allow_unstable_itself_changes_the_id_of_an_unstable_point(tmp_path):
    """The release voided such runs' results even if they stayed bounded, so they train again."""
    [point] = probes.load(probes.sweep_file(cases.IDS["unstable"], tmp_path)).points
    train = {key: value for key, value in point.train.items() if key != "allow_unstable"}
    released = IDS["cases"]["unstable"].split()[1]
    assert replace(point, train=train).hashed(point.extra) == released != point.id


def test_only_the_ignored_offset_changes_the_id_of_illusions_with_sigmoid_outputs(tmp_path):
    """The release took their fall from ½ for an illusion, so such runs are measured again."""
    [point] = probes.load(probes.sweep_file(cases.IDS[SIGMOID], tmp_path)).points
    extra = [
        part._replace(keys={key: x for key, x in part.keys.items() if key != "ignore_offset"})
        for part in point.extra
    ]
    assert point.hashed(extra) == IDS["cases"][SIGMOID].split()[1] != point.id


@pytest.mark.parametrize("name", cases.MODELS)
def test_tables(name):
    found = probes.draws(cases.MODELS[name])
    assert found.keys() == DRAWS[name].keys()
    for key, expected in DRAWS[name].items():
        assert_allclose(found[key], expected, rtol=1e-12, atol=1e-12, err_msg=key, strict=True)


@pytest.mark.parametrize(
    "compiled", ["1", pytest.param("0", marks=pytest.mark.slow)], ids=["compiled", "eager"]
)
@pytest.mark.parametrize("name", cases.RESULTS)
def test_starts_and_results(name, compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", compiled)
    found = probes.results(cases.RESULTS[name], tmp_path)
    assert [key for key in RESULTS[name] if key not in found] == []

    tolerance = FLOAT32 if "float32" in name else FLOW if name.startswith("flow") else DESCENT
    wrong = [key for key, x in RESULTS[name].items() if not close(found[key], x, tolerance, 1)]
    wrong = [key for key in wrong if not corrected(name, key, found)]
    assert not wrong, "\n".join(f"{key}:\n{found[key]}\n{RESULTS[name][key]}" for key in wrong)

    # A start may be tiny, so it is held to its own size. Its axes are seed and snapshot.
    for key in (key for key in RESULTS[name] if key.startswith(WEIGHTS)):
        exact = FLOAT32 if "float32" in name else DESCENT
        assert close(found[key][:, 0], RESULTS[name][key][:, 0], exact, 0), f"the start of {key}"


def corrected(name, key, results):
    """Whether a variable differs from the release's in one of the ways named above."""
    found, released, twin = results[key], RESULTS[name][key], "_theory(" in key
    if key == "converged(seed)":
        return name in NOT_CONVERGED and not found.any()
    if twin and name in LOST_TWINS:
        return np.isnan(found).all() or np.isclose(found, released)[~np.isnan(found)].all()
    if key.startswith(MOVED):
        return True
    if key.startswith(LARGER):
        return not (found < released - DESCENT).any()
    if key.startswith(SMALLER):
        return not (found > released + FLOAT32).any()
    if twin and name in CLOSER_TWINS:
        measured = results[key.replace("_theory", "")]
        errors = [np.nanmax(np.abs(each - measured)) for each in (found, released)]
        slack = FLOW if name.startswith("flow") else 1e-3  # descent's own error may hide the gain
        return errors[0] <= errors[1] + slack and not np.isnan(found[~np.isnan(released)]).any()
    return name == GAINED_TWINS and twin and np.isnan(released).all()


def close(found, expected, tolerance, least_scale):
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=least_scale)
    return found.shape == expected.shape and np.allclose(
        found, expected, rtol=0, atol=tolerance * scale, equal_nan=True
    )
