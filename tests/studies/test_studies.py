import json

import numpy as np
import pytest
import xarray as xr

import semdyn
from semdyn.cli import main
from semdyn.cli.arguments import load_sweeps
from semdyn.studies import STUDIES
from semdyn.studies.ring import expected_lead
from semdyn.studies.schedule import schedules


def answer(name, **sections):
    study = STUDIES[name]
    return study.answer(semdyn.simulate(study.sweep_file, **sections))


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_the_cluster_size_holds_every_quick_run(study, tmp_path):
    # Six halvings would expand into thousands of candidate points, which are not compared here.
    coarse = ["refine.halvings=1"] if study.name == "stages" else []
    ((_, quick),) = load_sweeps([study.sweep_file], tmp_path, coarse)
    ((_, full),) = load_sweeps([study.sweep_file], tmp_path, [*study.full_settings(), *coarse])
    study.check(full)
    assert {point.id for point in quick.points} < {point.id for point in full.points}
    assert set(quick.seeds) < set(full.seeds)


@pytest.mark.slow
def test_decoupling_follows_the_nearest_gap_and_ignores_integration_error():
    found = answer(
        "decoupling",
        data={"similarity": {0: [0.3, 0.7], 1: 0.8}},
        network={"init_std": [1e-16, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]},
        seeds=4,
    )
    close, wide = found.estimates["spectra"]
    # The eigenvalues are 1.8 ± 2q₀ and 0.2.
    assert (close["s2/s1"], wide["s3/s2"]) == pytest.approx((0.5**0.5, 0.5**0.5))
    for fit in (close["strength of mode 1"], wide["strength of mode 2"]):
        assert fit["fit"].exponent.value == pytest.approx(2 - 2**0.5, abs=0.03)
    assert close["coupling"]["fit"].exponent.value == pytest.approx(1 - 0.5**0.5, abs=0.015)
    assert wide["strength of mode 1"]["fit"].span[0] > 1e-8


def test_a_schedule_is_read_from_the_levels_median_times():
    times = [
        [1, 2, 4, 4, 0.5],  # one early mode does not move its level
        [2, 1, 4, 4, 4],  # two levels swap
        [1, 2, 4, np.nan, np.nan],  # the last is never learned
        [0, 0, 0, 0, 0],  # all are there from the start
        [1, 2, 4, 4, 4],  # diverged
    ]
    runs = xr.Dataset(
        {
            "t_half": (("seed", "mode"), times),
            "singular_value": (("seed", "mode"), [[4, 2, 1, 1, 1]] * 5),
            "status": ("seed", [0, 0, 0, 0, 2]),
        }
    )
    found = schedules(runs)
    np.testing.assert_array_equal(found["ordered"], [1, 0, 0, 0, np.nan])
    np.testing.assert_array_equal(found["unlearned"], [0, 0, 1, 0, np.nan])
    np.testing.assert_allclose(found["separation"], [1, 0.5, np.nan, np.nan, np.nan])


@pytest.mark.slow
def test_a_linear_schedule_has_the_closed_forms_separation():
    found = answer(
        "schedule",
        network={"activation": ["linear"], "hidden": [8], "eps0": [1, 1e-6], "init": "decoupled"},
        train={"t_max": [20]},
        seeds=6,
    )
    small, large = found.estimates["points"]
    s = np.sqrt([1.75, 0.25])
    half = np.log(s / 1e-6 - 1) / (2 * s)
    expected = np.log(half[1] / half[0]) / np.log(s[0] / s[1])
    assert small["separation"].value == pytest.approx(expected, abs=0.01)
    assert (small["ordered"].value, large["ordered"].value) == (1, 0)
    assert small["ordered"].low == pytest.approx(0.025 ** (1 / 6))
    assert found.table.rows[0][2] == "10⁻⁶"
    assert found.plot.files


@pytest.mark.slow
def test_a_mean_lead_is_withheld_while_a_seed_is_still_learning():
    runs = semdyn.simulate(
        STUDIES["ring"].sweep_file, network={"hidden": [8, 32], "eps0": [1e-8]}, seeds=5
    )
    runs["t_half"].loc[{"hidden": 8, "seed": 0, "mode": 3}] = np.nan
    narrow, wide = STUDIES["ring"].answer(runs).estimates["points"]
    assert np.isnan(narrow["lead"].value) and wide["lead"].value > 0


@pytest.mark.parametrize("hidden", [3, 4, 20])
def test_the_expected_lead_is_that_of_random_pairs(hidden):
    pairs = np.random.default_rng(0).standard_normal((20_000, hidden - 1, 2))
    lengths = np.linalg.svd(pairs, compute_uv=False)
    leads = np.log(lengths[:, 0] / lengths[:, 1]) / 1.5
    assert expected_lead(np.array(hidden), 1.5, 1) == pytest.approx(leads.mean(), rel=0.02)


@pytest.mark.slow
def test_a_rings_lead_is_set_by_width_and_not_by_the_start():
    found = answer("ring", network={"hidden": [8, 32, 128], "eps0": [1e-8, 1e-10, 1e-12]}, seeds=24)
    assert found.estimates["exponent_in_start"].exponent.value == pytest.approx(0, abs=1e-4)
    assert found.estimates["exponent_in_width"].exponent.holds(-0.5)
    assert all(point["lead"].holds(point["expected_lead"]) for point in found.estimates["points"])


@pytest.mark.pipeline
@pytest.mark.usefixtures("one_figure")
def test_the_command_runs_a_study_through_the_pipeline(tmp_path, monkeypatch, capsys):
    settings = ["--set", "hidden=[8]", "--set", "eps0=[1e-4]", "--set", "seeds=4"]
    monkeypatch.chdir(tmp_path)
    assert main(["study", "ring", "--cores", "1", *settings]) == 0
    folder = tmp_path / "results" / "studies" / "ring"
    record = json.loads((folder / "study" / "estimates.json").read_text())
    half = semdyn.open_summary(folder)["t_half"]
    lead = (half.sel(mode=3) - half.sel(mode=2)).mean().item()
    assert record["points"][0]["lead"]["value"] == pytest.approx(lead)
    assert (record["runs"]["done"], record["exponent_in_width"]) == (4, None)
    assert (folder / "study" / "ring.pdf").read_bytes().startswith(b"%PDF")
    assert STUDIES["ring"].question in capsys.readouterr().out
    assert "image/png" in (folder / "study" / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rink", "Did you mean ring"),
        ("ring --set hidden=8", "needs the axes hidden, eps0"),
        ("decoupling --set extra=[]", "needs strength_gap"),
    ],
)
def test_bad_input_trains_nothing(tmp_path, capsys, words, message):
    assert main(["study", *words.split(), "--results", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
