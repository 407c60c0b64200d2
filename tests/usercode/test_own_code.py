import numpy as np
import pytest
from driving import fill, planned, results, write
from numpy.testing import assert_allclose

import semdyn
from semdyn.cli.status import describe
from semdyn.controller.status import SweepStatus
from semdyn.store.job_records import read_failures
from semdyn.sweep.expansion import load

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
    assert results(folder / "r").status.values.tolist() == [[0, 0, 0], [3, 3, 3]]
    store, plan = planned(path, folder / "r")
    errors = {failure.error for failure in read_failures(store)}
    lines = {word: CODE[: CODE.index(word)].count("\n") + 1 for word in ("too noisy", "unlucky")}
    assert errors == {
        f"ValueError: too noisy (mine.py, line {lines['too noisy']})",
        f"ZeroDivisionError: unlucky (mine.py, line {lines['unlucky']})",
    }
    assert "`run` or `submit` the sweep file again" in describe(SweepStatus.read(store))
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
    write(folder, "import nowhere\n", "lonely.py")
    with pytest.raises(semdyn.InputError, match=words):
        semdyn.simulate(write(folder, text))


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("data: {model: mine.py:flat}", 3, "a row per item"),
        ("data: {model: four_items}\nrecord: {extra: [mine.py:forgot]}", 0, "forgot = None"),
    ],
)
def test_a_result_of_the_wrong_form_fails_and_says_why(folder, capsys, text, status, words):
    assert semdyn.simulate(write(folder, text)).status.item() == status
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
    assert summary.status.values.tolist() == [0, 0, 0]
    assert np.isnan(summary.t_max_measure[2])
    assert summary.t_max_measure[0] == 2 != summary.t_max


def test_a_data_frame_keeps_its_names(folder):
    code = (
        "import pandas\ndef f():\n    return pandas.DataFrame({'flies': {'canary': 1, 'oak': 0}})"
    )
    write(folder, code, "frame.py")
    result = semdyn.simulate(write(folder, "data: {model: frame.py:f}\nrecord: {extra: [weights]}"))
    assert result.table.sel(item_name="canary", feature_name="flies") == 1


NETWORK = """
import numpy as np
from semdyn.data import Table

def related(snr=2, size=3):
    items, relations = np.repeat(np.eye(size), 2, 0), np.tile(np.eye(2), (size, 1))
    return Table(snr * np.eye(2 * size, 4), inputs=items, context=relations, groups=[[*"aaaabb"]])

def by_hand(weights, biases, inputs, context, forward, table, frequencies, observed, groups):
    first = np.tanh(inputs @ weights[0].T + biases[0])
    second = np.tanh(np.hstack([first, context]) @ weights[1].T + biases[1])
    output = second @ weights[2].T + biases[2]
    gaps = [forward() - output, forward(inputs[3], context[3]) - output[3],
            forward(inputs[::-1], layer=1) - first[::-1]]
    loss = frequencies @ (observed * (output - table) ** 2).sum(1) / 2
    return {"loss": loss, "gap": max(abs(gap).max() for gap in gaps), "b": groups["b"].sum()}

def course(weights_over_time, biases_over_time, forward_over_time, table, frequencies, observed):
    errors = (observed * (forward_over_time() - table) ** 2).sum(2) / 2
    norm = sum((w**2).sum((1, 2)) for w in weights_over_time)
    return {"loss": ("snapshot", errors @ frequencies), "norm": ("snapshot", norm),
            "bias": (("snapshot", "feature"), biases_over_time[-1])}

def told(keys):
    return {name: keys[name] for name in ("snr", "size", "zipf", "depth", "t_max", "n_items")}

def margin(loss, snr=1):
    return snr

def older(loss, inputs, weights=3, keys="abc"):
    return inputs * weights + len(keys)

def test_loss(loss):
    return -loss[-1]
"""


def test_a_measure_gets_every_layer_a_forward_pass_and_the_keys(folder):
    write(folder, NETWORK, "net.py")
    result = semdyn.simulate(
        write(folder, """
        data: {model: net.py:related, snr: [2, 5], zipf: 1, holdout: 0.2}
        network: {depth: 3, hidden: {1: 2, 2: 4}, activation: tanh, bias: true, init_std: 0.3}
        train: {algorithm: gd, learning_rate: 0.02, epochs: 50}
        record:
          snapshots: 4
          extra: [net.py:by_hand, net.py:course, net.py:told, weight_norm, weights]
        """)
    ).isel(seed=0)  # fmt: skip
    assert_allclose(result.by_hand_loss, result.final_loss)
    assert (result.by_hand_gap < 1e-14).all() and (result.by_hand_b == 4 + 5).all()
    assert_allclose(result.course_loss, result.loss)
    assert_allclose(result.course_norm, result.weight_norm)
    assert_allclose(result.course_bias, result.b_output)
    told = {name: result[f"told_{name}"].values.tolist() for name in ("snr", "size", "t_max")}
    assert told == {"snr": [2, 5], "size": [3, 3], "t_max": [1, 1]}


def test_a_measure_needs_only_the_weights_that_it_names(folder):
    write(folder, NETWORK, "net.py")
    extra = "[net.py:by_hand, net.py:course, {net.py:older: {inputs: 2}}, net.py:told]"
    path = write(folder, f"data: {{model: four_items}}\nrecord: {{extra: {extra}}}")
    assert load(path).points[0].reads == ["final", "snapshots", "none", "none"]


def test_a_parameter_with_a_value_of_its_own_is_not_supplied(folder):
    write(folder, NETWORK, "net.py")
    text = "data: {model: four_items}\nrecord: {extra: [{net.py:older: {inputs: [1, 2]}}]}"
    assert semdyn.simulate(write(folder, text)).older.values.ravel().tolist() == [6, 9]


def test_a_default_named_like_a_key_is_noted_once(folder, recwarn):
    write(folder, NETWORK, "net.py")
    data = "data: {model: net.py:related, snr: [2, 5]}\nnetwork: {depth: 3}\n"
    load(write(folder, data + "record: {extra: [{net.py:margin: {snr: 1}}]}"))
    assert not recwarn
    load(write(folder, data + "record: {extra: [net.py:margin]}"))
    (note,) = recwarn
    assert "net.py:margin keeps its own snr=1, whatever data.snr is" in str(note.message)
    assert "keys['snr']" in str(note.message)


def test_an_own_measure_keeps_a_name_that_a_built_in_one_has_too(folder):
    text = "data: {model: four_items, holdout: 0.2}\nrecord: {extra: [net.py:test_loss]}"
    for sign in "-+":  # the second time from what is stored
        write(folder, NETWORK.replace("-loss", f"{sign}loss"), "net.py")
        fill(write(folder, text), folder / "r")
        summary = results(folder / "r")
        assert summary.test_loss == float(f"{sign}1") * summary.final_loss
        assert summary.least_test_loss > 0
