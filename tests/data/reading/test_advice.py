"""Every piece of advice that a reader gives leads to the right table when it is followed."""

import ast
import re
import shlex
from io import BytesIO, StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from ruamel.yaml import YAML

from semdyn.analysis.loading import checked
from semdyn.cli.analyze_options import TABLE_KEYS, as_options, given_keys
from semdyn.cli.parser import build_parser
from semdyn.data import reading
from semdyn.data.reading import Options, read_table
from semdyn.data.reading.readers import read_exact
from semdyn.errors import InputError, Mention, Message

PETS = ("dog cat", "barks legs", [[1, 4.5], [0, 4]])
HEADLESS = ("dog cat", None, PETS[2])
THREE = ("dog cat owl", "barks legs", [[1, 4], [0, 4], [0, 2]])
ALIKE = ("a b", "a b", [[1, 0.5], [0.5, 1]])
WIDE = "animal,barks,legs\ndog,1,4.5\ncat,0,4\n"
PAIRS = "dog,barks,1\ndog,legs,4.5\ncat,legs,4\n"
LONG = "who,what,n\n" + PAIRS
COUNTED = "{},animal,barks,legs\n1,dog,1,4\n2,cat,0,4\n3,owl,0,2\n"
NUMBERED, BARE = "1,5\n2,0\n3,2\n4,2\n", "1,4.5\n0,4\n"
SIMILAR = "content: similarity"
SIDE_FILES = {
    "two.txt": "dog\ncat\n",
    "three.txt": "dog\ncat\nowl\n",
    "headed.txt": "pet\ndog\ncat\n",
}


def saved(save):
    file = BytesIO()
    save(file)
    return file.getvalue()


def two_sheets(file):
    with pd.ExcelWriter(file) as book:
        for sheet in ("others", "pets"):
            pd.read_csv(StringIO(WIDE)).to_excel(book, sheet_name=sheet, index=False)


NPZ = saved(lambda file: np.savez(file, y=PETS[2], z=np.eye(2)))
NPY = saved(lambda file: np.save(file, PETS[2]))
PARQUET = saved(
    pd.DataFrame({"animal": ["dog", "cat"], "barks": [1, 0], "legs": [4.5, 4]}).to_parquet
)
NETCDF = bytes(xr.DataArray(PETS[2], dims=("feature", "item"), name="y").to_netcdf(engine="scipy"))


class Case(NamedTuple):
    """A file, the keys at first, what is taken from each error in turn, and the table."""

    content: str | bytes
    keys: str
    steps: str  # errors are parted by " > ", and one error's keys by "; "
    table: tuple
    file: str = "t.csv"


CASES = [
    # The text
    Case(
        WIDE.replace("barks", "bärks").encode("cp1252"),
        "",
        "encoding: cp1252",
        ("dog cat", "bärks legs", PETS[2]),
    ),
    Case(WIDE.encode("utf-16"), "", "encoding: utf-16", PETS),
    Case(
        "name:x:a,b\ndog:1:4,5\ncat:0:4\nowl:0:4,5\n",
        "",
        "separator: ':'",
        ("dog cat owl", "x a,b", [[1, 4.5], [0, 4], [0, 4.5]]),
    ),
    Case('n,a\n"we,1\ndog,2\n', "", "quotes: text", ('"we dog', "a", [[1], [2]])),
    Case(
        'n,a\n"we,1\ndog,2\nsaid",3\n', "", "quotes: text", ('"we dog said"', "a", [[1], [2], [3]])
    ),
    Case('n,a\n"x,\ny",1\n', "", "quotes: enclose", (("x, y",), "a", [[1]])),
    Case("n;a\ndog;1,234\n", "", "decimal: point", ("dog", "a", [[1234]])),
    Case("n;a\ndog;1,234\n", "", "decimal: comma", ("dog", "a", [[1.234]])),
    Case("n\ta\ndog\t84.000\n", "", "decimal: comma", ("dog", "a", [[84000]])),
    Case("n a\ndog 84.000\n", "", "decimal: point", ("dog", "a", [[84]])),
    Case("n,a,b\ndog,4.100,2.345.678\n", "", "decimal: comma", ("dog", "a b", [[4100, 2345678]])),
    # Where the table starts and ends
    Case("dog,1,4.5\ncat,0,4\n", "", "header: false", HEADLESS),
    Case("dog 1 4.5\ncat 0 4\n", "", "layout: vectors", HEADLESS),
    Case("dose,1,4.5\ncat,0,4\n", "", "skip_rows: 0", ("cat", "1 4.5", [[0, 4]])),
    Case("Pets\ndog,1,4.5\ncat,0,4\n", "skip_rows: 1", "header: false", HEADLESS),
    Case("word d1 d2\ndog 1 4.5\ncat 0 4\n", "layout: vectors", "skip_rows: 1", HEADLESS),
    Case("object 1 4.5\ncat 0 4\n", "", "layout: vectors", ("object cat", *HEADLESS[1:])),
    Case("dog,x,4.5\ncat,0,4\n", "recode: [x=1]", "header: false", HEADLESS),
    Case("1,dog,4.5\n0,cat,4\n", "item_column: 2", "header: false", HEADLESS),
    Case(
        "Doses\ndose,2,0.5,1\ncat,0,4,1\n", "", "item_column: dose", ("cat", "2 0.5 1", [[0, 4, 1]])
    ),
    Case(
        "a,b,c,d\ndog,2,0.5,1\ncat,0,4,1\n",
        "skip_rows: 1",
        "header: false",
        ("dog cat", None, [[2, 0.5, 1], [0, 4, 1]]),
    ),
    Case(
        "a,b,c,d\ndog,2,4,1\ncat,0,4,1\n",
        "skip_rows: 1",
        "header: false",
        ("dog cat", None, [[2, 4, 1], [0, 4, 1]]),
    ),
    Case(
        "v 2\ndog 1 4.5 0\ncat 0 4 0\n",
        "",
        "skip_rows: 1 > header: false",
        ("dog cat", None, [[1, 4.5, 0], [0, 4, 0]]),
    ),
    Case(WIDE, "header: false", "header: true", PETS),
    Case("Pets,of,ours\ndog,1,4.5\ncat,0,4\n", "header: false", "skip_rows: 1", HEADLESS),
    Case("Pets,of,ours\n" + WIDE, "", "skip_rows: 1", PETS),
    Case(
        "Pets,,ours,\nanimal,a,b,c\ndog,1,2,3\ncat,0,4,1\n",
        "skip_rows: 0",
        "skip_rows: 1",
        ("dog cat", "a b c", [[1, 2, 3], [0, 4, 1]]),
    ),
    Case(WIDE + "\nSource: us\n", "", "skip_footer: 1", PETS),
    Case(WIDE + "Source: us\n", "", "skip_footer: 1", PETS),
    Case(WIDE + "asked,in,May\n", "", "skip_footer: 1", PETS),
    Case("9 2\ndog 1 4.5\ncat 0 4\n", "", "skip_rows: 1", HEADLESS),
    Case(
        "object\tlegs\ndog\t1\t4.5\ncat\t0\t4\n",
        "",
        "item_column: 1",
        ("dog cat", "object legs", PETS[2]),
    ),
    # Which column is what
    Case("barks,legs,animal\n1,4.5,dog\n0,4,cat\n", "", "item_column: animal", PETS),
    Case("nm,a\n434,1\n445,2\n", "", "item_column: nm", ("434 445", "a", [[1], [2]])),
    Case("barks,legs\n1,4.5\n0,4\n", "", "item_column: none", (None, *PETS[1:])),
    Case("who,what,n\n1,1,1\n1,2,4.5\n2,2,4\n", "", "layout: long", ("1 2", "1 2", PETS[2])),
    Case("animal,kind,barks,legs\ndog,pet,1,4.5\ncat,pet,0,4\n", "", "omit_columns: [kind]", PETS),
    Case(
        'animal,"a, b: c",barks,legs\ndog,pet,1,4.5\ncat,pet,0,4\n', "", "omit_columns: [2]", PETS
    ),
    Case(
        "name,#,2,3\ndog,pet,1,4.5\ncat,pet,0,4\n",
        "",
        "omit_columns: [2-2]",
        ("dog cat", "2 3", PETS[2]),
    ),
    Case(
        "id,animal,barks,legs\n7,dog,1,4\n9,cat,0,4\n4,owl,0,2\n",
        "",
        "item_column: animal > omit_features: [id]",
        THREE,
    ),
    Case(COUNTED.format("Unnamed: 0"), "", "item_column: animal > omit_features: [1]", THREE),
    Case(COUNTED.format("X"), "item_column: animal", "omit_features: [X]", THREE),
    Case(
        COUNTED.format("age"),
        "item_column: animal",
        "keep_features: [1-3]",
        (THREE[0], "age barks legs", [[1, 1, 4], [2, 0, 4], [3, 0, 2]]),
    ),
    Case(
        "X,trait,dog,cat\n1,a,1,0\n2,b,4,4\n3,c,0,1\n",
        "layout: transposed; feature_column: trait",
        "omit_items: [X]",
        ("dog cat", "a b c", [[1, 4, 0], [0, 4, 1]]),
    ),
    Case(LONG, "", "layout: long", PETS),
    Case("item,feature,value\n" + PAIRS, "", "layout: long", PETS),
    Case("feature,dog,cat\nbarks,1,0\nlegs,4.5,4\n", "", "layout: transposed", PETS),
    Case(WIDE.replace("animal", "property"), "", "item_column: 1", PETS),
    Case(LONG, "value_column: n", "layout: long", PETS),
    Case(WIDE, "layout: vectors; item_column: animal", "layout: wide", PETS),
    Case(
        "1 0 0\n4 4 2\n",
        "item_names_from: three.txt; header: false",
        "layout: transposed",
        (THREE[0], None, THREE[2]),
    ),
    Case(NUMBERED, "header: false", "item_column: 1", ("1 2 3 4", None, [[5], [0], [2], [2]])),
    Case(
        NUMBERED,
        "header: false",
        "item_column: none",
        (None, None, [[1, 5], [2, 0], [3, 2], [4, 2]]),
    ),
    Case(
        "attribute,who,n\nbarks,dog,1\nlegs,dog,4.5\nlegs,cat,4\n",
        "layout: long",
        "item_column: who; feature_column: attribute",
        PETS,
    ),
    Case(
        BARE,
        "header: false; item_names_from: headed.txt",
        "item_names_from: {path: headed.txt, header: true}",
        HEADLESS,
    ),
    # Values and names
    Case(WIDE.replace(",1,", ",x,"), "", "recode: [x=1]", PETS),
    Case(WIDE.replace(",0,", ",unsure,"), "", "recode: [unsure=missing] > missing: zero", PETS),
    Case(WIDE.replace(",0,", ",#DIV/0!,"), "", "recode: ['#DIV/0!=0']", PETS),
    Case(WIDE.replace(",4\n", ",\n"), "", "missing: mean", (*PETS[:2], [[1, 4.5], [0, 4.5]])),
    Case(
        "animal,barks,c,legs\ndog,1,,4.5\ncat,0,,4\n", "missing: mean", "omit_features: [c]", PETS
    ),
    Case(
        "animal,barks,legs\ndog,,4\n",
        "missing: mean",
        "missing: zero",
        ("dog", "barks legs", [[0, 4]]),
    ),
    Case(WIDE + "eel,,\n", "missing: mask", "omit_items: [eel]", PETS),
    Case(WIDE + "Total,1,8.5\n", "", "omit_items: [Total]", PETS),
    Case(
        WIDE + "Total,1,8.5\nMean,.5,4.25\n", "", "omit_items: [Total] > omit_items: [Mean]", PETS
    ),
    Case(WIDE + "Total:,1,8.5\n", "", "omit_items: [3]", PETS),
    Case(WIDE + ",1,2\n", "", "omit_items: [3]", PETS),
    Case(
        "animal,in,barks,,legs\ndog,1,1,7,4.5\ncat,2,0,7,4\n",
        "input_columns: [in]",
        "omit_features: [2]",
        PETS,
    ),
    Case("n,a\ndog,1\ndog,2\n", "", "duplicates: keep", (("dog", "dog (2)"), "a", [[1], [2]])),
    Case("n,a\ndog,1\ndog,2\n", "", "duplicates: sum", ("dog", "a", [[3]])),
    Case(
        "n,x,a\nb,1,1\nb,2,2\n",
        "input_columns: [x]; duplicates: sum",
        "duplicates: keep",
        (("b", "b (2)"), "a", [[1], [2]]),
    ),
    Case(
        "n,x,y,a\nb,1,2,3\n",
        "context_columns: [y]",
        "input_columns: [x] > input_columns: [y]",
        ("b", "a", [[3]]),
    ),
    # Long files
    Case(PAIRS, "layout: long", "header: false", PETS),
    Case("Pets,of,ours\n" + PAIRS, "layout: long; skip_rows: 1", "header: false", PETS),
    Case("who,what,2019\n" + PAIRS, "layout: long", "skip_rows: 0", PETS),
    Case("Pets\nwho,legs,n\n" + PAIRS, "layout: long", "item_column: who", PETS),
    Case(
        "Pets\ndog,legs,4.5\ndog,barks,1\ncat,legs,4\n",
        "layout: long; skip_rows: 1",
        "header: false",
        ("dog cat", "legs barks", [[4.5, 1], [4, 0]]),
    ),
    Case("Pets,,Counts\n" + LONG, "layout: long", "skip_rows: 1", PETS),
    Case("Pets,of,ours\n" + LONG, "layout: long", "skip_rows: 1", PETS),
    Case("Pets,of,ours\nwho,what,present\n" + PAIRS, "layout: long", "skip_rows: 1", PETS),
    Case(LONG, "layout: long; header: false", "header: true", PETS),
    Case(LONG.replace(",1\n", ",y\n"), "layout: long", "skip_rows: 0", PETS),
    Case(
        "Pets\nowl,barks,1\ncat,legs,4\n",
        "layout: long; skip_rows: 1",
        "header: false",
        ("owl cat", "barks legs", [[1, 0], [0, 4]]),
    ),
    Case("Pets,of,ours\nwho,what,count\n" + PAIRS, "layout: long", "skip_rows: 1", PETS),
    Case(LONG + "Total,,9.5\n", "layout: long", "skip_footer: 1", PETS),
    Case(
        "a,b,c,d\n" + PAIRS.replace("\n", ",x\n"),
        "layout: long",
        "item_column: a; feature_column: b > value_column: c",
        PETS,
    ),
    Case(
        "a,b,rank\ndog,x,3\ncat,y,2\n",
        "layout: long; item_column: a; feature_column: b",
        "value_column: none",
        ("dog cat", "x y", [[1, 0], [0, 1]]),
    ),
    Case(
        "a,b,c\ndog,x,often\ncat,y,often\n",
        "layout: long",
        "omit_columns: [c]",
        ("dog cat", "x y", [[1, 0], [0, 1]]),
    ),
    Case(LONG.replace("dog,legs", "Dog,legs"), "layout: long", "spellings: merge", PETS),
    Case(
        "a,b\nus,x\nUS,y\n", "layout: long", "spellings: keep", ("us US", "x y", [[1, 0], [0, 1]])
    ),
    Case(
        'a,b\nus,x\n"""",y\n', "layout: long", "spellings: keep", ('us "', "x y", [[1, 0], [0, 1]])
    ),
    Case(LONG.replace("4.5", "4") + "dog,legs,0.5\n", "layout: long", "duplicates: sum", PETS),
    # Similarities
    Case(",a,b\na,1,.75\nb,.25,1\n", "asymmetric: mean", SIMILAR, ALIKE),
    Case(",a,b\na,1,.75\nb,.25,1\n", SIMILAR, "asymmetric: mean", ALIKE),
    Case(",a,b\na,1,2\nb,2,1\n", SIMILAR, "indefinite: clip", ("a b", "a b", [[1, 2], [2, 1]])),
    Case("x,y,s\na,b,0.5\n", SIMILAR, "layout: long > self_similarity: 1", ALIKE),
    Case("a,b,0.5\n", SIMILAR + "; header: false", "layout: long > self_similarity: 1", ALIKE),
    Case(",a,b,note\na,1,.5,x\nb,.5,1,y\n", SIMILAR, "omit_columns: [note]", ALIKE),
    Case(
        ",a,b\na,1,\nb,,1\n",
        SIMILAR + "; missing: mask",
        "missing: zero",
        ("a b", "a b", [[1, 0], [0, 1]]),
    ),
    Case(
        ",a,a\na,1,0\na,0,1\n",
        SIMILAR,
        "duplicates: keep",
        (("a", "a (2)"), ("a", "a (2)"), [[1, 0], [0, 1]]),
    ),
    Case(
        ",a,a\na,1,0\na,0,1\n",
        SIMILAR + "; duplicates: sum",
        "duplicates: keep",
        (("a", "a (2)"), ("a", "a (2)"), [[1, 0], [0, 1]]),
    ),
    # Other formats
    Case(saved(two_sheets), "", "sheet: pets", PETS, "t.xlsx"),
    Case(NPZ, "", "variable: y", (None, None, PETS[2]), "t.npz"),
    Case(NPY, "layout: long", "layout: wide", (None, None, PETS[2]), "t.npy"),
    Case(NPY, "layout: long", "layout: transposed", (None, None, [[1, 0], [4.5, 4]]), "t.npy"),
    Case(NETCDF, "", "layout: transposed", (None, None, [[1, 0], [4.5, 4]]), "t.nc"),
    Case(PARQUET, "layout: vectors", "layout: wide", PETS, "t.parquet"),
]
# These name the key at fault, and advise nothing.
FAULTS = {
    "has no meaning with `layout: {it}`. ",
    "has no meaning with `content: similarity`.",
    "Name only some of `input_columns`.",
}


def as_keys(settings):
    """The keys that a sweep file makes of these lines."""
    return YAML(typ="safe").load("\n".join(filter(None, settings))) or {}


def follow(case, folder):
    """The table at the end, and each error's message with the mentions taken from it."""
    for name, content in {case.file: case.content, **SIDE_FILES}.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    keys, taken = as_keys(case.keys.split("; ")), []
    for step in case.steps.split(" > "):
        with pytest.raises(InputError) as caught:
            read_table(case.file, Options(**checked(Options, keys)), folder=folder)
        message, settings = caught.value.message, step.split("; ")
        offered = [part for part in message.parts if isinstance(part, Mention)]
        for setting in settings:
            # Advice with a value is taken to the letter, and the user supplies any other.
            fitting = [m for m in offered if str(m) in (setting, setting.partition(":")[0])]
            assert fitting, f"{message!r} does not advise {setting}"
            taken.append((message, max(fitting)))
        for name, value in as_keys(settings).items():
            keys[name] = keys.get(name, []) + value if isinstance(value, list) else value
    return read_exact(case.file, Options(**checked(Options, keys)), folder), taken


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    return [pair for case in CASES for pair in follow(case, folder)[1]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.steps)
def test_advice_leads_to_the_table(case, tmp_path):
    table, _ = follow(case, tmp_path)
    *names, values = case.table
    items, features = (tuple(x.split()) if isinstance(x, str) else x for x in names)
    assert (table.item_names, table.feature_names, table.values.tolist()) == (
        items,
        features,
        values,
    )


def test_the_command_line_gives_the_same_advice(taken):
    parser = build_parser(["analyze"])
    for mention in {mention for _, mention in taken if mention.value}:
        with pytest.raises(InputError) as caught, as_options():
            raise InputError(Message(mention))
        arguments = parser.parse_args(["analyze", "t.csv", *shlex.split(str(caught.value))])
        in_a_file = checked(Options, as_keys([str(mention)]))
        assert checked(Options, given_keys(arguments, TABLE_KEYS)) == in_a_file


def test_no_advice_is_left_out(taken):
    """Each key that a template in the readers mentions is followed in some case above."""
    files = set(Path(reading.__file__).parent.glob("*.py"))
    # Their advice is followed in test_side_files.py and in tests/data/test_graph.py.
    elsewhere = ("edge_list.py", "item_files.py", "_read_names", "side_keys")
    elsewhere += ("word_pairs.py",)  # it reads running text, which has no `Options`
    files = {file for file in files if file.name not in elsewhere}
    templates = {
        node.args[0].value
        for file in files
        for definition in ast.parse(file.read_text()).body
        if getattr(definition, "name", "") not in elsewhere
        for node in ast.walk(definition)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "keyed"
    }
    unfollowed = []
    for template in templates - FAULTS:
        pieces = [re.sub(r"\\{\w+\\}", ".+?", re.escape(piece)) for piece in template.split("`")]
        for at in range(1, len(pieces), 2):
            patterns = (
                ("".join([*pieces[:at], re.escape(str(mention)), *pieces[at + 1 :]]), message)
                for message, mention in taken
                if re.fullmatch(pieces[at], str(mention))
            )
            if not any(re.search(pattern, message) for pattern, message in patterns):
                unfollowed.append((template, template.split("`")[at]))
    assert len(templates) > 40
    assert unfollowed == []
