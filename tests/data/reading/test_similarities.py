"""Similarities in place of features, and people's judgements."""

import numpy as np
import pytest

from semdyn.data.reading import Options, read_ratings, read_similarity
from semdyn.errors import InputError

MATRIX = np.array([[1, 0.5, 0.25], [0.5, 1, 0], [0.25, 0, 1]])
PAIRS = "x,y,s\na,b,0.5\na,c,0.25\nc,b,0\n"


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (",a,b,c\na,1,0.5,0.25\nb,0.5,1,0\nc,0.25,0,1\n", {}),
        (",c,a,b\na,0.25,1,0.5\nb,0,0.5,1\nc,1,0.25,0\n", {}),
        (",a,b,c\na,1\nb,0.5,1\nc,0.25,0,1\n", {}),
        (",a,b,c\na,,0.5,0.25\nb,,,0\nc,,,\n", {"self_similarity": 1}),
        (",a,b,c\na,1,0.75,0.25\nb,0.25,1,0\nc,0.25,0,1\n", {"asymmetric": "mean"}),
        (",a,b,c\na,1,0.5,\nb,0.5,1,0\nc,,0,1\n", {"missing": "mean"}),
        (",a,b,c\na,1,0.5,0.25\nb,0.5,1,\nc,0.25,,1\n", {"missing": "zero"}),
        (",d,a,b,c\na,9,1,.5,.25\nb,9,.5,1,0\nc,9,.25,0,1\nd,1,9,9,9\n", {"omit_items": ("d",)}),
        (PAIRS, {"layout": "long", "self_similarity": 1}),
        ("1\n0.5 1\n0.25 0 1\n", {"header": False}),
        ("a,1\nb,0.5,1\nc,0.25,0,1\n", {"header": False}),
    ],
)
def test_the_features_give_back_the_similarities(read, content, keys):
    table = read(content, content="similarity", **keys)
    assert table.values @ table.values.T == pytest.approx(MATRIX, abs=1e-14)
    assert table.item_names == (("a", "b", "c") if "a" in content else None)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (",a,b\na,1,0.5\nb,0.4,1\n", {}, "0.5 at line 2, column 3 but 0.4 at line 3, column 2"),
        (",a,b\na,1,2\nb,2,1\n", {}, "from -1 to 3"),
        (",a,b\na,0,2\nb,2,0\n", {"indefinite": "clip"}, "Distances"),
        (",a,b\na,1,0\nc,0,1\n", {}, "'c' has no column"),
        (",a.,b.\nb,1,0\na,0,1\n", {}, r"The column 'b.' has no row. Spell .* sides\.$"),
        (",a,a,b\na,1,1,0\nb,0,0,1\n", {"duplicates": "keep"}, "'a' repeats .* Rename one"),
        ("1 0 0\n0 1 0\n", {"header": False}, "2 rows and 3 columns"),
        (PAIRS, {"layout": "long"}, "self_similarity"),
        (PAIRS + "a,d,0\n", {"layout": "long", "self_similarity": 1}, "pair 'b', 'd'"),
    ],
)
def test_refusals(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, content="similarity", **keys)


def test_a_header_that_r_has_respelled(read):
    content = '"","X2.owls","polar.bear"\n"polar bear",0.5,1\n"2 owls",2,0.5\n'
    table = read(content, content="similarity")
    assert table.item_names == ("polar bear", "2 owls")
    assert table.values @ table.values.T == pytest.approx(np.array([[1, 0.5], [0.5, 2]]))


def test_clipping_keeps_the_positive_modes(read):
    table = read(",a,b\na,1,2\nb,2,1\n", content="similarity", indefinite="clip")
    assert table.values @ table.values.T == pytest.approx(np.full((2, 2), 1.5))


def test_rounding_adds_no_modes(read):
    features = np.random.default_rng(0).integers(1, 9, (8, 2))
    content = "\n".join(" ".join(map(str, row)) for row in features @ features.T)
    spectrum = np.linalg.svdvals(read(content, content="similarity", header=False).values)
    assert spectrum == pytest.approx([*np.linalg.svdvals(features), *[0] * 6], abs=1e-12)


def test_similarities_as_stored(tmp_path):
    file = tmp_path / "s.csv"
    file.write_text("x,y,s\na,b,7\nb,a,5\na,c,2\n")
    with pytest.raises(InputError, match="pair 'b', 'c'"):
        read_similarity(file, Options(layout="long"))
    names, matrix = read_similarity(file, Options(layout="long"), allow_missing=True)
    assert names == ("a", "b", "c")
    np.testing.assert_equal(matrix, [[np.nan, 7, 2], [5, np.nan, np.nan], [2, np.nan, np.nan]])


def test_ratings(tmp_path):
    file = tmp_path / "r.csv"
    file.write_text("bird;remark;Mean;age\nrobin;common;6,5;3\nNA;;2;\n")
    assert read_ratings(file) == {"robin": 6.5, "NA": 2}
    assert read_ratings(file, "age", allow_missing=True) == {"robin": 3}
    with pytest.raises(InputError, match="line 3, column 4"):
        read_ratings(file, "age")
    file.write_text("robin 6\nrobin 4\nemu 1\n")
    assert read_ratings(file, None, Options(header=False, duplicates="mean")) == {
        "robin": 5,
        "emu": 1,
    }


@pytest.mark.parametrize("summary", ["Total,13", "Mean,4.33", "Mean,4.33\nSD,2.08"])
def test_a_summary_is_no_rated_item(tmp_path, summary):
    file = tmp_path / "r.csv"
    file.write_text(f"bird,rating\nrobin,6\nemu,2\nowl,5\n{summary}\n")
    with pytest.raises(InputError, match=r"line 5, .* sums up the other items"):
        read_ratings(file)
    assert list(read_ratings(file, None, Options(keep_items=("1-3",)))) == ["robin", "emu", "owl"]
    assert summary.partition(",")[0] in read_ratings(file, keep_totals=True)


def test_a_rated_word_may_be_mean(tmp_path):
    file = tmp_path / "r.csv"
    file.write_text("word,rating\nant,2\nmean,3\nowl,4\nsee,1\nzoo,5\n")
    assert read_ratings(file)["mean"] == 3


def test_a_header_in_another_case_is_matched_to_the_rows(tmp_path):
    (tmp_path / "s.csv").write_text(",OWL,Dog\ndog,0.5,2\nowl,1,0.5\n")
    names, matrix = read_similarity(tmp_path / "s.csv")
    assert (names, matrix.tolist()) == (("dog", "owl"), [[2, 0.5], [0.5, 1]])
