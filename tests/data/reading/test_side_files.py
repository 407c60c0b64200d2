"""Files of frequencies, groups, names and ratings: their keys, their questions and their values."""

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from ruamel.yaml import YAML

from semdyn import simulate
from semdyn.analysis import analyze
from semdyn.data import MODELS
from semdyn.data.reading import Options, read_ratings
from semdyn.errors import InputError
from semdyn.sweep.expansion import expand, load
from semdyn.sweep.schema import SECTIONS
from semdyn.sweep.values import Reader

pytestmark = pytest.mark.filterwarnings("error")

NAMES, COUNTS = ("otter", "heron", "trout", "alder"), [840, 95, 410, 23]
TABLE = "item,swims,flies,grows\notter,1,0,1\nheron,0,1,1\ntrout,1,0,0\nalder,0,0,1\n"
REALMS, KINDS = ("animal",) * 3 + ("plant",), ("mammal", "bird", "fish", "tree")


def listed(form, above=""):
    """A file with a row for each item. `form` may use `i`, `word`, `n`, `realm` and `kind`."""
    rows = zip(range(1, 5), NAMES, COUNTS, REALMS, KINDS, strict=True)
    fields = ("i", "word", "n", "realm", "kind")
    return above + "".join(
        form.format(**dict(zip(fields, row, strict=True))) + "\n" for row in rows
    )


COLUMNS = listed("{word}\t{n}\t{i}0\t1.{i}", "Word\tCount\tFilms\tPerMillion\n")
THOUSANDS = "otter{0}84.000\nheron{0}9.500\ntrout{0}41.000\nalder{0}2.300\n"


@pytest.fixture
def settle(tmp_path):
    """The table, with a side file of some content under a key. `keys` are as YAML has them."""
    (tmp_path / "table.csv").write_text(TABLE)

    def settle(key, content, keys="", file="side.txt", table="table.csv"):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / file).write_bytes(data)
        raw = {"path": file} | YAML(typ="base").load(f"{{{keys}}}")
        value = Reader.of(SECTIONS["data"][key]).read(raw)
        return MODELS["table"](path=table, **{key: value}).settle(tmp_path).table(0)

    return settle


def follow(settle, key, content, steps, **files):
    """The table, once each step, which the error before it must advise, is added to the keys."""
    keys = []
    for step in filter(None, steps.split(" > ")):
        with pytest.raises(InputError) as caught:
            settle(key, content, ", ".join(keys), **files)
        message, name = str(caught.value), step.partition(":")[0]
        # Advice with a value is taken to the letter, and the user supplies any other.
        assert step in message or f"{name}: " not in message.partition("This file's")[0]
        assert caught.value.key == key and re.search(rf"{key}: {{path: .*{name}: ", message)
        keys.append(step)
    return settle(key, content, ", ".join(keys), **files)


@pytest.mark.parametrize(
    ("content", "steps"),
    [
        (listed("{word} {n}"), ""),
        (listed("    {n} {word}"), ""),
        (listed("{i} {n} {word} n"), ""),
        (listed("{word} {n}").replace("23", "23 (a tree)"), ""),
        (listed("{n} {word}", "Counts of 2019\n") + "3 sea bass\n", ""),
        (listed("{word},{n},", "word,count,notes\nthe,900,common\n"), ""),
        (listed("{i}0,{word},{n}", "Rank,Word,Count\n"), ""),
        (listed("{word},{n}", "Counts of 2019\n\n") + "\nTotal,1368\nSource: us\n", ""),
        (listed("{word},{n}") + "Otter,7\n", ""),
        (listed("{word}\t{n}").title(), ""),
        (listed("{word}\t{n}", "der\t2.345.678\ndie\t84.000\n"), ""),
        (listed("{n} {word} noun {i}1"), "value_column: 1"),
        (listed("{i}0 {n} {word} n"), "value_column: 2"),
        (COLUMNS, "value_column: Count"),
        (listed('"{i}" "{word}" {n} 7', '"word" "count" "films"\n'), "value_column: 3"),
        (listed("{word} {n}", 'the 9000\n" 7000\n'), "quotes: text"),
        (listed("{word} {n}", '" 7000\n') + '" 70\n', "quotes: text"),
        (listed("{word}\t{n}", "word\tcount\n").encode("utf-16"), "encoding: utf-16"),
        (listed("{word},{n}", "café,3\n").encode("cp1252"), "encoding: cp1252"),
        (listed("{word} n {n}").replace("840", "800") + "otter v 40\n", "duplicates: sum"),
        (listed("{word};{n}").replace("23", "23,000"), "decimal: comma"),
        (listed("{word}:{n}"), "separator: ':'"),
        (
            listed("{word},{word},{n}", "Spelling,Lemma,n\notters,otter,60\n"),
            "item_column: Spelling",
        ),
    ],
)
def test_frequencies_are_read_or_asked_about(settle, content, steps):
    assert follow(settle, "frequency_from", content, steps).frequencies.tolist() == COUNTS


@pytest.mark.parametrize(
    ("content", "steps", "expected"),
    [
        ("der\t2.345.678\n" + THOUSANDS.format("\t"), "", [84000, 9500, 41000, 2300]),
        ("eel\t0.125\n" + THOUSANDS.format("\t"), "", [84, 9.5, 41, 2.3]),
        (THOUSANDS.format(","), "", [84, 9.5, 41, 2.3]),
        (THOUSANDS.format("\t"), "decimal: comma", [84000, 9500, 41000, 2300]),
        (THOUSANDS.format(" "), "decimal: point", [84, 9.5, 41, 2.3]),
        ("der,2.345.678\n" + THOUSANDS.format(","), "decimal: comma", [84000, 9500, 41000, 2300]),
        ("otter,840\ntrout,410\n", "missing: zero", [840, 0, 410, 0]),
        (listed("{word},{n}").replace("95", "NA"), "missing: zero", [840, 0, 410, 23]),
        (listed("{i} {word}"), "value_column: 1", [1, 2, 3, 4]),
        (listed("{word} {n}") + "otter 840\n", "duplicates: sum", [1680, 95, 410, 23]),
    ],
)
def test_marks_gaps_and_ranks(settle, content, steps, expected):
    assert follow(settle, "frequency_from", content, steps).frequencies.tolist() == expected


@pytest.mark.parametrize(
    ("content", "keys", "expected"),
    [
        (COLUMNS, "item_column: word, value_column: 2", COUNTS),
        (COLUMNS, "omit_columns: [Films, PerMillion]", COUNTS),
        ("Count\nof words\n" + COLUMNS, "value_column: Count", COUNTS),
        (listed('"{word}" {n} 7', '"count" "films"\n'), "value_column: count", COUNTS),
        (
            listed("{word},7,{n}", "word,1990,2000\n"),
            "item_column: word, value_column: 2000",
            COUNTS,
        ),
        (
            listed("{word},{n}") + "Otter,7\n",
            "spellings: merge, duplicates: sum",
            [847, *COUNTS[1:]],
        ),
        ("otter,8\nHeron,2\n", "spellings: keep, missing: zero", [8, 0, 0, 0]),
        (listed("{word},{n}").replace("23", "few"), "recode: [few=23]", COUNTS),
        ("otter,8\nheron,2\n", "missing: mean", [8, 2, 5, 5]),
        (listed("{word},{n}") + "otter,1\n", "skip_footer: 1", COUNTS),
        (listed("{word},{n}", "otter,1\n"), "skip_rows: 1", COUNTS),
    ],
)
def test_keys_of_frequencies(settle, content, keys, expected):
    assert settle("frequency_from", content, keys).frequencies.tolist() == expected


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (COLUMNS, "value_column: Cuont", "Did you mean Count"),
        (COLUMNS, "value_column: Word", "holds the items' names"),
        (COLUMNS, "item_column: Films", "names none of the table's items"),
        (COLUMNS, "group_columns: [Films]", "group_columns has no meaning"),
        (COLUMNS, "missing: mask", "one number"),
        (listed("{word} {i} {n}", "Word Film count Count\n"), "value_column: Count", "3 cells"),
        (listed("{word} {n}").replace("840", "1 840"), "value_column: 2", "3 cells"),
        ("otter,8,alder,2\nheron,5,elm,1\n", "value_column: 2, missing: zero", "names in several"),
        (listed("{word} n"), "", "no numbers"),
        (listed("{word},{i}0", "word,rank\n"), "", "no numbers"),
        (listed("{word} {n}k {i}0"), "", "several columns"),
    ],
)
def test_bad_frequencies_are_refused(settle, content, keys, message):
    with pytest.raises(InputError, match=f"^frequency_from: .*{message}"):
        settle("frequency_from", content, keys)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("840 otter\n95 heron\n3 trout fly\n23 alder\n", ""),
        ("840 otter\n95 heron\n3 trout fly\n23 alder\n410 trout\n", "duplicates: sum"),
        ("count word\n840 otter\n3 trout fly\n95 heron\n", "missing: zero"),
        ("70 eel\n60 pike\n3 trout fly\n", "missing: zero"),
        ("eel 70\npike 60\ntrout fly 3\n", "missing: zero"),
    ],
)
def test_a_longer_term_is_no_item(settle, content, keys):
    with pytest.raises(InputError, match=r"line 3: .* 3 cells.*quote"):
        settle("frequency_from", content, keys)
    content = content.replace("trout fly", '"trout fly"').replace("pike", "heron")
    trout = settle("frequency_from", content, "missing: zero").frequencies[2]
    assert trout == (410 if "410" in content else 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (listed("{i},{word},5", "count,word,length\n"), r"value_column: count \('1'\)"),
        (listed("{i},{word},2", "count,word,syllables\n"), r"value_column: count \('1'\)"),
        (listed("{word}\t\t5", "word\tfreq\tlen\nthe\t900\t3\n"), r"value_column: freq \(blank\)"),
        (listed("{word},NA,2") + "the,900,1\n", r"value_column: 2 \('NA'\)"),
        (listed("{word},,5", "word,freq,len\n"), "lengths"),
        (listed("{i} {word} 5"), "lengths"),
    ],
)
def test_another_measure_of_a_word_is_not_its_frequency(settle, content, message):
    with pytest.raises(InputError, match=message):
        settle("frequency_from", content)


def test_a_header_is_no_item(settle, tmp_path):
    (tmp_path / "t.csv").write_text("item,a\nword,1\ncount,2\n")
    found = settle("frequency_from", "word,count\ncount,3\nword,5\n", table="t.csv")
    assert found.frequencies.tolist() == [5, 3]
    found = follow(settle, "groups_from", "word,noun\ncount,verb\n", "header: false", table="t.csv")
    assert found.groups == (("noun", "verb"),)


@pytest.mark.parametrize(
    ("content", "steps", "expected"),
    [
        (listed("{realm},{word}", "category,item\n"), "", (REALMS,)),
        (listed("{i},{word},{realm},{kind}", ",item,realm,kind\n"), "", (REALMS, KINDS)),
        (listed("{word},{realm}") * 2, "", (REALMS,)),
        (listed("{word},{realm},{word}"), "", (REALMS, NAMES)),
        (listed("{kind},{word},{realm}"), "group_columns: [3, 1]", (REALMS, KINDS)),
        (
            "realm,item,kind\n1,otter,mammal\n1,heron,bird\n1,trout,fish\n2,alder,tree\n",
            "group_columns: [realm, kind]",
            (("1", "1", "1", "2"), KINDS),
        ),
    ],
)
def test_groups_are_read_or_asked_about(settle, content, steps, expected):
    assert follow(settle, "groups_from", content, steps).groups == expected


@pytest.mark.parametrize(
    ("heading", "cell"), [("size", "{n}"), ("Notes", "seen as {kind}"), ("checked", "yes")]
)
def test_counts_and_remarks_are_no_groups(settle, heading, cell):
    content = listed("{word},{realm}," + cell, f"item,realm,{heading}\n")
    with pytest.raises(InputError, match="group_columns"):
        settle("groups_from", content)
    assert settle("groups_from", content, "group_columns: realm").groups == (REALMS,)


def test_an_item_is_in_one_group(settle):
    with pytest.raises(InputError, match="line 5: 'otter' repeats line 1"):
        settle("groups_from", listed("{word},{realm}") + "otter,plant\n")


def test_sheets_that_both_name_the_items_are_asked_about(settle, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Made in", 2019])
    ratings, counts = book.create_sheet("ratings"), book.create_sheet("counts")
    for row in range(60):
        counts.append([f"w{row}", 1000])
    for name, count in zip(NAMES, COUNTS, strict=True):
        ratings.append([name, 5])
        counts.append([name, count])
    book.save(tmp_path / "b.xlsx")
    table = follow(settle, "frequency_from", None, "sheet: counts", file="b.xlsx")
    assert table.frequencies.tolist() == COUNTS


@pytest.mark.parametrize("seed", range(40))
def test_any_list_gives_the_counts_or_a_question(settle, tmp_path, seed):
    rng = np.random.default_rng(seed)
    words = [*NAMES, *(f"w{'abcdefgh'[at]}" for at in range(8)), "word", "null", "n"]
    frame = pd.DataFrame({"Word": words, "Count": [*COUNTS, *rng.integers(1, 9999, 11)]})
    frame = frame.sample(frac=1, random_state=seed, ignore_index=True)
    extras = {"Rank": frame.index + 1, "Length": frame.Word.str.len(), "PoS": "n", "Zipf": 3.25}
    frame = frame.assign(**{name: x for name, x in extras.items() if rng.random() < 0.4})
    frame = frame[rng.permutation(frame.columns)]
    headed, file = rng.random() < 0.5, "list.parquet" if seed % 8 == 0 else "list.txt"
    if file == "list.parquet":
        frame.to_parquet(tmp_path / file)
    else:
        frame.to_csv(tmp_path / file, sep=str(rng.choice([*",;\t "])), header=headed, index=False)
    try:
        table = settle("frequency_from", None, file=file)
    except InputError as error:
        [answer] = re.findall(r"(value_column: \w+) \('(?:840|95|410|23)'\)", str(error))
        table = settle("frequency_from", None, answer, file=file)
    assert table.frequencies.tolist() == COUNTS


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (listed("{word}").encode("utf-16"), "encoding: utf-16"),
        (listed('"{i}","{word}"', '"","x"\n'), "header: true"),
        (listed("{realm};{word}", "realm;name\n"), "item_column: name"),
        (listed("{word}\t{n}"), "item_column: 1"),
        (listed("{word}", "Items\n\n") + "The end\n", "skip_rows: 1, skip_footer: 1"),
    ],
)
def test_keys_of_names(settle, content, keys):
    with pytest.raises(InputError, match=r"^item_names_from: "):
        settle("item_names_from", content)
    assert settle("item_names_from", content, keys).item_names == NAMES


def test_whole_lines_as_names(settle):
    content = listed("{i}, {word}")
    assert settle("item_names_from", content, file="n.csv").item_names == NAMES
    names = settle("item_names_from", content, "item_column: none").item_names
    assert names == tuple(content.splitlines())
    names = follow(
        settle, "item_names_from", listed("{word},{n}"), "item_column: none", file="n.csv"
    )
    assert names.item_names[0] == "otter,840"


def test_analyze_takes_a_mapping_of_names_as_text_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("t.npy", np.eye(4))
    pd.DataFrame({"kind": KINDS, "name": NAMES}).to_excel("names.xlsx", index=False)
    mapping = {"path": "names.xlsx", "item_column": "name"}
    for file in (mapping, "{path: names.xlsx, item_column: name}"):
        assert analyze("t.npy", item_names_from=file).items == NAMES


def test_ratings_take_value_column_and_lack_what_is_not_listed(tmp_path):
    file = tmp_path / "r.txt"
    file.write_text(COLUMNS)
    for column in ("Count", "2"):
        assert [*read_ratings(file, options=Options(value_column=column)).values()] == COUNTS
    file.write_text("item,scale,value\notter,age,4\nheron,size,2\n")
    assert read_ratings(file, "age", Options(layout="long"), allow_missing=True) == {"otter": 4}


def test_mappings_in_a_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, content in {"t.csv": TABLE, "c.txt": COLUMNS, "p.txt": listed("{word} {n}")}.items():
        (tmp_path / file).write_text(content)
    counts, films = ({"value_column": column, "path": "c.txt"} for column in ("Count", "Films"))
    data = {"model": "table", "path": "t.csv", "frequency_from": [counts, films, "p.txt"]}
    document = {"name": "s", "data": data, "train": {"t_max": 0}, "record": {"extra": "weights"}}

    sweep = expand(document, tmp_path)
    assert sweep.cells == [0, 1, 0]  # a run is identified by what was read
    again = expand(json.loads(json.dumps(sweep.document)), tmp_path)
    assert [point.id for point in again.points] == [point.id for point in sweep.points]
    frequency = simulate(document).item_frequency.squeeze("seed")
    by_films = frequency.sel(frequency_from="{path: c.txt, value_column: Films}")
    assert by_films.values.tolist() == [10, 20, 30, 40]

    phases = {"a": {}, "b": {"frequency_from": films}}
    phased = simulate(document, data={"frequency_from": counts}, phases=phases)
    assert phased.item_frequency.squeeze("seed").values.tolist() == [COUNTS, [10, 20, 30, 40]]

    file = tmp_path / "s.yaml"
    file.write_text(json.dumps(document | {"data": data | {"frequency_from": counts}}))
    for setting in (
        "frequency_from.value_column=Films",
        "frequency_from={path: c.txt, value_column: 3}",
    ):
        assert load(file, [setting]).points[0].id == sweep.points[1].id
    for setting, message in {
        "frequency_from.value_column=[Count, Films]": "list a mapping for each",
        "frequency_from={value_column: Count}": "needs the file",
        "frequency_from.valu_column=Count": "Did you mean value_column",
    }.items():
        with pytest.raises(InputError, match=message):
            load(file, [setting])
