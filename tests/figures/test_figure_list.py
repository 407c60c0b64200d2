"""A sweep file's `figures` are checked before any job, come first, and retrain nothing."""

import re

import pytest
from driving import fill, planned, write

from semdyn import InputError, open_summary, open_trajectories
from semdyn.figures import FigureWarning
from semdyn.figures.report import publish
from semdyn.figures.time_course import time_course
from semdyn.store.folder import Store
from semdyn.sweep.expansion import load

SWEEP = """
data: {model: four_items}
network: {eps0: [1e-3, 1e-6]}
record: {snapshots: 40, extra: [my.py:ends]}
"""
CODE = """
def ends(loss):
    return {"first": loss[0], "last": loss[-1]}

def twice(runs):
    return 2 * runs.t_half
"""


def sweep(folder, figures=""):
    write(folder, CODE, "my.py")
    return write(folder, f"{SWEEP}figures: {figures}" if figures else SWEEP)


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ("[t_half]", "figures: list up to 50"),
        ("[{show: t_half}]", "number 1: x: is missing"),
        ("[{show: t_half, x: eps0, colour: mode}]", "colour: there is no such key"),
        ("[{show: t_half, x: [eps0, mode]}]", "x: cannot read"),
        ("[{show: item_error, x: time}]", "no variable item_error"),
        ("[{show: t_half, x: depth}]", "does not vary along depth"),
        ("[{show: t_half, x: time}]", "does not vary along time"),
        ("[{show: ends_last, x: epsilon0}]", "does not vary along epsilon0"),
        ("[{show: t_half, x: mode, where: {eps0: 1e-4}}]", "has no 0.0001"),
        ("[{show: t_half, x: eps0, where: {mode: 9}}]", "has no 9"),
        ("[{show: t_half, x: eps0, where: {mood: 1}}]", "Did you mean mode"),
        ("[{show: loss, x: time, by: [eps0, seed], panels: eps0}]", "used twice"),
        ("[{show: strength, x: time, by: [eps0, mode]}]", "mode has more than two values"),
        ("[{show: my.py:thrice, x: eps0}]", "has no function thrice"),
        ("[{show: t_half, x: eps0, name: ../up}]", "name: use letters"),
        ("[{show: t_half, x: eps0}, {show: t_half, x: eps0}]", "number 2: two figures"),
    ],
)
def test_bad_figures_are_refused_with_the_sweep(tmp_path, figures, words):
    with pytest.raises(InputError, match=words):
        load(sweep(tmp_path, figures))


@pytest.mark.slow
def test_they_come_first_and_a_change_only_redraws(tmp_path, monkeypatch):
    root = tmp_path / "out"
    assert fill(sweep(tmp_path), root) == 2
    figures = "[{show: my.py:twice, x: eps0}, {show: ends_middle, x: eps0}, "
    path = sweep(tmp_path, figures + "{show: ends_last, x: eps0, name: time_course}]")
    before = planned(sweep(tmp_path / "bare"), root)[1].ledger.state
    assert planned(path, root)[1].ledger.state != before
    assert fill(path, root) == 0

    (tmp_path / "my.py").unlink()  # the folder has its own copy
    monkeypatch.setattr("semdyn.figures.report.FIGURES", [time_course])
    with pytest.warns(FigureWarning, match="no variable ends_middle"):
        publish(open_summary(root), open_trajectories(root), Store(root))
    page = (root / "report.html").read_text()
    shown = ["twice-eps0", "time_course", "time_course-automatic"]
    assert re.findall('<figure id="(.*?)"', page) == shown
    assert "2 * runs" not in str(open_summary(root).attrs)


def test_editing_a_figures_function_changes_what_is_published(tmp_path):
    path = sweep(tmp_path, "[{show: view.py:shown, x: eps0}]")
    states, ids = set(), set()
    for factor in 2, 3:
        write(tmp_path, f"def shown(runs):\n    return {factor} * runs.t_half", "view.py")
        ledger = planned(path, tmp_path / "out")[1].ledger
        states.add(ledger.state)
        ids.add(tuple(point.id for point in ledger.sweep.points))
    assert (len(states), len(ids)) == (2, 1)
