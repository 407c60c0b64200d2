"""Whole commands, through Snakemake, on this machine."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import realdata
import xarray as xr
from driving import CHECKOUT, TINY, ask, assert_same_bits, call, call_here, fill, flip_a_byte, write


def stamps(folder):
    kept = ("shards/*", "summary.nc", "report.html", "figures/*")
    return {path: path.stat().st_mtime_ns for pattern in kept for path in folder.glob(pattern)}


def test_a_sweep_from_plan_to_report_and_again(tmp_path, request):
    # Neither a shell nor Snakemake's wildcards may see these characters.
    where = "my $HOME's {results}; 100%"
    sweep, folder = write(tmp_path, TINY, "a b.yaml"), tmp_path / where / "a b"
    arguments = (sweep, "--results", where, "--runs-per-job", "3")
    plan = ask(tmp_path, "plan", *arguments)
    assert [plan[key] for key in ("runs", "done", "todo", "jobs")] == [6, 0, 6, 2]
    assert not folder.parent.exists()

    done = call(tmp_path, "run", *arguments)
    assert "6/6 runs" in done.stderr
    assert "left" in done.stderr
    assert "report.html" in done.stdout
    assert {path.suffix for path in (folder / "figures").iterdir()} == {".png", ".pdf"}
    summary = xr.load_dataset(folder / "summary.nc")
    assert summary.t_half.dims == ("eps0", "seed", "mode")
    assert summary.converged.all()
    assert "strength" not in summary
    np.testing.assert_allclose(summary.t_half, summary.t_half_theory, rtol=0.05)

    before = stamps(folder)
    call(tmp_path, "run", sweep, "--results", where)
    call(tmp_path, "resume", folder)
    assert stamps(folder) == before
    status = ask(tmp_path, "status", folder)
    counts = [status[key] for key in ("runs", "done", "missing", "diverged", "failed", "active")]
    assert counts == [6, 6, 0, 0, 0, False]

    request.getfixturevalue("one_figure")
    shutil.copytree(folder, tmp_path / "clean")
    victim, spared = sorted((folder / "shards").glob("*.nc"))
    flip_a_byte(victim)
    assert victim.name in call(tmp_path, "resume", folder).stdout
    assert spared.stat().st_mtime_ns == before[spared]
    assert_same_bits(folder, tmp_path / "clean")


@pytest.mark.usefixtures("one_figure")
def test_bare_snakemake_runs_the_same_dag_and_never_retrains(tmp_path):
    write(tmp_path, TINY)
    write(tmp_path, "sweeps: [sweep.yaml]\nresults: out\n", "config/config.yaml")

    def snakemake(*arguments):
        command = [sys.executable, "-m", "snakemake", "-s", CHECKOUT / "Snakefile", "--cores", "2"]
        done = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert "rule train" in snakemake("--dry-run")
    assert not (tmp_path / "out").exists()
    snakemake()
    before = stamps(tmp_path / "out/sweep")
    assert tmp_path / "out/sweep/report.html" in before
    assert "rule train" not in snakemake("--forceall")
    call(tmp_path, "run", "sweep.yaml", "--results", "out")
    assert stamps(tmp_path / "out/sweep") == before


@pytest.mark.parametrize(
    ("name", "keys", "spectrum"),
    [
        (
            "rumelhart/Rumelhart_livingthings.csv",
            "layout: long, item_column: Item, feature_column: Attribute, value_column: TRUE",
            [6.806, 4.473, 3.044],
        ),
        ("leuven/animal_category_features_sum.csv", "layout: wide", [272.017, 94.746, 88.585]),
    ],
)
@pytest.mark.usefixtures("one_figure")
def test_real_tables_are_learned_strongest_mode_first(tmp_path, name, keys, spectrum):
    path = realdata.path(name)
    write(tmp_path, f"data: {{model: table, path: '{path}', {keys}}}\nnetwork: {{init: decoupled}}")
    call(tmp_path, "run", "sweep.yaml")
    summary = xr.load_dataset(tmp_path / "results/sweep/summary.nc").sel(seed=0)
    np.testing.assert_allclose(summary.singular_value[:3], spectrum, atol=5e-4)
    assert (np.diff(summary.t_half) > 0).all()


@pytest.mark.usefixtures("one_figure")
def test_a_failing_function_and_a_diverging_run_are_reported(tmp_path):
    code = "def f(size):\n    assert size < 3, 'too large'\n    return [[size, 0], [0, 1]]\n"
    write(tmp_path, code, "mine.py")
    write(
        tmp_path,
        "data: {model: mine.py:f, size: [2, 3]}\n"
        "train: {algorithm: gd, relative_rate: [0.1, 3], allow_unstable: true, t_max: 30}",
    )
    assert (
        "2 failed: AssertionError: too large"
        in call(tmp_path, "run", "sweep.yaml", expect=1).stdout
    )
    status = ask(tmp_path, "status", "results/sweep")
    assert [status[key] for key in ("done", "diverged", "failed")] == [1, 1, 2]
    assert "assert size < 3" in (tmp_path / status["failures"][0]["log"]).read_text()
    assert xr.load_dataset(
        tmp_path / "results/sweep/summary.nc"
    ).status.values.ravel().tolist() == [0, 2, 3, 3]


def test_bad_input_ends_with_status_2_before_anything_is_written(tmp_path):
    write(tmp_path, TINY, "good.yaml")
    write(tmp_path, TINY.replace("eps0", "eps"), "bad.yaml")
    for arguments, words in [
        (["run", "good.yaml", "bad.yaml"], "bad.yaml: network.eps: there is no such key"),
        (["run", "good.yaml", "--set", "hiden=3"], "Did you mean hidden"),
        (["run", "good.yaml", "--runs-per-job", "0"], "above 0"),
        (["plan", "absent.yaml"], "No such file"),
        (["resume", "nowhere"], "holds no sweep"),
    ]:
        assert words in call_here(tmp_path, *arguments, expect=2).stderr
    assert not (tmp_path / "results").exists()


def test_the_wheel_runs_an_example_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--target", tmp_path / "site", CHECKOUT], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    folder = tmp_path / "project"
    write(folder, "# mine", "sweeps/coherence.yaml")
    call(folder, "init", env=environment)
    assert (folder / "sweeps/coherence.yaml").read_text() == "# mine"
    assert (folder / "profiles/site/config.yaml").exists()
    call(folder, "run", "sweeps/transitions.yaml", "--set", "eps0=[1e-2,1e-4]", env=environment)
    where = "from semdyn.bundled import ROOT; print(ROOT)"
    root = subprocess.check_output([sys.executable, "-c", where], env=environment, text=True)
    assert root.strip() == str(tmp_path / "site/semdyn/pipeline")


@pytest.mark.usefixtures("one_figure")
def test_the_first_releases_folder_opens_resumes_and_extends(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/pipeline/format1", tmp_path / "format1")
    store, expected = folder / "results/tiny", xr.load_dataset(folder / "expected.nc")
    stored = stamps(store)

    def pulled():
        call_here(folder, "pull", store, "--to", "now.nc", "--trajectories")
        return xr.load_dataset(folder / "now.nc")

    first = pulled()
    done = first.status == 0
    assert 0 < done.sum() < done.size
    for name in expected.data_vars:
        xr.testing.assert_equal(first[name].where(done), expected[name].where(done))

    said = call(folder, "resume", store).stdout
    assert said.startswith(f"tiny: {int(done.sum())} runs are outdated, and are measured again")
    trained = ["status", "time", "strength", "loss", "t_half", "t_tot", "halfway"]
    xr.testing.assert_allclose(pulled()[trained], expected[trained], atol=1e-6)

    assert fill(folder / "tiny.yaml", store, ["seeds=3"]) == done.size // 2
    assert all(path.stat().st_mtime_ns == time for path, time in stored.items())
