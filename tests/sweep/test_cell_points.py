"""A large grid is checked by several processes, with progress, to the same points."""

import pytest
from driving import TINY, write

from semdyn import InputError
from semdyn.sweep import cell_points
from semdyn.sweep.expansion import load

VARIED = """
data: {model: [table, four_items], path: t.csv}
network: {depth: [1, 2], hidden: [2, 3]}
train: {algorithm: gd, epochs: 5}
record: {extra: [weights, own.py:last]}
phases: {first: {}, later: {optimizer: [plain, adam]}}
exclude: [{model: table, depth: 1}]
"""


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(cell_points, "MANY_CELLS", 1)
    monkeypatch.setattr(cell_points, "CELLS_PER_TASK", 3)


@pytest.mark.slow
def test_workers_give_the_sweep_of_one_process(tmp_path, small_tasks):
    write(tmp_path, "item,a,b\ncat,1,0\nowl,1,2\n", "t.csv")
    write(tmp_path, "def last(loss):\n    return loss[-1]\n", "own.py")
    alone, together = (load(write(tmp_path, VARIED), workers=n) for n in (1, 2))
    assert repr(together.to_json()) == repr(alone.to_json())
    for one, other in zip(alone.points, together.points, strict=True):
        assert one.layout == other.layout
        assert other.build_measures(other.build_model()) == one.build_measures(one.build_model())


@pytest.mark.slow
def test_a_worker_names_the_first_cell_at_fault(tmp_path, small_tasks):
    settings = ["algorithm=gd", "learning_rate=[0.1, 0.2, 0.3, 0.35, 0.4, 0.5, 0.6]"]
    with pytest.raises(InputError, match=r"train.learning_rate: 0.4 is an unstable(.|\n)*exclude"):
        load(write(tmp_path, TINY), settings, workers=2)


def test_only_a_slow_check_shows_its_progress(tmp_path, monkeypatch, capsys):
    load(path := write(tmp_path, TINY))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(cell_points, "QUIET_SECONDS", 1e-9)
    monkeypatch.setattr(cell_points, "LOG_SECONDS", 0)
    load(path)
    assert "1/2" in capsys.readouterr().err
