import numpy as np
import pytest

import semdyn
from semdyn.figures import Results, style
from semdyn.figures.matrices import similarities, typicalities
from semdyn.figures.mds_paths import mds_paths
from semdyn.figures.registry import FIGURES
from semdyn.figures.time_course import COURSES, courses

MAKERS = (courses, mds_paths, similarities, typicalities)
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
    assert set(plots) == {*COURSES, "mds_paths", "similarity", "typicality"}

    run = runs.isel(seed=0)
    image = plots["similarity"].figure.axes[0].images[0]
    np.testing.assert_array_equal(image.get_array(), run.hidden_similarity)
    paths = [line for line in plots["mds_paths"].figure.axes[0].lines if line.get_gid() == "path"]
    np.testing.assert_array_equal(paths[1].get_xydata(), run.mds_path.sel(item_name="salmon"))
    dots = [x for x in plots["prediction"].figure.axes[0].lines if x.get_gid() == "measured"]
    assert np.isin(dots[1].get_ydata(), run.prediction.sel(pair_name="salmon: fly")).all()


@pytest.mark.parametrize(
    ("data", "network", "record"),
    [
        ({"model": ["four_items", "tree"]}, {"depth": [1, 2]}, {"spacing": "log"}),
        ({"model": "tree", "n_items": [4, 128], "n_features": 20}, {"hidden": 3}, {"modes": 2}),
    ],
)
@pytest.mark.slow
def test_they_cope_with_padding_and_with_points_that_lack_a_measure(data, network, record):
    record |= {"snapshots": 8, "extra": EXTRA}
    train = {"t_max": 2}
    _, plots = drawn(data=data, network=network, train=train, record=record, seeds=2)
    assert {"mds_paths", "similarity", "typicality", "prediction"} <= set(plots)


def test_a_sweep_without_further_measures_gets_none_of_them():
    assert drawn(data={"model": "four_items"}, record={"snapshots": 3}, seeds=1)[1] == {}
