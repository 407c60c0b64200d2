import numpy as np
import pandas as pd
import pytest
import realdata
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

LEUVEN = "leuven/animal_category_features_sum.csv"
LONG = "--layout long --item-column Item --feature-column Attribute"
MCRAE = "--item-column Concept --feature-column Feature --value-column Prod_Freq --duplicates sum"
PATTERNS = "--no-header --input-columns 1-12 --input-names-from @sem_items.txt @sem_relations.txt"
AWA = "--no-header --item-names-from @classes.txt --feature-names-from @predicates.txt"
EKMAN = "--layout long --content similarity --indefinite clip"


@pytest.mark.parametrize(
    ("name", "options", "shape", "top"),
    [
        ("rumelhart/Rumelhart_livingthings.csv", LONG, (8, 36), [6.806, 4.473, 3.044]),
        ("rumelhart/extended_livingthings.csv", LONG, (21, 53), [10.073, 6.550, 4.323]),
        ("rumelhart/sem_data.txt", PATTERNS, (32, 36), []),
        ("kemp/animals.mat", "", (33, 102), [23.637, 9.736, 7.756]),
        ("kemp/judges.mat", "--missing mean", (13, 1596), []),
        ("kemp/colors.mat", "", (14, 2000), [85.907, 77.645, 65.396]),
        (LEUVEN, "", (129, 225), [272.017, 94.746, 88.585]),
        ("awa/predicate-matrix-binary.txt", AWA, (50, 85), [29.116, 11.386, 9.750]),
        ("zoo/zoo.data", "--no-header --duplicates keep --omit-columns 18", (101, 16), []),
        pytest.param(
            "mcrae/CONCS_FEATS_concstats_brm.xlsx",
            f"--layout long {MCRAE}",
            (541, 2526),
            [248.544, 205.754, 187.372],
            marks=pytest.mark.slow,
        ),
        ("ekman/color_similarities.csv", EKMAN, (14, 14), []),
    ],
)
def test_every_published_table_is_analysed(record, name, options, shape, top):
    file = realdata.path(name)
    words = [file.parent / word[1:] if word[0] == "@" else word for word in options.split()]
    found = record("analyze", file, *words, "--shuffles", "3")
    assert (found["n_items"], found["n_features"]) == shape
    assert found["singular_values"][: len(top)] == pytest.approx(top, abs=5e-4)


@pytest.mark.parametrize(
    ("kind", "rho", "baseline"), [("bird", 0.574, 0.283), ("fish", 0.799, 0.332)]
)
@pytest.mark.slow
def test_the_leuven_ratings(record, kind, rho, baseline):
    table = realdata.path(LEUVEN)
    ratings = realdata.path(f"leuven/{kind}_typicality_ratings.csv")
    pairs = realdata.path(f"leuven/{kind}_pairwise_similarities_mean.csv")
    found = record(
        "analyze", table, "--typicality", ratings, "--similarity", pairs, "--shuffles", 0
    )
    [theory] = found["typicality"]["predictions"]
    assert theory["rho"]["value"] == pytest.approx(rho, abs=5e-4)
    assert found["typicality"]["baseline"]["rho"]["value"] == pytest.approx(baseline, abs=5e-4)
    assert 0 < theory["rho"]["low"] < rho < theory["rho"]["high"] < 1
    assert not found["typicality"]["unmatched"]
    others = [one["rho"]["value"] for one in found["typicality"]["baselines"][1:]]
    assert kind == "fish" or others == pytest.approx([0.570, 0.679], abs=5e-4)
    assert all("adds nothing" in one["verdict"] for one in found["comparisons"])

    rated = pd.read_csv(pairs, index_col=0)
    cosines = -pdist(pd.read_csv(table, index_col=0).loc[rated.index], "cosine")
    # Means of the same ratings are equal, but for rounding.
    expected = spearmanr(cosines, np.round(squareform(rated, checks=False), 10))[0]
    assert found["similarity"]["predictions"][0]["rho"]["value"] == pytest.approx(expected)


def test_the_leuven_ages(record):
    table, ages = realdata.path(LEUVEN), realdata.path("leuven/bird_acquisition_ratings.csv")
    column = "age of acquisition"
    options = ("--acquisition", ages, "--acquisition-column", column, "--shuffles", 0)
    found = record("analyze", table, *options)["acquisition"]
    rated = pd.read_csv(ages, index_col=0)[column]
    sums = pd.read_csv(table, index_col=0).loc[rated.index].sum(axis=1)
    assert found["baseline"]["rho"]["value"] == pytest.approx(spearmanr(-sums, rated)[0])
