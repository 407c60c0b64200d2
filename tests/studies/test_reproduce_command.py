import json

import pytest

from semdyn.cli import main
from semdyn.cli.arguments import load_sweeps
from semdyn.controller.recovery import freeze, take_control
from semdyn.studies.claims import CLAIMS
from semdyn.studies.sweeps import CLAIM_SWEEPS, ShippedSweep

SWEEPS = sorted({name for claim in CLAIMS.values() for name in claim.sweeps})


def entries(folder):
    text = (folder / "reproduction" / "claims.json").read_text()
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.pipeline
@pytest.mark.usefixtures("one_figure")
def test_it_judges_a_claim_and_a_second_call_trains_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["reproduce", "--claims", "c5", "--cores", "1"]
    assert main(command) == 0
    assert "holds" in capsys.readouterr().out
    [entry] = entries(tmp_path / "results")
    assert (entry["id"], entry["verdict"]) == ("C5", "holds")
    assert abs(entry["measured"] - entry["expected"]) <= entry["tolerance"]

    folder = tmp_path / "results" / "reproduction"
    assert (folder / "report.html").read_text().count("data:image/png") == 1
    assert (folder / "figures" / "c05_typicality.pdf").read_bytes().startswith(b"%PDF")
    shards = {path: path.stat().st_mtime_ns for path in folder.glob("typicality/shards/*")}
    assert main(command) == 0
    assert shards
    assert shards == {path: path.stat().st_mtime_ns for path in folder.glob("typicality/shards/*")}
    assert entries(tmp_path / "results") == [entry]


def test_without_its_runs_no_claim_gets_a_verdict(tmp_path, monkeypatch):
    def train_nothing(sweeps, options):
        for store, sweep in sweeps:
            with take_control(store, print):
                freeze(store, sweep, options)

    monkeypatch.setattr("semdyn.cli.study.start", train_nothing)
    assert main(["reproduce", "--results", str(tmp_path)]) == 1
    assert [entry["verdict"] for entry in entries(tmp_path)] == ["not testable"] * 12
    assert "incomplete" in (tmp_path / "reproduction" / "report.html").read_text()


@pytest.mark.parametrize("claims", ["C13", "", "C1,,C2"])
def test_an_unknown_claim_is_bad_input(claims, tmp_path, capsys):
    assert main(["reproduce", "--claims", claims, "--results", str(tmp_path)]) == 2
    assert "C1 to C12" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_plan_writes_nothing(tmp_path, capsys):
    assert (
        main(["reproduce", "--plan", "--full", "--claims", "C5", "--results", str(tmp_path)]) == 0
    )
    assert "512" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


def test_every_shipped_sweep_serves_a_claim():
    assert (
        sorted(path.stem for path in CLAIM_SWEEPS.glob("*.yaml") if path.stem != "full") == SWEEPS
    )


@pytest.mark.parametrize("name", SWEEPS)
def test_the_full_sweep_holds_every_quick_run(name, tmp_path):
    shipped = ShippedSweep(CLAIM_SWEEPS, name)
    quick, full = (
        {(point.id, seed) for point in sweep.points for seed in sweep.seeds}
        for settings in ([], shipped.full_settings())
        for _, sweep in load_sweeps([shipped.file], tmp_path, settings)
    )
    assert quick < full
