"""Frequencies and groups: the keys that say something about each item."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose

from semdyn.data import MODELS, Table
from semdyn.errors import InputError
from semdyn.keys import given

pytestmark = pytest.mark.filterwarnings("error")

KINDS = "item,domain,kind\ncanary,animals,birds\nsalmon,animals,fish\noak,plants,trees\n"
KINDS += "rose,plants,flowers\n"
LEVELS = (("animals", "animals", "plants", "plants"), ("birds", "fish", "trees", "flowers"))
COUNTS = "word,count\ncanary,2\nsalmon,0.5\noak,4\nrose,0\n"


@pytest.fixture
def settled(tmp_path):
    """Settle a model. A side file is given by its content."""

    def settled(name="four_items", /, **keys):
        for key in keys.keys() & {"groups_from", "frequency_from"}:
            content = keys[key]
            keys[key] = f"{key}.csv"
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / keys[key]).write_bytes(data)
        return MODELS[name](**keys).settle(tmp_path)

    return settled


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"frequency": {"oak": 3}}, [1, 1, 3, 1]),
        ({"frequency": {"Oak": 3, "1": 0, 2: 2}}, [0, 2, 3, 1]),
        ({"frequency": {"2": 5, "1-3": 2}}, [2, 5, 2, 1]),
        ({"frequency": {"rose": 3, "flowers": 5, "trees": 2, "plants": 0}}, [1, 1, 2, 3]),
        ({"frequency": {"fish": 1, "animals": 0}}, [0, 1, 1, 1]),
        ({"zipf": 1}, [1, 1 / 2, 1 / 3, 1 / 4]),
        ({"zipf": 2, "frequency": {"animals": 2}}, [2, 1 / 2, 1 / 9, 1 / 16]),
        ({"frequency_from": COUNTS, "frequency": {"plants": 0.5}}, [2, 0.5, 2, 0]),
    ],
)
def test_frequencies(settled, keys, expected):
    model = settled(groups_from=KINDS, **keys)
    stored = json.loads(json.dumps(given(model)))
    for same in (model, model.settle(Path()), type(model)(**stored, attachment=model.attachment)):
        assert same.has_frequencies
        assert_allclose(same.table(0).frequencies, expected)


def test_spellings_of_one_frequency_settle_alike(settled):
    by_group = settled(groups_from=KINDS, frequency={"plants": 0})
    assert given(by_group) == given(settled(frequency={"oak": 0, "4": 0, "canary": 1}))
    plain = settled(frequency={"oak": 1})
    assert (given(plain), plain.has_frequencies, plain.table(0).frequencies) == ({}, False, None)


def test_a_name_that_is_a_number_beats_the_position(tmp_path):
    (tmp_path / "t.csv").write_text("item,a\n002,1\n1,2\nx,3\n")
    model = MODELS["table"](path="t.csv", frequency={"1": 5, "002": 7}).settle(tmp_path)
    assert model.settle(tmp_path).table(0).frequencies.tolist() == [7, 5, 1]


def test_the_best_maps_under_zipfs_law(settled):
    table = settled(zipf=1).table(0)
    squares = np.linalg.svd(table.correlation / np.sqrt(table.frequencies), compute_uv=False) ** 2
    losses = [squares[rank:].sum() / 2 for rank in (1, 2, 3)]
    assert_allclose(losses, [1.038829, 0.462268, 0.141936], atol=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        "rose,0\noak,4\nsalmon,.5\ncanary,2",
        "\ufeffCounts\r\n\r\nword;n\r\nCanary;2\r\nsalmon;0,5\r\nelm;?\r\noak;4\r\nrose;-0\r\n",
        ',word,n\n0,"canary",2\n1,salmon,5e-1\n2, oak ,4\n3,rose,0\n',
    ],
)
def test_forms_of_a_file_of_frequencies(settled, content):
    model, plain = settled(frequency_from=content), settled(frequency_from=COUNTS)
    assert given(model) == {}
    assert [a.tobytes() for a in model.attachment.values()] == [
        a.tobytes() for a in plain.attachment.values()
    ]


def test_groups_from_text_and_from_a_workbook(settled, tmp_path):
    book = openpyxl.Workbook()
    header, *rows = KINDS.split()
    for line in (header, "elm,plants,trees", *reversed(rows)):
        book.active.append(line.split(","))
    book.create_sheet("Notes", 0).append(["Sorted in", 2019])
    book.save(tmp_path / "kinds.xlsx")
    from_book = MODELS["four_items"](groups_from="kinds.xlsx").settle(tmp_path)
    for model in (settled(groups_from=KINDS), from_book):
        assert (given(model), model.groups, model.table(0).groups) == ({}, LEVELS, LEVELS)
        assert model.group_levels == 2
        assert model.group_names == ("animals", "plants", "birds", "fish", "trees", "flowers")
        assert model.table(0).group_members()["plants"].tolist() == [2, 3]
    assert (settled().group_levels, settled().group_names) == (0, ())


def test_frequencies_may_have_remarks_beside_them(settled):
    model = settled(frequency_from="canary,pet,3\nsalmon,,1\noak,old,2\nrose,,1\n")
    assert model.table(0).frequencies.tolist() == [3, 1, 2, 1]


def test_unnamed_items_go_by_position(settled):
    model = settled("ring", n_items=3, groups_from="n,half\n3,b\n1,a\n2,a\n", frequency={"a": 2})
    assert model.table(0).frequencies.tolist() == [2, 2, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frequency": {"canry": 2}}, "frequency: .*Did you mean canary"),
        ({"frequency": {"plant": 2}, "groups_from": KINDS}, "frequency: .*Did you mean plants"),
        ({"frequency": {"5": 2}}, "frequency: .*from 1 to 4"),
        ({"frequency": {"oak": -1}}, "frequency: .*0 or more"),
        ({"frequency": {"oak": 2, "3": 3}}, "frequency: oak and 3 mean the same"),
        ({"frequency": {"1-4": 0}}, "frequency: every item"),
        ({"frequency": {"1-3": 0}, "frequency_from": COUNTS}, "frequency: every item"),
        (
            {"frequency": {"oak": 2}, "groups_from": KINDS.replace("plants", "oak")},
            "frequency: .*both",
        ),
        ({"zipf": 1, "frequency_from": COUNTS}, "zipf: .*not both"),
        ({"frequency_from": COUNTS.replace("oak", "oaks")}, "frequency_from: .*'oak'.*'oaks'"),
        ({"frequency_from": COUNTS.replace("0.5", "")}, "frequency_from: .*line 3, column 2"),
        ({"frequency_from": COUNTS.replace("0.5", "-2")}, "frequency_from: .*0 or more"),
        ({"frequency_from": COUNTS.replace("0.5", "0,5")}, "frequency_from: .*line 3: .* 3 cells"),
        ({"frequency_from": COUNTS.replace("0.5", '"1,250"')}, "frequency_from: .*thousands"),
        ({"frequency_from": COUNTS + "oak,5\n"}, "frequency_from: .*repeats line 4"),
        ({"groups_from": KINDS.replace("oak", "elm")}, "groups_from: .*no row for the item 'oak'"),
        ({"groups_from": KINDS.replace("trees", "fish")}, "groups_from: .*do not nest"),
        ({"groups_from": KINDS.replace("trees", "plants")}, "groups_from: .*two levels"),
        ({"groups_from": KINDS.replace("trees", "")}, "groups_from: .*line 4, column 3.*blank"),
        ({"groups_from": KINDS.replace("k,plants", "k,Plants")}, "groups_from: .*also spelled"),
        ({"groups_from": KINDS.replace("k,plants", "k,plants.")}, "groups_from: .*also spelled"),
        ({"groups_from": KINDS.replace("e,plants", 'e,""""')}, "groups_from: .*ditto"),
        ({"groups_from": "canary\nsalmon\noak\nrose\n"}, "groups_from: .*a column of labels"),
        (
            {"groups_from": "x,canary,a\nx,salmon,a\ny,oak,b\ny,rose,b"},
            "groups_from: .*group_columns",
        ),
        ({"groups_from": KINDS.encode("utf-16")}, "groups_from: .*UTF-8"),
    ],
)
def test_refusals(settled, keys, message):
    with pytest.raises(InputError, match=f"^{message}"):
        settled(**keys)


def test_the_levels_of_a_regular_tree_are_its_wavelets(settled):
    groups = tuple(tuple(f"{size}.{item // size}" for item in range(12)) for size in (6, 2))
    found = Table(np.eye(12), groups=groups).level_analyzers()
    for basis, wavelets in zip(
        found, settled("tree", branching="2x3x2").level_analyzers(), strict=True
    ):
        assert_allclose(basis, wavelets, atol=1e-14)


@pytest.mark.parametrize("seed", range(20))
def test_a_level_is_its_groups_means_less_their_parents(seed):
    rng = np.random.default_rng(seed)
    items, depth = rng.integers(2, 15), rng.integers(1, 4)
    paths = rng.integers(rng.integers(1, 4), size=(items, depth))
    groups = tuple(tuple(str(path[: level + 1]) for path in paths) for level in range(depth))
    above = 0
    labels = [np.zeros(items), *map(np.array, groups), np.arange(items)]
    bases = Table(np.eye(items), groups=groups).level_analyzers()
    for level, basis in zip(labels, bases, strict=True):
        same = level[:, None] == level
        means = same / same.sum(axis=0)
        assert_allclose(basis @ basis.T, means - above, atol=1e-14)
        assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-14)
        above = means
