import numpy as np
import pytest
from driving import fill, planned, results, write
from numpy.testing import assert_allclose

import semdyn
from semdyn.store.failures import read_failures

CODE = """
import numpy as np
from semdyn.data import Table

def noisy(rng, n_items=3, noise=0.1, label="a", scale=1):
    if noise > 1:
        raise ValueError("too noisy")
    return Table(scale * np.eye(n_items, 5) + noise * rng.normal(size=(n_items, 5)),
                 item_names=[f"{label}{i}" for i in range(n_items)])

def norms(w1, table, seed, power=1):
    if seed == 2:
        raise ZeroDivisionError("unlucky")
    return {"first": ("snapshot", (w1**2).sum((1, 2)) ** power), "rows": table.sum(1)}

def last(loss):
    return loss[-1]

def unseeded():
    return np.random.default_rng().random((2, 2))

def needs(size):
    return np.eye(size)

def clash(hidden=1):
    return np.eye(2)

def flat():
    return np.ones(3)

def forgot(loss):
    pass
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, CODE, "mine.py")
    return tmp_path


def test_parameters_of_models_and_measures_are_swept(folder):
    result = semdyn.simulate(
        write(folder, """
        data: {model: mine.py:noisy, noise: [0, 0.1], label: 007, scale: 2}
        record: {snapshots: 4, extra: [{mine.py:norms: {power: [1, 2]}}, mine.py:last, weights]}
        seeds: 2
        """)
    )  # fmt: skip
    assert result.status.dims == ("noise", "power", "seed")
    assert_allclose(result.singular_value.sel(noise=0), 2)
    assert_allclose(result["last"], result.final_loss)
    assert_allclose(result.norms_first, (result.w1**2).sum(["unit", "item"]) ** result.power)
    assert_allclose(result.norms_rows, result.table.sum("feature"))
    assert result.item_name.values.tolist() == ["0070", "0071", "0072"]
    tables = result.table.sel(noise=0.1, power=1).values
    assert not np.array_equal(tables[0], tables[1])


def test_an_exception_fails_its_own_runs_and_no_others(folder, capsys):
    path = write(
        folder,
        "data: {model: mine.py:noisy, noise: [0.1, 2]}\nrecord: {extra: [mine.py:norms]}\nseeds: 3",
    )
    fill(path, folder / "r")
    assert results(folder / "r").status.values.tolist() == [[0, 0, 3], [3, 3, 3]]
    store, plan = planned(path, folder / "r")
    errors = {failure.error for failure in read_failures(store)}
    assert errors == {"ValueError: too noisy", "ZeroDivisionError: unlucky"}
    assert 'raise ValueError("too noisy")' in capsys.readouterr().out
    assert plan.todo == 4


def test_the_source_is_part_of_the_id_and_is_frozen(folder):
    path = write(folder, "data: {model: mine.py:noisy}\nrecord: {extra: [mine.py:last]}")
    assert [fill(path, folder / "r"), fill(path, folder / "r", ["noise=0.1"])] == [1, 0]
    (folder / "mine.py").write_bytes(CODE.replace("\n", "\r\n").encode())
    assert fill(path, folder / "r") == 0
    write(folder, CODE.replace("loss[-1]", "loss[0]"), "mine.py")
    assert fill(path, folder / "r") == 1
    assert results(folder / "r")["last"] > 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("data: {model: gone.py:f}", "No such file"),
        ("data: {model: mine.py}", "name the function"),
        ("data: {model: mine.py:noisey}", "Did you mean noisy"),
        ("data: {model: mine.py:noisy, nois: 1}", "data.nois.*Did you mean noise"),
        ("data: {model: mine.py:unseeded}", "rng"),
        ("data: {model: mine.py:needs}", "needs size"),
        ("data: {model: mine.py:clash, hidden: 2}", "Rename"),
        ("data: {model: broken.py:f}", "line 2: SyntaxError"),
        ("data: {model: lonely.py:f}", "line 1: ModuleNotFoundError.*installed packages"),
        ("data: {model: four_items}\nrecord: {extra: [mine.py:needs]}", "needs size"),
    ],
)
def test_mistakes_are_refused_before_any_job(folder, text, words):
    write(folder, "x = 1\ndef f(:\n", "broken.py")
    write(folder, "import mine\n", "lonely.py")
    with pytest.raises(semdyn.InputError, match=words):
        semdyn.simulate(write(folder, text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("data: {model: mine.py:flat}", "a row per item"),
        ("data: {model: four_items}\nrecord: {extra: [mine.py:forgot]}", "forgot = None"),
    ],
)
def test_a_result_of_the_wrong_form_fails_the_run_and_says_why(folder, capsys, text, words):
    assert semdyn.simulate(write(folder, text)).status.item() == 3
    assert words in capsys.readouterr().out


def test_an_awkward_measure_costs_nothing_else(folder):
    code = """
import numpy as np
def t(loss, seed):
    return {"max": np.ones(10**15) if seed == 2 else 2.0, "form": np.ones((2,) * seed)}
"""
    write(folder, code, "awkward.py")
    path = write(folder, "data: {model: four_items}\nrecord: {extra: [awkward.py:t]}\nseeds: 3")
    fill(path, folder / "r")
    with pytest.warns(UserWarning, match="t_form is left out"):
        summary = semdyn.open_summary(folder / "r")
    assert summary.status.values.tolist() == [0, 0, 3]
    assert summary.t_max_measure[0] == 2 != summary.t_max


def test_a_data_frame_keeps_its_names(folder):
    code = (
        "import pandas\ndef f():\n    return pandas.DataFrame({'flies': {'canary': 1, 'oak': 0}})"
    )
    write(folder, code, "frame.py")
    result = semdyn.simulate(write(folder, "data: {model: frame.py:f}\nrecord: {extra: [weights]}"))
    assert result.table.sel(item_name="canary", feature_name="flies") == 1
