"""semdyn writes and deletes only what is its own."""

import json
import os
import shutil
from argparse import Namespace
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xarray as xr
from driving import CHECKOUT, TINY, fill, write
from matplotlib.figure import Figure

import semdyn
from semdyn.cli import main
from semdyn.cli.arguments import load_sweeps
from semdyn.cli.init import init
from semdyn.controller import rules
from semdyn.figures import Plot, save_plots
from semdyn.store.files import write_record
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.outputs import check_output, claim

ROOT = Path("results/animals")
SWEEP = TINY.replace("four_items", "table, path: animals.nc, frequency_from: counts.csv")
PLOT = ["plot", ROOT, "--show", "final_loss", "--x", "eps0"]
RELEASED = CHECKOUT / "tests" / "release" / "outputs"


def begin(path, results="results"):
    """As `run` does, without Snakemake."""
    [(store, sweep)] = load_sweeps([Path(path)], Path(results))
    with Lease(store):
        claim(store, sweep)
    fill(Path(path), store.root)


def content():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    table = xr.DataArray([[1.0, 0], [0, 2]], {"item": ["x", "y"], "feature": ["a", "b"]})
    table.to_dataset(name="table").to_netcdf(folder / "animals.nc")
    write(folder, "item,count\nx,3\ny,1\n", "counts.csv")
    begin(write(folder, SWEEP, "animals.yaml"), folder / "results")
    rules.summarise(Store(folder / ROOT), 1)
    return folder


@pytest.fixture(autouse=True)
def here(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))


@pytest.fixture
def refused(capsys):
    def check(*arguments, cause):
        before = content()
        assert main(list(map(str, arguments))) == 2
        assert cause in capsys.readouterr().err
        assert content() == before

    return check


def test_no_command_replaces_an_input_or_another_file_of_the_users(refused):
    refused("pull", ROOT, cause="animals.nc")
    refused("pull", ROOT, "--to", "counts.csv", cause="counts.csv")
    refused(*PLOT, "--data", "counts.csv", cause="counts.csv")
    table = pd.DataFrame({"seed": [1], "status": [0]})
    table.to_csv("a.csv", index=False), table.to_parquet("a.parquet"), table.to_excel("a.xlsx")
    for name in ("a.csv", "a.parquet", "a.xlsx"):
        refused("pull", ROOT, "--to", name, cause="not semdyn's own")
    for name in ("a.png", "a.pdf", "a.svg"):
        Figure(figsize=(1, 1)).savefig(name)
        refused(*PLOT, "--to", name, cause="not semdyn's own")
    write(".", "mine", "notes/report.html")
    refused("analyze", "animals.nc", "--to", "notes", cause="not semdyn's own")
    write(".", "[]", "results/reproduction/claims.json")
    refused("reproduce", "--claims", "C1", cause="not semdyn's own")


def test_an_export_is_spared_once_a_sweep_reads_it_or_the_user_has_added_to_it(refused):
    for name in ("a.csv", "a.xlsx"):
        assert main(["pull", str(ROOT), "--to", name]) == 0
    book = openpyxl.load_workbook("a.xlsx")
    book.create_sheet("mine")
    book.save("a.xlsx")
    refused("pull", ROOT, "--to", "a.xlsx", cause="not semdyn's own")
    write(".", "def size(loss, path):\n    return len(path)\n", "m.py")
    write(".", TINY.replace("5}", "5, extra: [{m.py:size: {path: a.csv}}]}"), "second.yaml")
    begin("second.yaml")
    refused("pull", "results/second", "--to", "a.csv", cause="an input of the sweep")


def test_nothing_goes_among_a_sweeps_files_by_whatever_way(refused):
    [shard] = ROOT.glob("shards/*.nc")
    Path("link.nc").symlink_to(ROOT / "summary.nc")
    Path("into").symlink_to(ROOT / "shards")
    names = [shard, ROOT / "summary.nc", "link.nc", "into/new.nc", ROOT / "logs/../inputs/a.csv"]
    for name in names:
        refused("pull", ROOT, "--to", name, cause="belongs to the sweep")
    refused("pull", "host:a", "--mirror", ROOT / "failures", cause="belongs to the sweep")
    refused("analyze", "animals.nc", "--to", ROOT / "shards", cause="belongs to the sweep")
    refused("run", "animals.yaml", "--results", ROOT / "work", cause="belongs to the sweep")
    write_record(ROOT / "published.json", {"files": {"figures/loss.png": ""}})
    refused(*PLOT, "--to", ROOT / "figures/loss.png", cause="belongs to the sweep")
    assert main(["pull", str(ROOT), "--to", str(ROOT / "mine.csv")]) == 0


def test_init_writes_through_no_link():
    Path("sweeps").mkdir()
    Path("sweeps/transitions.yaml").symlink_to("../elsewhere.yaml")
    init(Namespace())
    assert not Path("elsewhere.yaml").exists()


def test_our_own_output_is_replaced_as_is_the_last_releases_and_an_empty_file():
    for suffix in ("nc", "csv", "xlsx", "parquet"):
        name = f"a.{suffix}"
        Path(name).touch()
        for options in ([], ["--reduce"], ["--variables", "t_half"]):
            assert main(["pull", str(ROOT), "--to", name, *options]) == 0
    drawn = semdyn.plot(ROOT, "final_loss", "eps0", data="a.csv")
    for name in ("a.png", "a.pdf", "a.svg"):
        drawn.save(name)
    released = list(RELEASED.iterdir())
    assert len(released) == 10
    for path in (*Path().glob("a.*"), *released):
        check_output(path)


def test_a_report_removes_its_stale_figures_and_none_of_the_users():
    old, mine = (Plot(name, name, "", Figure(figsize=(1, 1))) for name in ("old", "mine"))
    folder = ROOT / "figures"
    save_plots([old], folder, owner=Store(ROOT))
    mine.save(folder / "mine.png")
    write(folder, "mine", "old.pdf")
    with pytest.raises(semdyn.InputError, match="not semdyn's own"):
        save_plots([old], folder, owner=Store(ROOT))
    save_plots([], folder, owner=Store(ROOT))
    assert {path.name for path in folder.iterdir()} == {"mine.png", "old.pdf"}


@pytest.mark.parametrize(
    "name",
    ["work/a.txt", "report.html", "sweep.json", "notes.txt", ".snakemake/log", "lease/a.pdf"],
)
def test_a_sweep_takes_no_folder_of_the_users(refused, name):
    write(".", TINY, "pilot.yaml"), write("results/pilot", "{}", name)
    refused("run", "pilot.yaml", cause="is not a sweep's folder")
    for command in ("resume", "cancel", "prune"):
        refused(command, "results/pilot", cause="holds no sweep")


def test_a_sweep_takes_a_prepared_folder_or_its_damaged_own_and_tidies_only_its_own():
    write(".", TINY, "pilot.yaml"), write("results/pilot", "", ".gitkeep")
    Path("scratch").mkdir(), Path("results/pilot/shards").symlink_to("../../scratch")
    Lease(Store(Path("results/pilot"))).release()  # a start that was killed
    begin("pilot.yaml")
    write(ROOT, "garbled", "sweep.json")
    begin("animals.yaml")
    own = [write(ROOT, "", n) for n in ("work/a/b", "failures/a.json", ".a.tmp", "a/.b.tmp")]
    Store(ROOT).tidy()
    assert all(path.exists() for path in own)
    assert [path.name for path in (ROOT / "work").iterdir()] == ["a"]


@pytest.mark.parametrize("old_format", [False, True])
def test_another_file_of_the_same_name_is_refused_and_the_same_file_goes_on(refused, old_format):
    def goes_on(path, results="results"):
        if old_format:
            Path(results, "sweep/source.json").unlink(missing_ok=True)
        begin(path, results)

    goes_on(write("a", TINY))
    write("b", TINY.replace("1e-6", "1e-9"))
    if old_format:
        Path("results/sweep/source.json").unlink()
    refused("run", "b/sweep.yaml", cause="Give it another `name:`")
    goes_on(write("a", TINY.replace("1e-6", "1e-5")))  # edited
    Path("a").rename("moved")
    goes_on(write("moved", TINY))  # moved and edited
    goes_on(write("more", TINY.replace("seeds: 3", "seeds: 4")))  # a copy that loses nothing
    shutil.copytree(".", "../copy")
    goes_on(write("../copy/more", TINY.replace("1e-6", "1e-7")), "../copy/results")
    Path("../copy").rename("../elsewhere")
    os.chdir("../elsewhere")
    refused("run", "b/sweep.yaml", cause="another file of that name")


@pytest.mark.parametrize("lost", ["shards", "shards/*", "shards/*.nc"])
def test_a_copy_without_its_shards_says_so_and_empties_no_export(refused, lost):
    assert main(["pull", str(ROOT), "--to", "a.nc"]) == 0
    for path in list(ROOT.glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for opener in (semdyn.open_summary, semdyn.open_trajectories):
        with pytest.raises(semdyn.InputError, match=r"lacks .*shards/"):
            opener(ROOT)
    refused("pull", ROOT, "--to", "a.nc", cause="shards/")
    begin("animals.yaml")
    assert (semdyn.open_summary(ROOT).status == 0).all()


def test_a_copy_with_some_shards_replaces_no_export(refused):
    fill(Path("animals.yaml"), ROOT, ["seeds=4"])
    rules.summarise(Store(ROOT), 1)
    assert main(["pull", str(ROOT), "--to", "a.nc"]) == 0
    for path in sorted(ROOT.glob("shards/*"))[:2]:
        path.unlink()
    refused("pull", ROOT, "--to", "a.nc", cause="lacks 1 shard")
    assert main(["pull", str(ROOT), "--to", "b.nc"]) == 0


def test_a_mirror_keeps_its_shards_from_another_sweep_and_from_a_lost_folder(refused, monkeypatch):
    ssh = write(".", 'shift; exec sh -c "$1"', "ssh.sh")  # the other host is this one
    monkeypatch.setenv("SEMDYN_SSH", f"sh {ssh}")
    options = ["--mirror", "kept", "--to", "a.nc", "--trajectories"]
    assert main(["pull", f"host:{ROOT}", *options]) == 0
    begin(write(".", TINY))
    refused("pull", "host:results/sweep", *options, cause="has other results")
    refused("prune", "kept", cause="is a mirror")
    ROOT.rename("moved")
    assert main(["pull", "host:moved", *options]) == 0
    shutil.rmtree("moved/shards")
    refused("pull", "host:moved", *options, cause="nothing in shards/")


def test_status_gives_a_line_to_each_sweep_whatever_is_wrong_with_another(capsys):
    begin(write(".", TINY), "results/studies")
    write("results/analyses/a", "", "report.html")
    write(shutil.copytree(ROOT, "results/broken"), "garbled", "sweep.json")
    capsys.readouterr()
    assert main(["status"]) == 1
    _, animals, broken, study, total = capsys.readouterr().out.splitlines()
    assert animals.split()[:3] == [str(ROOT), "6", "6"]
    assert "cut short" in broken
    assert study.startswith("results/studies/sweep")
    assert total.split()[:3] == ["all", "12", "12"]
    main(["status", str(ROOT), "results/studies", f"./{ROOT}", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [(r["name"], r["gpu_hours"], r["unused_bytes"]) for r in rows] == [
        ("animals", 0, 0),
        ("sweep", 0, 0),
    ]
    assert all(row["core_hours"] > 0 for row in rows)


def test_status_lists_the_sweeps_beside_an_argument_that_holds_none(capsys):
    write("results/analyses", "", "notes.txt")
    alone = main(["status", str(ROOT)])
    capsys.readouterr()
    assert main(["status", "results/analyses", str(ROOT)]) == alone
    _, other, sweep, _ = capsys.readouterr().out.splitlines()
    assert "results/analyses holds no sweep" in other
    assert sweep.split()[:3] == [str(ROOT), "6", "6"]
    assert main(["status", "results/analyses"]) == 2


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_dataset_that_the_user_has_saved_again_is_spared(refused, mode):
    assert main(["pull", str(ROOT), "--to", "a.nc"]) == 0
    dataset = xr.load_dataset("a.nc")
    dataset["mine"] = 1.0 if mode == "a" else dataset["t_half"]
    dataset.to_netcdf("a.nc", mode=mode)
    refused("pull", ROOT, "--to", "a.nc", cause="not semdyn's own")


def test_so_is_a_workbook_with_a_further_column(refused):
    assert main(["pull", str(ROOT), "--to", "a.xlsx"]) == 0
    book = openpyxl.load_workbook("a.xlsx")
    book.active["ZZ1"] = "mine"
    book.save("a.xlsx")
    refused("pull", ROOT, "--to", "a.xlsx", cause="not semdyn's own")
