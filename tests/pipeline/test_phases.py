"""Phases through the real commands, and a stored folder of format 2."""

import shutil

import pytest
import xarray as xr
from driving import CHECKOUT, PHASED, ask, call, call_here, fill, results, write

import semdyn


@pytest.mark.usefixtures("one_figure")
def test_shared_phases_train_once_over_several_jobs_and_rounds(tmp_path):
    path, options = write(tmp_path, PHASED), ["--runs-per-job", "2", "--device", "cpu"]
    plan = ask(tmp_path, "plan", path, *options)
    assert (plan["runs"], plan["trainings"], plan["jobs"]) == (3, 4, 3)
    call(tmp_path, "run", path, *options)
    root = tmp_path / "results/sweep"
    status = ask(tmp_path, "status", root)
    assert (status["runs"], status["done"], status["published"]) == (3, 3, True)
    xr.testing.assert_equal(results(root).loss.variable, semdyn.simulate(path).loss.variable)

    call_here(tmp_path, "pull", root, "--to", "cut.csv", "--where", "phase=relearn", "--reduce")
    assert "relearn_lesion_units" in (tmp_path / "cut.csv").read_text()
    further = ask(tmp_path, "plan", path, "--set", "phases.rest={epochs: 5}")
    assert (further["todo"], further["trainings"]) == (3, 3)


def test_a_folder_of_format_2_opens_and_its_kept_weights_go_on(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/pipeline/format2", tmp_path / "format2")
    store, expected = folder / "results/tiny", xr.load_dataset(folder / "expected.nc")
    stored = expected.sel(phase=["first", "second"])
    xr.testing.assert_equal(results(store).loss.variable, stored.loss.variable)
    more = ["phases.third={epochs: 20, momentum: 0.5, zipf: 1}"]
    assert ask(folder, "plan", "tiny.yaml", "--set", *more)["trainings"] == 2
    fill(folder / "tiny.yaml", store, more)
    xr.testing.assert_allclose(results(store).loss.variable, expected.loss.variable, atol=1e-9)
