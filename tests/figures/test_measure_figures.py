import numpy as np
import pytest

import semdyn
from semdyn.figures import Results, panels, style
from semdyn.figures.matrices import matrices
from semdyn.figures.registry import FIGURES
from semdyn.figures.representations import draw_paths, mds_paths
from semdyn.figures.time_course import further_courses

MAKERS = (further_courses, mds_paths, matrices)
COURSES = {"prediction", "level_strength", "new_feature_projection", "new_item_projection"}
COURSES |= {"best_rank_distance", "weight_norm", "coupling", "mode_coupling"}
EXTRA = [
    *("best_rank", "coupling", "induction", "levels", "representations"),
    *("similarity_structure", "typicality", "weight_norm"),
    {"predictions": {"items": [1, 2], "features": 4}},
]


def drawn(**sections):
    runs = semdyn.simulate(**sections)
    with style():
        return runs, {plot.name: plot for make in MAKERS for plot in make(Results(runs, runs))}


@pytest.mark.slow
def test_each_measure_gets_a_figure_of_what_was_measured():
    record = {"snapshots": 30, "extra": EXTRA}
    runs, plots = drawn(data={"model": "four_items"}, record=record, seeds=1)
    assert set(MAKERS) <= set(FIGURES)
    assert set(plots) == {*COURSES, "mds_paths", "similarity", "typicality", "prototype"}

    run = runs.isel(seed=0)
    image = plots["similarity"].figure.axes[0].collections[0]
    np.testing.assert_array_equal(image.get_array(), run.hidden_similarity)
    paths = [line for line in plots["mds_paths"].figure.axes[0].lines if line.get_gid() == "path"]
    np.testing.assert_array_equal(paths[1].get_xydata(), run.mds_path.sel(item_name="salmon"))
    curves = [x for x in plots["prediction"].figure.axes[0].lines if x.get_gid() == "measured"]
    np.testing.assert_allclose(curves[1].get_ydata(), run.prediction.sel(pair_name="salmon: fly"))


@pytest.mark.parametrize(
    ("data", "network", "record"),
    [
        ({"model": ["four_items", "tree"]}, {"depth": [1, 2]}, {"spacing": "log"}),
        ({"model": "tree", "n_items": [4, 128], "n_features": 20}, {"hidden": 3}, {"modes": 2}),
    ],
)
@pytest.mark.slow
def test_they_cope_with_padding_and_with_points_that_lack_a_measure(data, network, record):
    record |= {"snapshots": 8, "extra": ["levels", "representations", *EXTRA[5:7], EXTRA[-1]]}
    train = {"t_max": 2}
    _, plots = drawn(data=data, network=network, train=train, record=record, seeds=2)
    assert {"mds_paths", "similarity", "typicality", "prediction"} <= set(plots)


def test_the_names_of_eight_paths_that_end_in_pairs_cover_neither_each_other_nor_an_end():
    ends = np.repeat([[1, 0.1], [1, -0.1], [-1, 0.1], [-1, -0.1]], 2, axis=0)
    with style():
        _, (axes,) = panels(1)
        draw_paths(
            axes, np.linspace(0, 1, 5)[:, None, None] * ends, [f"item {n}" for n in range(8)]
        )
        boxes = [text.get_window_extent() for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 8
    assert not any(box.count_contains(axes.transData.transform(ends)) for box in boxes)


def test_a_sweep_without_further_measures_gets_none_of_them():
    assert drawn(data={"model": "four_items"}, record={"snapshots": 3}, seeds=1)[1] == {}
