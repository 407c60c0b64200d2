"""The files: figures, their removal, and the report."""

import base64
import html
import json
import re
import shutil
from unittest import mock

import matplotlib as mpl
import numpy as np
import pytest
from ruamel.yaml import YAML

from semdyn.figures import FigureWarning, Plot, panels, registry, save_plots, style
from semdyn.figures.report import publish
from semdyn.store.folder import Store

pytestmark = pytest.mark.filterwarnings("error")

HOSTILE = r"_crème <script>$\frac{a$ & co"


def published(dataset, folder, *makers):
    """With only some makers: rendering is what takes the time."""
    store = Store(folder)
    lazy = dataset[[name for name in dataset if "snapshot" in dataset[name].dims]].chunk()
    with mock.patch("semdyn.figures.report.FIGURES", makers or registry.FIGURES):
        paths, _ = publish(dataset.drop_dims("snapshot"), lazy, store)
    return paths, store.report.read_text(encoding="utf-8")


def counts(page):
    return {k: int(n) for k, n in re.findall(r'<td>([a-z ]+)</td><td class="number">(\d+)', page)}


@pytest.mark.slow
def test_report_embeds_the_files_and_the_sweep(starts, tmp_path):
    dataset = starts.copy(deep=True)
    dataset["converged"][0, 0, 0, :2] = False
    dataset["status"][1, 1, 1] = [1, 2, 4]
    dataset["converged"][1, 1, 1] = False
    dataset.attrs["remarks"] = "A job fell back to torch."
    paths, page = published(dataset, tmp_path, registry.transition, registry.status)

    assert set(paths) == {path for path in tmp_path.rglob("*") if path.is_file()}
    images = [path for path in paths if path.suffix == ".png"]
    assert [path.stem for path in images] == ["transition", "status"]
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in images)
    embedded = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    assert [base64.b64decode(text) for text in embedded] == [path.read_bytes() for path in images]
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )

    expected = {"done": 33, "not converged": 2, "missing": 1, "diverged": 1, "failed": 0}
    assert expected.items() <= counts(page).items()
    assert "no result for 1 of 35 runs" in page and "A job fell back to torch." in page
    shown = html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])
    assert YAML(typ="safe").load(shown) == json.loads(dataset.attrs["sweep"])
    assert dataset.attrs["torch_version"] in html.unescape(page)


@pytest.mark.slow
def test_a_sweep_that_failed_loses_its_old_figures_but_not_the_users(single, tmp_path):
    published(single, tmp_path, registry.profiles)
    figures = tmp_path / "figures"
    shutil.copy(figures / "by_mode.png", figures / "keep.png")
    (figures / "mine.pdf").write_text("a user's own")

    failed = single.map(lambda v: v * np.nan if v.dtype == float else v, keep_attrs=True)
    _, page = published(failed.assign(status=single["status"] + 3), tmp_path)
    names = {path.name for path in figures.iterdir()}
    assert names == {"status.png", "status.pdf", "keep.png", "mine.pdf"}
    assert counts(page)["failed"] == 1


@pytest.mark.slow
def test_users_text_stays_text(single, tmp_path, monkeypatch):
    dataset = single.expand_dims(path=[HOSTILE[:22], "$b$"])
    dataset["cost"] = dataset["final_loss"].assign_attrs(long_name=HOSTILE, units="$")
    dataset.attrs["sweep"] = json.dumps({"name": HOSTILE, "data": {"path": HOSTILE}})
    monkeypatch.setitem(mpl.rcParams, "text.usetex", True)  # as a user's matplotlibrc may
    # As mathtext, the label would not parse.
    paths, page = published(dataset, tmp_path, registry.further_measures, registry.profiles)
    assert tmp_path / "figures" / "further_by_path.pdf" in paths
    assert "<script>" not in page
    assert f"<h1>{html.escape(HOSTILE)}</h1>" in page


def test_a_broken_figure_costs_only_itself(single, tmp_path):
    def broken(results):
        raise ValueError("no such thing")

    with pytest.warns(FigureWarning, match="no such thing"):
        paths, page = published(single, tmp_path, broken, registry.profiles)
    assert [path.name for path in paths] == ["by_mode.png", "by_mode.pdf", "report.html"]
    assert "The figure broken could not be drawn" in page


@pytest.mark.slow
def test_plain_axes_get_readable_ticks_and_files_are_reproducible(tmp_path):
    def plot():
        with style():
            figure, (axes,) = panels(1)
            axes.semilogx([1e-8, 1e-4], [0, 4e-6])
        return Plot("../a b", "Title", "Caption.", figure)

    first = plot()
    paths = save_plots([first], tmp_path)
    assert [path.parent for path in paths] == [tmp_path] * 2
    assert "10⁻⁶" in [text.get_text() for text in first.figure.axes[0].get_xticklabels()]
    assert "2×10⁻⁶" in [text.get_text() for text in first.figure.axes[0].get_yticklabels()]
    assert [path.read_bytes() for path in paths] == list(plot().files.values())
