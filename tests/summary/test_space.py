"""What a sweep takes on disk, what the plan says of it, and the checks before it starts."""

import json
import shutil
from types import SimpleNamespace

import pytest
import xarray as xr
from driving import TINY, fill, write

import semdyn
from semdyn import InputError
from semdyn.cli import main
from semdyn.cli.plan import preflight
from semdyn.planning.options import JobOptions
from semdyn.store.folder import Store
from semdyn.summary.netcdf import read_netcdf, write_netcdf
from semdyn.sweep.expansion import load

# Of 12 × 12 × 12 cells, those that differ from the first in at most one axis.
STAR = """
data: {model: four_items}
network: {eps0: {linspace: [1e-3, 12e-3, 12]}, imbalance: {linspace: [0, 0.011, 12]}}
train: {weight_decay: {linspace: [0, 0.011, 12]}}
exclude:
  - {eps0: {above: 1e-3}, imbalance: {above: 0}}
  - {eps0: {above: 1e-3}, weight_decay: {above: 0}}
  - {imbalance: {above: 0}, weight_decay: {above: 0}}
seeds: 16
"""


@pytest.mark.slow
@pytest.mark.parametrize(("text", "most"), [(STAR, 0.03), (TINY.replace(": 3", ": 200"), 1.3)])
def test_the_summary_is_as_large_as_planned_and_empty_cells_take_no_room(
    tmp_path, capsys, text, most
):
    sweep, file = write(tmp_path, text), tmp_path / "a.nc"
    assert main(["plan", str(sweep), "--json"]) == 0
    planned = json.loads(capsys.readouterr().out)
    fill(sweep, tmp_path / "r")
    summary = semdyn.open_summary(tmp_path / "r")
    write_netcdf(summary, file)
    assert 0.5 < file.stat().st_size / planned["summary_bytes"] < 1.5
    assert file.stat().st_size < most * summary.nbytes
    assert planned["disk_bytes"] > planned["summary_bytes"]
    xr.testing.assert_identical(read_netcdf(file), summary)


def test_sweeps_that_do_not_fit_the_disk_together_are_refused(tmp_path, monkeypatch, capsys):
    path = write(tmp_path, TINY)
    main(["plan", str(path), "--json"])
    free = 1.5 * json.loads(capsys.readouterr().out)["disk_bytes"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    sweeps = [(Store(tmp_path / "results" / name), load(path)) for name in "ab"]
    preflight(sweeps[:1], JobOptions(), print)
    with pytest.raises(InputError, match=r"would take \d+ kB, .* kB free"):
        preflight(sweeps, JobOptions(), print)
    assert main(["plan", str(path), "--set", "seeds=99"]) == 0
    assert "would take" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "settings", "told"),
    [
        ("other/sweep.yaml", ["eps0=1e-2"], True),
        ("other/sweep.yaml", ["seeds=2"], True),
        ("moved/sweep.yaml", ["seeds=4"], False),
        ("sweep.yaml", ["eps0=1e-2"], False),
    ],
)
def test_another_file_does_not_replace_a_summary_without_a_word(tmp_path, name, settings, told):
    first, said = write(tmp_path, TINY), []
    fill(first, tmp_path / "r")
    sweep = load(write(tmp_path, TINY, name), settings)
    preflight([(Store(tmp_path / "r"), sweep)], JobOptions(), said.append)
    assert [str(first) in note and "stay stored" in note for note in said] == [True] * told
