"""Tables and starts that have changed under one id are never mixed, whatever has changed them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import fill, fill_in_rounds, opened, planned, write

import semdyn
from semdyn.cli import main
from semdyn.data import MODELS, Table
from semdyn.fingerprint import agree, fingerprint
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.planning import redrawing
from semdyn.store.files import read_record, write_record
from semdyn.store.folder import Store
from semdyn.store.job_records import read_failures
from semdyn.sweep import draws
from semdyn.sweep.expansion import load
from semdyn.usercode import forget_code

CODE = """
import numpy as np
def fixed():
    return np.loadtxt("data0.txt")
def sampled(rng):
    return np.loadtxt("data0.txt") + rng.normal(size=(2, 2)) / 100
def by_seed(seed):
    return np.loadtxt(f"data{seed}.txt")
def start(seed):
    return [np.loadtxt(f"data{seed}.txt") / 100] * 2
def fit(loss):
    return np.loadtxt("data0.txt").sum()
"""
SWEEPS = {
    "fixed": "data: {model: mine.py:fixed}",
    "sampled": "data: {model: mine.py:sampled}",
    "a data seed": "data: {model: mine.py:sampled, data_seed: 7}",
    "by seed": "data: {model: mine.py:by_seed}",
    "later phase": "data: {model: mine.py:sampled}\nphases: {a: {}, b: {model: mine.py:fixed}}",
    "start": "data: {model: plain.py:table}\nnetwork: {init: mine.py:start}",
}
MEASURED = "extra=[plain.py:size]"
OLD, NEW = "3 0\n0 1", "3 0\n0 1.001"


@pytest.fixture
def project(tmp_path):
    write(tmp_path, CODE, "mine.py")
    plain = "def table(): return [[3, 0], [0, 1]]\ndef size(predictions): return predictions.sum()"
    write(tmp_path, plain, "plain.py")
    for seed in range(40):
        write(tmp_path, OLD, f"data{seed}.txt")
    return lambda text: write(tmp_path, text + "\nrecord: {snapshots: 3, keep: final}\nseeds: 2")


def errors(out):
    return " ".join(failure.error for failure in read_failures(Store(out)))


@pytest.mark.parametrize("kind", SWEEPS)
def test_a_changed_file_is_refused_until_it_is_restored_or_the_code_edited(tmp_path, project, kind):
    sweep, out = project(SWEEPS[kind]), tmp_path / "out"
    fill(sweep, out)
    data = write(tmp_path, NEW, "data1.txt" if kind in ("by seed", "start") else "data0.txt")
    for settings in [], ["seeds=4"], ["seeds=[2,3]"], [MEASURED]:
        with pytest.raises(semdyn.InputError, match=r"now gives .* edit mine\.py"):
            planned(sweep, out, settings)
    data.write_text(OLD + "\n# only the numbers count")
    assert fill_in_rounds(sweep, out, [MEASURED])[0] == 0
    data.write_text(NEW)
    write(tmp_path, CODE + "# new data", "mine.py")
    assert planned(sweep, out)[1].todo == 2


@pytest.mark.parametrize("kind", SWEEPS)
def test_a_file_that_changes_between_the_plan_and_a_job_fails_its_runs(tmp_path, project, kind):
    sweep, out = project(SWEEPS[kind]), tmp_path / "out"
    round_, [job] = opened(sweep, out, ["seeds=[2,3]"])
    write(tmp_path, NEW, "data0.txt")
    run_shard(round_, job.name)
    assert (semdyn.open_summary(out).status == 3).all()
    assert "a file or a package has changed" in errors(out)
    fill(sweep, out, ["seeds=[2,3]"])  # nothing is stored, so the new file is as good as the old
    assert (semdyn.open_summary(out).status == 0).all()


@pytest.mark.parametrize("kind", ["by seed", "start"])
def test_a_job_never_measures_old_weights_with_new_draws(tmp_path, project, kind):
    sweep, out = project(SWEEPS[kind]), tmp_path / "out"
    fill(sweep, out)
    round_, [job] = opened(sweep, out, [MEASURED])
    write(tmp_path, NEW, "data1.txt")
    run_shard(round_, job.name)
    assert semdyn.open_summary(out).status[1] == 3


def test_a_file_that_changes_during_a_job_fails_the_runs_from_then_on(
    tmp_path, project, monkeypatch
):
    sweep, out = project(SWEEPS["sampled"]), tmp_path / "out"
    round_, [job] = opened(sweep, out, ["seeds=40"])
    begin = work.begin

    def changing(*arguments):
        write(tmp_path, "9 0\n0 1", "data0.txt")
        return begin(*arguments)

    monkeypatch.setattr(work, "begin", changing)
    run_shard(round_, job.name)
    summary = semdyn.open_summary(out)
    assert {*summary.status.values} == {0, 3}
    assert summary.singular_value.max() < 3.1
    assert main(["resume", str(out)]) == 2


def test_a_checkpoint_of_the_old_table_is_given_up(tmp_path, project, monkeypatch):
    sweep, out = project(SWEEPS["sampled"]), tmp_path / "out"
    round_, [job] = opened(sweep, out, ["seeds=40"])
    begun = work.ShardWork(job, "cpu")
    while not begun.blocks:
        begun.step()
    begun.checkpoint(0).write(round_.store, job.name)
    write(tmp_path, "9 0\n0 1", "data0.txt")
    fill(sweep, out, ["seeds=40"])
    assert (semdyn.open_summary(out).singular_value.sel(mode=1) > 8.9).all()


def test_the_plans_own_seed_is_compared_at_every_point_however_short_the_time(
    tmp_path, project, monkeypatch
):
    sweep, out = project("data: {model: [plain.py:table, mine.py:sampled]}"), tmp_path / "out"
    fill(sweep, out)
    monkeypatch.setattr(redrawing, "REDRAWING_SECONDS", -1)
    write(tmp_path, NEW, "data0.txt")
    with pytest.raises(semdyn.InputError, match="sampled now gives another table"):
        planned(sweep, out)


def test_a_table_that_is_read_on_import_is_read_again_in_a_notebook(tmp_path, project):
    write(tmp_path, "import numpy\nT = numpy.loadtxt('data0.txt')\ndef f(): return T", "top.py")
    sweep = project("data: {model: top.py:f}")
    assert semdyn.simulate(sweep).singular_value.max() == 3
    write(tmp_path, "9 0\n0 1", "data0.txt")
    assert semdyn.simulate(sweep).singular_value.max() == 9


def test_another_machines_rounding_is_no_change(tmp_path, project):
    sweep, out = project(SWEEPS["fixed"]), tmp_path / "out"
    fill(sweep, out)
    write(tmp_path, "3.0000001 1e-16\n0 1", "data0.txt")
    assert fill(sweep, out, ["seeds=3"]) == 1
    assert (semdyn.open_summary(out).status == 0).all()


def test_a_start_that_ignores_the_seed_is_refused(tmp_path, project):
    write(tmp_path, "from numpy.random import rand\nf = lambda: [rand(2, 2)] * 2", "loose.py")
    with pytest.raises(semdyn.InputError, match="two starts for one seed"):
        load(project("data: {model: plain.py:table}\nnetwork: {init: loose.py:f}"))


def test_a_file_that_a_measure_reads_is_followed_too(tmp_path, project):
    sweep, out = project("data: {model: four_items}"), tmp_path / "out"
    fit = ["extra=[mine.py:fit]"]
    fill(sweep, out, fit)
    round_, [job] = opened(sweep, out, [*fit, "seeds=3"])
    write(tmp_path, "9 0\n0 1", "data0.txt")
    forget_code()
    run_shard(round_, job.name)
    np.testing.assert_array_equal(semdyn.open_summary(out).fit, [4, 4, np.nan])
    with pytest.raises(semdyn.InputError, match=r"data0\.txt has changed since mine\.py:fit"):
        planned(sweep, out, fit)
    write(tmp_path, CODE + "# new data", "mine.py")
    assert fill_in_rounds(sweep, out, fit)[0] == 0
    assert (semdyn.open_summary(out).fit == 10).all()


def test_so_is_a_module_that_it_loads_by_its_path(tmp_path, project):
    code = """
from importlib.util import module_from_spec, spec_from_file_location
spec = spec_from_file_location("far", "far.py")
far = module_from_spec(spec)
spec.loader.exec_module(far)
def fit(): return far.N
"""
    write(tmp_path, code, "near.py")
    far, sweep = write(tmp_path, "N = 1", "far.py"), project("data: {model: four_items}")
    fit = ["extra=[near.py:fit]"]
    fill(sweep, tmp_path / "out", fit)
    far.write_text("N = 22")
    with pytest.raises(semdyn.InputError, match=r"far\.py has changed"):
        planned(sweep, tmp_path / "out", fit)


def test_a_file_that_a_measure_writes_is_no_data(tmp_path, project):
    code = """
from pathlib import Path
def count():
    file = Path(__file__).with_name("calls")
    return file.write_text(file.read_text() + "x")
"""
    write(tmp_path, code, "count.py")
    write(tmp_path, "", "calls")
    for seeds in 2, 3:
        settings = ["extra=[count.py:count]", f"seeds={seeds}"]
        fill(project("data: {model: four_items}"), tmp_path / "out", settings)
    assert semdyn.open_summary(tmp_path / "out")["count"].values.tolist() == [1, 2, 3]


def other_numpy(monkeypatch, stream):
    now = draws.of_numpy()
    for module in "draws", "expansion":
        monkeypatch.setattr(f"semdyn.sweep.{module}.of_numpy", lambda: now | {stream: 0.5})


@pytest.mark.parametrize(
    ("stream", "phases", "refused"),
    [
        (draws.NORMAL, "", True),
        (draws.PERMUTATION, "", False),
        (draws.PERMUTATION, "phases: {a: {}, b: {lesion_units: 0.5}}", True),
    ],
)
def test_a_numpy_that_draws_differently_adds_no_runs(
    tmp_path, project, monkeypatch, stream, phases, refused
):
    sweep, out = project(f"data: {{model: four_items}}\n{phases}"), tmp_path / "out"
    fill(sweep, out)
    [entry] = json.loads(semdyn.open_summary(out).attrs["trained_by"])
    assert entry["numpy"] == np.__version__
    round_, [job] = opened(sweep, out, ["seeds=3"])
    other_numpy(monkeypatch, stream)
    run_shard(round_, job.name)
    assert ("Install the same NumPy on every node" in errors(out)) == refused
    assert not planned(sweep, out)[1].jobs
    if refused:
        with pytest.raises(semdyn.InputError, match=f"Install NumPy {np.__version__}"):
            planned(sweep, out, ["seeds=4"])
    else:
        assert fill(sweep, out, ["seeds=4"]) == 1


def test_a_built_in_model_that_draws_differently_adds_no_runs(tmp_path, project, monkeypatch):
    sweep, out = project("data: {model: ring, n_items: 6, n_features: 9}"), tmp_path / "out"
    fill(sweep, out)
    draw = MODELS["ring"].draw
    monkeypatch.setattr(MODELS["ring"], "draw", lambda *both: Table(draw(*both).values[::-1]))
    with pytest.raises(semdyn.InputError, match="draws other tables for ring"):
        planned(sweep, out, ["seeds=3"])


def test_a_shard_of_an_earlier_format_is_checked_by_its_singular_values(tmp_path, project):
    sweep, out = project(SWEEPS["by seed"]), tmp_path / "out"
    fill(sweep, out)
    [sidecar] = out.glob("shards/*.json")
    write_record(sidecar, {n: v for n, v in read_record(sidecar).items() if n != "draws"})
    assert planned(sweep, out, ["seeds=3"])[1].todo == 1
    write(tmp_path, NEW, "data1.txt")
    with pytest.raises(semdyn.InputError, match="another table"):
        planned(sweep, out, ["seeds=3"])


@pytest.mark.parametrize("seed", range(40))
def test_a_fingerprint_bears_rounding_and_shows_any_edit(seed):
    rng = np.random.default_rng(seed)
    shape, scale = rng.integers(2, 200, 2), 10.0 ** rng.choice([-200, -3, 0, 8, 200])
    plain = rng.normal(size=shape) + rng.choice([0, 5])
    plain[0, 0] = rng.choice([1, np.nan])

    def same(values, **parts):
        return agree(fingerprint({"a": plain * scale}), fingerprint({"a": values * scale} | parts))

    assert same(plain.astype(np.float32).astype(float))
    edited, row = plain.copy(), rng.integers(1, shape[0])
    edited[row, rng.integers(shape[1])] += 1e-4 * np.sqrt(np.nansum(plain**2))
    swapped = np.vstack([plain[row:], plain[:row]])
    others = [edited, swapped, plain[:, ::-1], -plain, plain * 1.0001, plain.reshape(1, -1)]
    assert not any(map(same, others))
    assert not same(plain, names=("a", "b"))


READER = """
import functools, glob, os
from pathlib import Path
KEPT = {}
def read(path): return float(Path(path).read_text())
cached = functools.cache(read)
def relative(): return read("data/0.txt")
def upward(): return read(Path(__file__).parents[1] / "data/0.txt")
def globbed(): return sum(map(read, glob.glob("data/*.txt")))
def walked(): return sum(map(read, Path(__file__).parents[1].rglob("?.txt")))
def first(): return cached("data/0.txt")
def second(): return cached("data/0.txt")
def third(): return KEPT.get(0) or KEPT.setdefault(0, read("data/0.txt"))
def fourth(): return third()
def own(seed): return read(f"data/{seed}.txt")
def plain(): return 1
def listed(): return sum(read(f"data/{n}") for n in os.listdir("data") if n.endswith(".txt"))
def parquet(): import pandas; return pandas.read_parquet("data/" + "ref.parquet").x[0]
def netcdf(): import xarray; return xarray.load_dataset(filename_or_obj="data/ref.nc").x[0]
def scratch(seed):
    import pandas
    pandas.DataFrame({"x": [seed]}).to_parquet("scratch.parquet")
    return pandas.read_parquet("scratch.parquet").x[0]
"""


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """Measures some seeds in the project `lab`, whose code and data lie in two folders."""
    write(tmp_path / "lab", READER, "code/m.py")
    write(tmp_path / "lab", "3", "data/0.txt")
    write(tmp_path / "lab", "data: {model: four_items}\nrecord: {snapshots: 3, keep: final}")
    monkeypatch.chdir(tmp_path / "lab")

    def measure(seeds, *names, sweep="sweep.yaml"):
        forget_code()
        extra = ", ".join(f"code/m.py:{name}" for name in names)
        fill(Path(sweep), tmp_path / "out", [f"seeds={seeds}", f"extra=[{extra}]"])
        return semdyn.open_summary(tmp_path / "out")[names[-1]].values.ravel().tolist()

    return measure


@pytest.mark.parametrize("name", ["relative", "upward"])
def test_a_measures_file_is_followed_when_the_project_is_renamed(tmp_path, measured, name):
    measured(1, name)
    (tmp_path / "lab").rename(tmp_path / "moved")
    assert measured(2, name) == [3, 3]
    (tmp_path / "moved").rename(tmp_path / "again")
    write(".", "9", "data/0.txt")
    with pytest.raises(semdyn.InputError, match=r"0\.txt has changed"):
        measured(3, name)


def test_a_namesake_in_another_working_folder_is_not_taken_for_it(measured, monkeypatch):
    measured(1, "relative")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert measured(2, "relative", sweep="../sweep.yaml") == [3, 3]
    write(".", "9", "data/0.txt")
    with pytest.raises(semdyn.InputError, match=r"0\.txt has changed"):
        measured(3, "relative", sweep="../sweep.yaml")


@pytest.mark.parametrize("name", ["globbed", "walked", "listed"])
def test_a_file_that_is_added_under_a_pattern_is_a_change(measured, name):
    measured(1, name)
    write(".", "no data", "data/notes.md")
    assert measured(2, name) == [3, 3]
    write(".", "6", "data/1.txt")
    with pytest.raises(semdyn.InputError, match=r"the list of .*\.txt has changed"):
        measured(3, name)


@pytest.mark.parametrize("names", [("first", "second"), ("third", "fourth")])
def test_a_file_in_a_cache_counts_for_each_measure(measured, names):
    measured(1, *names)
    write(".", "9", "data/0.txt")
    with pytest.raises(semdyn.InputError, match=r"0\.txt has changed"):
        measured(2, names[1])


def test_a_file_that_only_another_measure_read_may_change(measured):
    measured(1, "relative", "plain")
    write(".", "9", "data/0.txt")
    assert measured(2, "plain") == [1, 1]


def test_the_file_that_made_a_measure_fail_can_be_fixed(measured):
    write(".", "oops", "data/1.txt")
    write(".", "5", "data/2.txt")
    np.testing.assert_array_equal(measured(3, "own"), [3, np.nan, 5])
    write(".", "4", "data/1.txt")
    assert measured(3, "own") == [3, 4, 5]


@pytest.mark.parametrize("name", ["parquet", "netcdf"])
def test_a_file_that_a_library_opens_by_itself_is_followed(measured, name):
    def save(value):
        pd.DataFrame({"x": [value]}).to_parquet("data/ref.parquet")
        pd.DataFrame({"x": [value]}).to_xarray().to_netcdf("data/ref.nc")

    save(3)
    assert measured(2, name, "scratch") == [0, 1]
    assert measured(3, "scratch", name) == [3, 3, 3]
    save(9)
    with pytest.raises(semdyn.InputError, match=r"ref\.\w+ has changed"):
        measured(4, name)
