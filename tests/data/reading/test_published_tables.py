"""Published tables, read as they stand. The expected spectra were computed independently."""

import numpy as np
import pytest
import realdata
from scipy.stats import spearmanr

from semdyn.data.reading import Options, read_ratings, read_similarity, read_table
from semdyn.errors import InputError

RUMELHART = {"layout": "long", "item_column": "Item", "feature_column": "Attribute"}
LIVING_THINGS = ((8, 36), [6.806, 4.473, 3.044])
LEUVEN = "leuven/animal_category_features_sum.csv"
EKMAN = "ekman/color_similarities.csv"


def read(name, **keys):
    file = realdata.path(name)
    return read_table(file.name, Options(**keys), folder=file.parent)


@pytest.mark.parametrize(
    ("name", "keys", "shape", "spectrum", "first_names"),
    [
        ("rumelhart/Rumelhart_livingthings.csv", RUMELHART, *LIVING_THINGS, "Pine LivingThing"),
        (
            "rumelhart/extended_livingthings.csv",
            {**RUMELHART, "value_column": "TRUE"},
            (21, 53),
            [10.073, 6.550, 4.323],
            "Pine Plant",
        ),
        (
            "rumelhart/sem_data.txt",
            {
                "header": False,
                "input_columns": ("1-8",),
                "omit_columns": ("9-12",),
                "input_names_from": ("sem_items.txt",),
                "feature_names_from": "sem_attributes.txt",
                "duplicates": "sum",
            },
            *LIVING_THINGS,
            "Pine Living thing",
        ),
        ("kemp/animals.mat", {}, (33, 102), [23.637, 9.736, 7.756], "Elephant has lungs"),
        (LEUVEN, {}, (129, 225), [272.017, 94.746, 88.585], "alligator belongs to nature"),
        (
            "awa/predicate-matrix-binary.txt",
            {
                "header": False,
                "item_names_from": "classes.txt",
                "feature_names_from": "predicates.txt",
            },
            (50, 85),
            [29.116, 11.386, 9.750],
            "antelope black",
        ),
        (
            "mcrae/CONCS_FEATS_concstats_brm.xlsx",
            {
                "layout": "long",
                "item_column": "Concept",
                "feature_column": "Feature",
                "value_column": "Prod_Freq",
                "duplicates": "sum",
            },
            (541, 2526),
            [248.544, 205.754, 187.372],
            "accordion a_musical_instrument",
        ),
    ],
)
@pytest.mark.slow
def test_shape_spectrum_and_names(name, keys, shape, spectrum, first_names):
    table = read(name, **keys)
    assert table.values.shape == shape
    assert np.linalg.svdvals(table.values)[:3] == pytest.approx(spectrum, abs=5e-4)
    assert f"{table.item_names[0]} {table.feature_names[0]}" == first_names
    assert table.inputs is None


def test_patterns_of_items_and_relations():
    table = read(
        "rumelhart/sem_data.txt",
        header=False,
        input_columns=("1-12",),
        input_names_from=("sem_items.txt", "sem_relations.txt"),
    )
    assert (table.inputs.shape, table.values.shape) == ((32, 12), (32, 36))
    assert table.item_names[:2] == ("Pine ISA", "Pine Is")
    assert table.feature_names is None
    summed = table.inputs[:, :8].T @ table.values
    assert np.linalg.svdvals(summed)[:3] == pytest.approx(LIVING_THINGS[1], abs=5e-4)


def test_colours():
    table = read("kemp/colors.mat")
    assert (table.values.shape, table.item_names[0]) == ((14, 2000), "434")
    assert np.linalg.svdvals(table.values)[:3] == pytest.approx([85.907, 77.645, 65.396], abs=5e-4)


def test_missing_votes_need_a_policy():
    with pytest.raises(InputError, match=r"missing: judges\.mat, variable data, row 1, column"):
        read("kemp/judges.mat")
    table = read("kemp/judges.mat", missing="mean")
    assert (table.values.shape, table.item_names[0]) == ((13, 1596), "Marshall")
    assert np.isfinite(table.values).all()


def test_zoo():
    with pytest.raises(InputError, match="header: false"):
        read("zoo/zoo.data")
    with pytest.raises(InputError, match="line 27, column 1: the item 'frog' repeats line 26"):
        read("zoo/zoo.data", header=False)
    table = read("zoo/zoo.data", header=False, duplicates="keep", omit_columns=("18",))
    assert (table.values.shape, table.item_names[25:27]) == ((101, 16), ("frog", "frog (2)"))


def test_indefinite_similarities_need_a_policy():
    with pytest.raises(InputError, match="indefinite: clip"):
        read(EKMAN, layout="long", content="similarity")
    assert read(EKMAN, layout="long", content="similarity", indefinite="clip").values.shape == (
        14,
        14,
    )
    names, matrix = read_similarity(realdata.path(EKMAN), Options(layout="long"))
    assert (names[:2], matrix[0, 1]) == (("434", "445"), 0.9781661504145226)


@pytest.mark.parametrize(("category", "expected"), [("bird", 0.574), ("fish", 0.799)])
def test_typicality_follows_the_first_mode(category, expected):
    ratings = read_ratings(realdata.path(f"leuven/{category}_typicality_ratings.csv"))
    table = read(LEUVEN, keep_items=tuple(ratings))
    analyzer = np.abs(np.linalg.svd(table.values, full_matrices=False)[0][:, 0])
    rated = [ratings[name] for name in table.item_names]
    assert spearmanr(analyzer, rated).statistic == pytest.approx(expected, abs=5e-4)
    names, matrix = read_similarity(
        realdata.path(f"leuven/{category}_pairwise_similarities_mean.csv")
    )
    assert set(names) == set(ratings)
    assert np.diag(matrix).tolist() == [1] * len(names)


def test_ages_of_acquisition():
    file = realdata.path("leuven/bird_acquisition_ratings.csv")
    assert read_ratings(file, "age of acquisition")["blackbird"] == 7.25
    with pytest.raises(InputError, match="% known, age of acquisition"):
        read_ratings(file)
