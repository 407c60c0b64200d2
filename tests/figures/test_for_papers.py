"""Nothing is hidden in silence, and a figure's clock, ages, size and labels are the user's."""

import io

import numpy as np
import pytest
import xarray as xr
from driving import fill, write
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import pdist

import semdyn
from semdyn import InputError, plot
from semdyn.cli import main
from semdyn.controller import rules
from semdyn.figures import FigureWarning, Results, style
from semdyn.figures.representations import _joint_name, dendrograms
from semdyn.store.folder import Store
from semdyn.sweep.expansion import load

pytestmark = pytest.mark.filterwarnings("error")

DEEP = {"depth": 2, "init": "gaussian"}
LESION = """
data: {model: four_items}
network: {hidden: 8, activation: sigmoid, init_std: 0.1}
train: {algorithm: gd, learning_rate: 0.05, epochs: 400}
record: {extra: [representations], snapshots: 21}
phases:
  learn: {}
  damage: {lesion_units: 0.5, epochs: 0}
  again: {learning_rate: 0.01, epochs: 100}
seeds: 2
"""


def marks(axes, kind):
    return [artist for artist in axes.get_children() if artist.get_gid() == kind]


def legend(drawn):
    return [text.get_text() for text in drawn.figure.legends[0].get_texts()]


def pixels(path):
    with Image.open(path) as image:
        return image.size


def titles(drawn):
    return [axes.get_title() for axes in drawn.figure.axes]


@pytest.fixture(scope="module")
def lesioned(tmp_path_factory):
    return semdyn.simulate(write(tmp_path_factory.mktemp("lesion"), LESION))


def with_losses(starts, *curves, theory=np.nan):
    """One loss for each value of eps0, at the times 0 to 39."""
    runs = starts.sel(DEEP).sortby("eps0")
    zero = xr.zeros_like(runs.loss)
    loss = xr.DataArray([np.broadcast_to(c, 40) for c in curves], dims=("eps0", "snapshot"))
    return runs.assign(time=zero + np.arange(40), loss=zero + loss, loss_theory=zero + theory)


def test_a_curve_that_falls_before_the_first_snapshot_is_in_the_panel_with_its_start(starts):
    curves = [np.append(600, np.full(39, level)) for level in (1e-14, 1e-7, 1e-5)]
    drawn = plot(
        with_losses(starts, *curves), "loss", "time", by="eps0", xscale="log", yscale="log"
    )
    (axes,) = drawn.figure.axes
    assert axes.get_ylim()[0] < 1e-14 and axes.get_ylim()[1] > 600
    assert [mark.get_ydata()[0] for mark in marks(axes, "start")] == [600] * 3
    assert legend(drawn)[-1] == "at the start" and "t_first" in drawn.caption
    linear = plot(with_losses(starts, *curves), "loss", "time", by="eps0", xscale="log")
    assert linear.figure.axes[0].get_ylim()[1] > 600


def test_what_a_log_scale_cannot_show_is_marked_or_is_not_in_the_legend(starts):
    runs = with_losses(starts, 0, np.nan, np.geomspace(1, 1e-39, 40), theory=0)
    drawn = plot(runs, "loss", "time", by="eps0", yscale="log")
    zero, falling = marks(drawn.figure.axes[0], "outside")
    assert zero.get_xdata().min() == 0 and falling.get_xdata().min() > 12
    assert legend(drawn) == ["ε₀ = 10⁻¹⁶", "ε₀ = 10⁻⁴", "off the scale"]
    assert "theory is off the scale" in drawn.caption and "No closed form" not in drawn.caption
    assert "nothing to draw for ε₀ = 10⁻⁸" in drawn.caption
    assert "theory" in legend(plot(runs, "loss", "time", by="eps0"))


def test_points_and_cells_that_a_log_scale_cannot_show_are_noted(starts):
    runs = starts.assign(t_half=starts.t_half.where(starts.eps0 != 1e-8, -1))
    drawn = plot(runs, "t_half", "eps0", yscale="log", where=DEEP)
    assert list(marks(drawn.figure.axes[0], "outside")[0].get_xdata()) == [1e-8]
    assert "not above 0 are grey" in plot(runs, "t_half", "eps0", y="depth", yscale="log").caption
    assert "no place on the horizontal" in plot(starts, "t_half", "seed", xscale="log").caption


def test_a_curve_under_another_is_wider_and_a_lone_value_is_a_dot(starts):
    lone = np.where(np.arange(40) == 7, 0.5, np.nan)
    drawn = plot(with_losses(starts, np.arange(40), np.arange(40), lone), "loss", "time", by="eps0")
    under, over, dot = marks(drawn.figure.axes[0], "measured")
    assert under.get_linewidth() > over.get_linewidth() + 1 and "coincide" in drawn.caption
    assert dot.get_marker() == "o" and np.flatnonzero(dot.get_markevery()).tolist() == [7]


@pytest.mark.parametrize("seed", range(6))
def test_each_entry_of_a_legend_colours_some_pixel(starts, seed):
    rng = np.random.default_rng(seed)
    choices = [0, -1, 1e-30, 1, 1, np.geomspace(1, 1e-20, 40), np.nan]
    curves = [1, *(choices[index] for index in rng.integers(len(choices), size=2))]
    options = {"yscale": ["log", "linear"][seed % 2], "ylim": [0.5, 2] if seed > 3 else None}
    drawn = plot(with_losses(starts, *curves), "loss", "time", by="eps0", size=[3, 2], **options)
    image = np.asarray(Image.open(io.BytesIO(drawn._repr_png_())).convert("RGB")).astype(int)
    left, bottom, right, top = drawn.figure.axes[0].bbox.extents.astype(int)
    panel = image[::-1][bottom:top, left:right]
    handles = [h for h in drawn.figure.legends[0].legend_handles if "ε₀" in h.get_label()]
    assert len(handles) == sum(not np.isnan(curve).all() for curve in curves)
    for handle in handles:
        colour = list(bytes.fromhex(handle.get_color()[1:]))
        assert (np.abs(panel - colour).max(axis=-1) < 30).any()


def test_epochs_run_on_through_phases_of_any_rate(lesioned):
    drawn = plot(lesioned, "loss", "epoch")
    epochs = [*range(0, 401, 20), 400, *range(400, 501, 5)]
    loss = lesioned.loss.mean("seed").values
    (line,) = marks(drawn.figure.axes[0], "measured")
    assert_allclose(line.get_data(), [epochs, [*loss[0], loss[1, -1], *loss[2]]])
    assert list(drawn.table.epoch) == epochs and drawn.figure.axes[0].get_xlabel() == "epoch"
    assert plot(lesioned, "loss", "epoch", where="phase=again").table.epoch.max() == 100


def test_the_flow_has_no_epochs(starts):
    with pytest.raises(InputError, match="only gd and sgd have epochs"):
        plot(starts, "loss", "epoch")
    train = {"algorithm": ["flow", "gd"], "t_max": 1}
    both = semdyn.simulate(data={"model": "four_items"}, train=train, record={"snapshots": 3})
    with pytest.raises(InputError, match="follow the flow"):
        plot(both, "loss", "epoch", by="algorithm")


def test_the_automatic_dendrogram_shows_learning_and_then_the_lesion(lesioned):
    with style():
        (drawn,) = dendrograms(Results(lesioned, lesioned))
    *early, learned, damaged, again = titles(drawn)
    assert [learned, damaged, again] == [
        "learn, epoch 400",
        "damage, epoch 400",
        "again, epoch 500",
    ]
    assert len(set(early)) == 2 and all(title.startswith("learn") for title in early)


def test_dendrograms_at_chosen_ages(lesioned):
    drawn = plot(lesioned, "dendrogram", ages=[103, "damage", 450], where={"seed": 1})
    assert titles(drawn) == ["learn, epoch 100", "damage, epoch 400", "again, epoch 450"]
    for number, (phase, snapshot) in enumerate([(0, 5), (1, 20), (2, 10)]):
        distances = pdist(lesioned.representation.values[phase, 1, snapshot].T)
        assert_allclose(drawn.table.query(f"panel == {number + 1}").distance, distances)
        first_link = min(max(link.get_xdata()) for link in marks(drawn.figure.axes[number], "link"))
        assert first_link == pytest.approx(distances.min())
    assert titles(plot(lesioned, "dendrogram", "time", ages=5)) == ["learn, t = 5 τ"]


def test_paths_end_at_chosen_ages(lesioned):
    drawn = plot(lesioned, "mds_paths", ages="100,end", panels="seed", where="phase=learn")
    assert titles(drawn)[2] == "seed 1, learn, epoch 100"
    salmon = marks(drawn.figure.axes[2], "path")[1]
    assert_allclose(salmon.get_xydata(), lesioned.mds_path.values[0, 1, :6, 1])
    rows = drawn.table.query("panel == 3 and item == 'salmon'")
    assert_allclose(rows[["mds_1", "mds_2"]], salmon.get_xydata())


def test_merged_leaves_are_named_by_what_tells_them_from_the_rest():
    names = [
        f"{item} from {context}" for item in ("Pine", "Oak", "Cod") for context in ("Is", "Has")
    ]
    assert _joint_name(names, np.isin(range(6), [0, 1])) == "Pine"
    assert _joint_name(names, np.isin(range(6), [1, 3])) == "Pine from Has + 1 more"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"show": "dendrogram", "ages": 900}, "no epoch 900. Use ages from 0 to 500"),
        ({"show": "dendrogram", "ages": "dammage"}, "Did you mean damage"),
        ({"show": "dendrogram", "x": "seed"}, "unit of the ages"),
        ({"show": "mds_paths", "by": "seed"}, "by: does not apply"),
        ({"show": "loss,dendrogram", "x": "time"}, "a figure of its own"),
        ({"show": "loss", "x": "time", "ages": 3}, "ages: is for"),
        ({"show": "loss", "x": "epohc"}, "Did you mean epoch"),
        ({"show": "loss", "x": "seed", "by": "epoch"}, "epoch can only be x"),
        ({"show": "final_loss", "x": "epoch"}, "along epoch. Choose from phase"),
        ({"show": "loss", "x": "time", "size": 900}, "size: 900 is out of range"),
        ({"show": "loss", "x": "time", "xlabel": r"$\frac{a$"}, "xlabel: cannot read the maths"),
        ({"show": "loss", "x": "time", "ylabel": ["a", "b"]}, "one for each variable"),
        ({"show": "loss", "x": "time", "yscale": "log", "ylim": "0,1"}, "above 0"),
    ],
)
def test_bad_options_get_a_message(lesioned, options, words):
    with pytest.raises(InputError, match=words):
        plot(lesioned, **options)


def is_maths(text):
    return text._preprocess_math(text.get_text())[1]


def test_size_labels_and_limits(starts):
    labels = {"xlabel": "$1-p$", "ylabel": ["a, b", "$c$"], "legend": ["$L=1$"]}
    drawn = plot(starts, "t_half,t_tot", "eps0", by="depth", size=(3.4, 2), ylim=(0, 50), **labels)
    assert Image.open(io.BytesIO(drawn._repr_png_())).size == (680, 400)
    left, right = drawn.figure.axes
    assert (left.get_ylabel(), right.get_ylabel(), right.get_ylim()) == ("a, b", "$c$", (0, 50))
    assert is_maths(left.xaxis.label) and legend(drawn)[:2] == ["$L=1$", "deep (depth 2)"]
    assert is_maths(drawn.figure.legends[0].get_texts()[0])
    cells = plot(starts, "t_half", "eps0", y="depth", barlabel="$t$")
    assert cells.figure.axes[1].get_ylabel() == "$t$"


def test_later_labels_are_maths_and_names_stay_text(starts, tmp_path):
    name = r"$\frac{a$ \$"
    runs = starts.assign(cost=starts.final_loss.assign_attrs(long_name=name, units=""))
    drawn = plot({name: runs, "$b$": runs}, "cost", "eps0", to=tmp_path / "a.svg")
    (axes,) = drawn.figure.axes
    for text in (axes.yaxis.label, drawn.figure.legends[0].get_texts()[0]):
        assert text._preprocess_math(text.get_text()) == (name, False)
    axes.set_xlabel("$1-p$\n\n\n\nat the edge")
    axes.set_title("$x^2$")
    assert is_maths(axes.xaxis.label) and is_maths(axes.title)
    drawn.save(tmp_path / "b.png")
    below = drawn.figure.legends[0].get_window_extent().y1
    assert axes.xaxis.label.get_window_extent().y0 > below  # it was laid out again


def test_each_compared_sweep_shows_the_values_that_it_has(starts):
    sweeps = {"all": starts, "few": starts.isel(eps0=[0, 1]), "one": starts.isel(eps0=0)}

    def shown(values):
        drawn = plot(sweeps, "t_half", "depth", by="eps0", where={"eps0": values})
        return drawn.table.groupby("sweep").eps0.agg(set).to_dict(), drawn.caption

    assert shown([1e-4, 1e-8])[0] == {"all": {1e-4, 1e-8}, "few": {1e-4}, "one": {1e-4}}
    found, caption = shown(1e-8)
    assert found == {"all": {1e-8}, "one": {1e-4}} and caption.endswith("no such points: few.")
    with pytest.raises(InputError, match=r"has no 0\.5"):
        shown([1e-4, 0.5])


def test_a_sweep_file_lists_them_and_the_terminal_agrees_with_the_report(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("semdyn.figures.report.FIGURES", [])
    figures = """figures:
  - {show: dendrogram, ages: [100, damage], size: [4, 2]}
  - {show: loss, x: epoch, ylabel: '$\\frac{$'}
"""
    fill(write(tmp_path, LESION + figures), tmp_path / "out")
    store = Store(tmp_path / "out")
    rules.summarise(store, 1)
    with pytest.warns(FigureWarning):
        rules.draw(store)
    assert pixels(store.figures / "dendrogram.png") == (800, 400)
    assert '<td>done</td><td class="number">2<' in store.report.read_text()
    assert main(["status", "out"]) == 0
    text = capsys.readouterr().out
    assert "2 of 2 runs done" in text and "The figure loss-epoch could not be drawn: ylabel" in text

    command = ["plot", "out", "--show", "loss", "--x", "epoch", "--size", "3,2", "--xlabel", "$k$"]
    assert main(command) == 0 and pixels("loss-epoch.png") == (600, 400)
    with pytest.raises(InputError, match="Add representations"):
        load(write(tmp_path, "data: {model: four_items}\nfigures: [{show: mds_paths}]"))


def test_the_caption_says_that_a_panel_has_no_run_yet():
    runs = semdyn.simulate(data={"model": "four_items"}, network={"eps0": [1e-4, 1e-8]})
    assert "left out" not in plot(runs, "t_half", "mode", panels="eps0").caption
    runs["status"] = runs.status.where(runs.eps0 == 1e-4, 1)
    caption = plot(runs, "t_half", "mode", panels="eps0").caption
    assert "Panels without a finished run are left out." in caption
