"""The page as Python writes it: its size, what it leaves out, and where it may be written."""

import base64
import re
import zlib

import numpy as np
import pytest
from driving import call_here

import semdyn
from semdyn.explorer.opening import opening_view
from semdyn.explorer.thinning import packed
from semdyn.figures import Results


def unpacked(text, width):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(width, -1)
    return np.pad(planes.T, [(0, 0), (0, 8 - width)]).copy().view(">f8").ravel()


def test_packed_numbers_are_exact_or_keep_six_digits_at_any_size():
    rng = np.random.default_rng(0)
    numbers = np.append(rng.normal(size=2000) * 10.0 ** rng.uniform(-300, 300, 2000), [0, np.nan])
    np.testing.assert_array_equal(unpacked(packed(numbers, 8), 8), numbers)
    np.testing.assert_allclose(unpacked(packed(numbers, 4), 4), numbers, rtol=5e-7)
    assert np.isnan(unpacked(packed(np.array([np.inf, -np.nan]), 4), 4)).all()


@pytest.mark.slow
def test_a_smaller_page_leaves_out_more_in_the_stated_order(sweeps):
    runs = semdyn.simulate(sweeps / "flow.yaml", network={"eps0": 1e-4, "init": "gaussian"})
    sizes = {"eps0": 16, "seed": 8, "snapshot": 64}
    runs = runs[["status", "t_half", "time", "loss"]].drop_vars("eps0").expand_dims("eps0")
    runs = runs.isel({dim: [0] * size for dim, size in sizes.items()})
    runs = runs.assign_coords({dim: np.arange(size) for dim, size in sizes.items()})
    runs["loss"] = runs.loss.copy(data=np.random.default_rng(0).random(runs.loss.shape))

    order = ["4 of the 8 seeds", "six digits", "single seeds are left", "snapshots", "of eps0"]
    first_said = {}
    page = semdyn.explore(runs)
    assert page.omissions == ()
    for step in range(20):
        limit = len(page.html.encode()) - 1
        page = semdyn.explore(runs, max_mb=limit / 1e6)
        assert len(page.html.encode()) <= limit
        for words in order:
            if words in " ".join(page.omissions):
                first_said.setdefault(words, step)
        if order[-1] in first_said:
            break
    steps = [first_said[words] for words in order]
    assert steps == sorted(set(steps))


def test_the_command_writes_a_page_and_replaces_only_its_own(sweeps, tmp_path):
    said = call_here(tmp_path, "explore", sweeps / "flow")
    assert re.fullmatch(r"flow.html: 2.\d MB. Open it in a browser.\n", said.stdout)
    call_here(tmp_path, "explore", sweeps / "other", "--to", "flow.html")
    assert "<title>other</title>" in (tmp_path / "flow.html").read_text()

    (tmp_path / "mine.html").write_text("<html>mine</html>")
    said = call_here(tmp_path, "explore", sweeps / "flow", "--to", "mine.html", expect=2)
    assert "not semdyn's own output" in said.stderr
    assert (tmp_path / "mine.html").read_text() == "<html>mine</html>"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flow", "--to", "page.png"], "--to: page.png: name a file that ends in .html."),
        (["flow", "--to", "flow/report.html"], "belongs to the sweep"),
        (["flow", "--max-mb", "1"], "--max-mb: not even one variable fits into 1 MB"),
        (["absent"], "absent holds no sweep"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(sweeps, arguments, message):
    before = set(sweeps.rglob("*"))
    assert message in call_here(sweeps, "explore", *arguments, expect=2).stderr
    assert set(sweeps.rglob("*")) == before


def test_phases_open_on_a_variable_that_a_later_phase_still_changes():
    runs = semdyn.simulate(
        data={"model": "four_items"},
        train={"algorithm": "gd", "learning_rate": 0.05, "epochs": 200},
        record={"snapshots": 5},
        phases={"learn": {}, "cut": {"lesion_units": [0.25, 0.5], "epochs": 20}},
    )
    means = {name: runs[name].mean("seed") for name in ("t_half", "final_loss")}
    assert opening_view([Results(runs, runs)], means)["show"] == "final_loss"
