"""The modules that a user's file imports are frozen with it, and are part of its id."""

import importlib
import py_compile
import shutil
import sys

import numpy as np
import pytest
from driving import fill, opened, write

import semdyn
from semdyn.figures.requested import listed_figures
from semdyn.figures.results import Results
from semdyn.job.runner import run_shard
from semdyn.store.folder import Store
from semdyn.sweep.expansion import load
from semdyn.usercode import UserFunction, forget_code

SWEEP = "data: {model: %s:table}\nrecord: {snapshots: 3}\nseeds: 2\n"
BODY = "def table():\n    {}\n    return [[SIZE, 0], [0, 1]]\n"
LIB = "str(Path(__file__).parent / 'lib')"
# The user's file, its top, a statement in its function, the file with SIZE, and any other files.
WAYS = {
    "beside": ("mine.py", "from helper import SIZE", "pass", "helper.py", {}),
    "in a function": ("mine.py", "", "from helper import SIZE", "helper.py", {}),
    "through another": (
        "mine.py",
        "import outer",
        "SIZE = outer.size()",
        "helper.py",
        {"outer.py": "def size():\n    import helper\n    return helper.SIZE"},
    ),
    "package": (
        "mine.py",
        "from tools import SIZE",
        "pass",
        "tools/deep/helper.py",
        {"tools/__init__.py": "from .deep.helper import SIZE", "tools/deep/__init__.py": ""},
    ),
    "plain folders": (
        "mine.py",
        "",
        "from tools.deep.helper import SIZE",
        "tools/deep/helper.py",
        {},
    ),
    "relative": ("code/mine.py", "from .helper import SIZE", "pass", "code/helper.py", {}),
    "upward": (
        "lab/models/mine.py",
        "",
        "from ..helper import SIZE",
        "lab/helper.py",
        {"lab/__init__.py": "", "lab/models/__init__.py": ""},
    ),
    "its own package": (
        "lab/mine.py",
        "from lab.helper import SIZE",
        "pass",
        "lab/helper.py",
        {"lab/__init__.py": ""},
    ),
    "inserted": (
        "mine.py",
        f"lib = {LIB}\nfor folder in [lib]: sys.path[:0] = [folder]\nfrom helper import SIZE",
        "pass",
        "lib/helper.py",
        {"helper.py": "SIZE = 100"},
    ),
    "inserted in a function": (
        "mine.py",
        "",
        f"sys.path.insert(0, {LIB}); from helper import SIZE",
        "lib/helper.py",
        {},
    ),
    "on the path": ("mine.py", "", "from helper import SIZE", "elsewhere/helper.py", {}),
    "by name": ("mine.py", "", "SIZE = import_module('helper').SIZE", "helper.py", {}),
    "by a computed name": (
        "mine.py",
        "kind = 'b'",
        "SIZE = import_module(f'kinds.{kind}').SIZE",
        "kinds/b.py",
        {"kinds/broken.py": "def ("},
    ),
    "named as an installed one": ("mine.py", "from pytest import SIZE", "pass", "pytest.py", {}),
}


def project(folder, way):
    file, top, inner, helper, others = WAYS[way]
    head = "import sys\nfrom importlib import import_module\nfrom pathlib import Path\n"
    write(folder, f"{head}{top}\n{BODY.format(inner)}", file)
    for name, text in others.items():
        write(folder, text, name)
    return write(folder, SWEEP % file), write(folder, "SIZE = 3", helper)


def largest(dataset):
    assert (dataset.status == 0).all()
    return np.unique(dataset.singular_value.sel(mode=1).round(9)).tolist()


@pytest.mark.parametrize("way", WAYS)
def test_jobs_use_the_frozen_module_and_an_edit_trains_again(tmp_path, monkeypatch, way):
    sweep, helper = project(tmp_path, way)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    path, out = list(sys.path), tmp_path / "out"
    round_, [job] = opened(sweep, out)
    helper.write_text("SIZE = 9")
    forget_code()  # as in a job's own process
    run_shard(round_, job.name)
    assert largest(semdyn.open_summary(out)) == [3]
    assert fill(sweep, out, ["seeds=4"]) == 4
    assert largest(semdyn.open_summary(out)) == [9]
    assert sys.path == path
    assert not {"helper", "tools", "lab", "outer", "kinds"} & sys.modules.keys()
    assert sys.modules["pytest"] is pytest


def ids(sweep):
    return [point.id for point in load(sweep).points]


@pytest.mark.parametrize("way", ["beside", "relative", "upward", "inserted"])
def test_an_id_holds_neither_the_folder_nor_files_that_are_not_imported(tmp_path, way):
    sweep, helper = project(tmp_path / "a", way)
    before = ids(sweep)
    moved = shutil.move(tmp_path / "a", tmp_path / "b") / sweep.name
    write(tmp_path / "b", "x = 1", helper.relative_to(sweep.parent).with_name("unused.py"))
    assert ids(moved) == before


def test_packages_that_pip_put_on_the_path_are_not_frozen(tmp_path, monkeypatch):
    sweep, helper = project(tmp_path, "on the path")
    write(helper.parent, "helper.py,,\n", "helper-1.0.dist-info/RECORD")
    monkeypatch.syspath_prepend(helper.parent)
    [point] = load(sweep).points
    del sys.modules["helper"]
    assert not any("helper" in name for name in point.inputs[point.data.input])


def test_a_notebook_and_two_sweeps_each_have_their_own_module(tmp_path, monkeypatch):
    (one, helper), (two, other) = (project(tmp_path / name, "in a function") for name in "ab")
    other.write_text("SIZE = 5")
    monkeypatch.syspath_prepend(helper.parent)
    theirs = importlib.import_module("helper")
    try:
        helper.write_text("SIZE = 7")
        assert [largest(semdyn.simulate(sweep)) for sweep in (one, two, one)] == [[7], [5], [7]]
        assert sys.modules["helper"] is theirs
    finally:
        del sys.modules["helper"]


def test_a_model_a_start_a_measure_and_a_figure_can_have_helpers_of_one_name(tmp_path):
    functions = {
        "model": "def f(): return [[size(), 0], [0, 1]]",
        "start": "def f(shapes): return [[[size() / 100, 0], [0, 0]]] * 2",
        "measure": "def g(): return size()",
        "figure": "def h(dataset): return dataset.g * size()",
    }
    for number, (name, text) in enumerate(functions.items(), 2):
        write(
            tmp_path, f"def size():\n    import helper\n    return helper.N\n{text}", f"{name}/m.py"
        )
        write(tmp_path, f"N = {number}", f"{name}/helper.py")
    sweep = write(
        tmp_path,
        "data: {model: model/m.py:f}\nnetwork: {init: start/m.py:f}\ntrain: {t_max: 1}\nseeds: 2\n"
        "record: {extra: [measure/m.py:g]}\nfigures: [{show: figure/m.py:h, x: seed}]",
    )
    round_, [job] = opened(sweep, tmp_path / "out")
    for name in functions:
        shutil.rmtree(tmp_path / name)
    forget_code()
    run_shard(round_, job.name)
    summary, series = (f(tmp_path / "out") for f in (semdyn.open_summary, semdyn.open_trajectories))
    assert largest(summary) == [2]
    np.testing.assert_allclose(series.strength.sel(mode=1, snapshot=0), 0.03**2)
    assert (summary.g == 4).all()
    results = Results(summary, series)
    [make] = listed_figures(results, lambda: Store(tmp_path / "out").sweep().figure_code).values()
    assert len(list(make(results))) == 1
    code = Store(tmp_path / "out").sweep().figure_code["figure/m.py:h"]
    assert (semdyn.usercode.UserFunction.stored("figure/m.py:h", code).apply(summary) == 20).all()


def test_an_import_that_planning_cannot_see_fails_and_never_uses_the_live_file(tmp_path):
    write(tmp_path, "SIZE = 3", "helper.py")
    write(tmp_path, BODY.format("SIZE = eval('__imp' + 'ort__(\"helper\")').SIZE"), "mine.py")
    fill(write(tmp_path, SWEEP % "mine.py"), tmp_path / "out")
    assert "Import it at the top of the file" in next(tmp_path.glob("out/failures/*")).read_text()


def test_a_compiled_module_is_hashed_and_checked(tmp_path):
    sweep, helper = project(tmp_path, "beside")

    def compile_(text):
        py_compile.compile(write(tmp_path, text, "source.txt"), helper.with_suffix(".pyc"))

    helper.unlink()
    compile_("SIZE = 3")
    round_, [job] = opened(sweep, tmp_path / "out")
    compile_("SIZE = 9")
    forget_code()
    run_shard(round_, job.name)
    assert "helper.pyc has changed" in next(tmp_path.glob("out/failures/*")).read_text()
    assert ids(sweep) != [job.points[0].id]


def test_a_mistake_in_a_helper_is_placed(tmp_path):
    sweep, helper = project(tmp_path, "beside")
    for text, kind in (("x = 1\nSIZE = 1 / 0", "ZeroDivisionError"), ("\ndef (", "SyntaxError")):
        helper.write_text(text)
        with pytest.raises(semdyn.InputError, match=f"mine.py imports helper.py: line 2: {kind}"):
            load(sweep)


READING = """
import numpy as np
from pathlib import Path
def table(rng):
    noise = rng.normal(size=(2, 2))
    return np.loadtxt({}) + 1e-12 * noise
"""


@pytest.mark.parametrize(
    "path", ["'table.txt'", "'project/table.txt'", "Path(__file__).with_name('table.txt')"]
)
def test_a_data_file_is_found_from_the_sweep_file_the_working_folder_or_the_code(
    tmp_path, monkeypatch, path
):
    write(tmp_path, READING.format(path), "project/mine.py")
    write(tmp_path, "3 0\n0 1", "project/table.txt")
    sweep = write(tmp_path, SWEEP % "mine.py", "project/sweep.yaml")
    monkeypatch.chdir(tmp_path)
    round_, [job] = opened(sweep.relative_to(tmp_path), tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")  # as a job does
    forget_code()
    run_shard(round_, job.name)
    assert largest(semdyn.open_summary(tmp_path / "out")) == [3]


def test_a_moved_project_finds_its_data_and_trains_only_what_is_new(tmp_path):
    write(tmp_path, READING.format("'table.txt'"), "a/mine.py")
    write(tmp_path, "3 0\n0 1", "a/table.txt")
    fill(write(tmp_path, SWEEP % "mine.py", "a/sweep.yaml"), tmp_path / "a/results/sweep")
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert fill(moved / "sweep.yaml", moved / "results/sweep", ["seeds=3"]) == 1
    assert largest(semdyn.open_summary(moved / "results/sweep")) == [3]


def test_two_copies_that_read_the_data_beside_them_are_not_taken_for_one(tmp_path):
    for name, size in ("a", 3), ("b", 9):
        write(tmp_path, READING.format("Path(__file__).with_name('t.txt')"), f"{name}/mine.py")
        write(tmp_path, f"{size} 0\n0 1", f"{name}/t.txt")
    with pytest.raises(semdyn.InputError, match="the same text"):
        load(write(tmp_path, "data: {model: [a/mine.py:table, b/mine.py:table]}"))


@pytest.mark.parametrize("condition", ['__name__ == "__main__"', "TYPE_CHECKING"])
def test_an_import_that_never_runs_is_not_frozen(tmp_path, condition):
    top = f"from typing import TYPE_CHECKING\nif {condition}:\n    import plots\n"
    write(tmp_path, top + "else:\n    from helper import SIZE\n" + BODY.format("pass"), "mine.py")
    write(tmp_path, "", "plots.py")
    write(tmp_path, "SIZE = 2", "helper.py")
    code = UserFunction.read("mine.py:table", tmp_path).code
    assert [module.name for module in code.modules] == ["helper"]
