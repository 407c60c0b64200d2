"""Files as people save them give the clean table, or a message with the place and the fix."""

import re

import pytest

from semdyn.data import limits
from semdyn.data.reading import Options, read_table, text
from semdyn.errors import InputError

CLEAN = (("dog", "cat"), ("barks", "legs"), [[1, 4.5], [0, 4]])
WIDE = "animal,barks,legs\ndog,1,4.5\ncat,0,4\n"
LONG = {"layout": "long"}
NAMED = {"layout": "long", "item_column": "who", "feature_column": "what"}


def parts(table):
    return table.item_names, table.feature_names, table.values.tolist()


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (WIDE, {}),
        ("sep=:\n" + WIDE.replace(",", ":"), {}),
        (WIDE.replace(",", ":"), {"separator": ":"}),
        ("# made in May, by us, for you\n" + WIDE, {}),
        ("Pets\nAsked in May\n" + WIDE, {}),
        ("a,b,c\n" + WIDE, {"skip_rows": 1}),
        ("a,b,c\n" + WIDE, {"item_column": "animal"}),
        (WIDE + "\nSource: us\nand them\n", {"skip_footer": 2}),
        (WIDE.encode("utf-16"), {"encoding": "utf-16"}),
        ('"barks" "legs"\n"dog" 1 4.5\n"cat" 0 4\n', {}),
        ("     barks  legs\ndog      1   4.5\ncat\t0\t4.0\n", {}),
        ("animal barks legs\ndog 1,0 4,5\ncat 0,0 4,0\n", {}),
        ('"","animal","barks","legs"\n"1","dog",1,4.5\n"2","cat",0,4\n', {}),
        ('animal,barks,legs\n"dog" , WAHR,"4,5"\n\u00a0cat\u200b,Falsch,4\n', {}),
        ('"name"\t"barks"\t"legs"\n"1"\t"dog"\t1\t4.5\n"2"\t"cat"\t0\t4\n', {}),
        (",animal,barks,legs\n0,dog,x,4.5\n1,cat,,4\n", {"recode": ("x=1",), "missing": "zero"}),
        (
            'animal,"barks\n",legs,note\ndog,1,4.5,"loud,\nbig"\ncat,0,4,\n',
            {"omit_columns": ("4",)},
        ),
        (WIDE.replace("4.5", "４．５"), {}),
        ("barks,legs,animal\n1,4.5,dog\n0,4,cat\n", {"item_column": "3"}),
        ("animal,barks,,legs\ndog,x,,4.5\ncat,,,4\n", {"recode": ("X=1",), "missing": "zero"}),
        (WIDE + "Total,1,8.5\n", {"omit_items": ("Total",)}),
        (WIDE + "eel,?,oops\n", {"keep_items": ("1-2",)}),
        ("animal,barks,kind,legs\ndog,1,pet,4.5\ncat,0,pet,4\n", {"omit_features": ("kind",)}),
        ("animal,barks,kind,legs\ndog,1,pet,4.5\ncat,0,pet,4\n", {"omit_columns": ("3",)}),
        ("trait,dog,cat\nbarks,1,0\nlegs,4.5,4\n", {"layout": "transposed"}),
        ("who,what,n\ndog,barks,1\ndog,legs,4.5\ncat,legs,4\n", LONG),
        ("who,what,n\ndog,barks,1\ndog,legs,4.5\ncat,legs,4\n", NAMED),
        ("value,feature,item\n1,barks,dog\n4.5,legs,dog\n4,legs,cat\n", LONG),
        (",who,what,n\n0,dog,barks,1\n1,dog,legs,4.5\n2,cat,legs,4\n", LONG),
        ("dog,barks,1\ndog,legs,4.5\ncat,legs,4\n", {**LONG, "header": False}),
        ("who,what,n\ndog,barks,1\nDog,legs,4.5\ncat,LEGS.,4\n", {**LONG, "spellings": "merge"}),
    ],
)
def test_forms_of_one_table(read, content, keys):
    assert parts(read(content, **keys)) == CLEAN


@pytest.mark.parametrize(
    ("content", "keys", "key", "message"),
    [
        ("\n ,\n", {}, "path", "t.csv is empty"),
        ("animal,barks\n", {}, "header", "no data below"),
        ("animal\ndog\ncat\n", {}, "separator", "names but no values"),
        ("animal,f\nérable,1\n".encode("cp1252"), {}, "encoding", "cp1252"),
        (WIDE.encode("utf-16-le"), {}, "encoding", "utf-16"),
        (WIDE, {"encoding": "klingon"}, "encoding", "unknown"),
        (WIDE, {"separator": "commas"}, "separator", "one character"),
        (WIDE, {"value_column": "legs"}, "value_column", "Set layout: long"),
        (WIDE, {"indefinite": "clip"}, "indefinite", "content: similarity"),
        (WIDE, {"keep_items": ("dgo",)}, "keep_items", "Did you mean dog?"),
        (WIDE, {"omit_features": ("3",)}, "omit_features", "from 1 to 2"),
        (WIDE, {"omit_items": ("1-2",)}, "omit_items", "no items"),
        (WIDE, {"recode": ("x",)}, "recode", "like x=1"),
        (WIDE, {"header": False}, "path", "set header: true"),
        ("1,0\n0,1\n", {}, "header", "line 1: this row holds values"),
        ("dog,0.5,2\ncat,1,3\n", {}, "header", "skip_rows: 0"),
        ("a,b\n3,4\n7,1\n", {}, "item_column", "item_column: none"),
        ("1,,2\n3,,4\n", {"header": False}, "missing", "line 1, column 2"),
        ("1 2 3\n4 5\n6 7 8\n", {"header": False, "missing": "zero"}, "path", "line 2: cut at"),
        (WIDE + "\neel,0,Inf\nant,NA,\n", {}, "missing", "line 5, column 3: the value is missing"),
        (WIDE + "eel,0,-999\n", {"recode": ("-999=missing",)}, "missing", "line 4, column 3"),
        (WIDE + '"an\neel",0,0\nant,0,six\n', {}, "path", "line 6, column 3: 'six' is not"),
        (WIDE + "eel,0,1_0\n", {}, "path", "'1_0' is not a number"),
        (WIDE + "eel,0,0x10\n", {}, "path", "'0x10' is not a number"),
        (WIDE + "eel,0\n", {"missing": "zero"}, "path", "line 4: cut at each ',', it has 2"),
        (WIDE + "eel,0,0,5\n", {}, "path", "line 4: cut at each ',', it has 4"),
        (WIDE + '"eel,0,0\nant,0,6\n', {}, "quotes", "line 4: a quote opens"),
        ('who,what\ndog,a\n",b\n",c\n', LONG, "quotes", "line 3: a quote opens a cell that takes"),
        (
            'who,what\ndog,a\n",b\n',
            {**LONG, "quotes": "text"},
            "spellings",
            "line 3, column 1: this looks like a ditto",
        ),
        ("who,what\ndog,a\n〃,b\n", LONG, "spellings", "ditto"),
        (WIDE + "Mean,0.5,4.25\nSD,0.7,0.4\n", {}, "omit_items", "with any other summaries"),
        ('n,a\n"we,oops\ndog,2\nsaid",3\n', {}, "quotes", "takes in the rows down to line 4"),
        ('who,what\nno,"big\nnail,12"\n', LONG, "quotes", "takes in the rows down to line 3"),
        ('n,a\n"we,x\nsaid",1\n', {"recode": ("x=1",)}, "quotes", "takes in the rows"),
        ("Title\n3,1,2\n4,5,6\n", {"skip_rows": 1}, "header", "a letter before each heading"),
        (WIDE + ",0,0\n", {}, "path", "line 4, column 1: the item has no name"),
        (WIDE + "dog,0,0\n", {}, "duplicates", "line 4, column 1: the item 'dog' repeats line 2"),
        ("animal,a,a\ndog,1,0\n", {}, "duplicates", "column 3: the feature 'a' repeats"),
        (WIDE + "Total,1,8.5\n", {}, "omit_items", "omit_items: [Total]"),
        ("animal,a,b,Mean\ndog,1,2,1.5\ncat,0,1,0.5\n", {}, "omit_features", "column 4"),
        (WIDE + ",,\nSource: us,,\n", {"missing": "zero"}, "skip_footer", "skip_footer: 1"),
        ("animal;a;b\ndog;1,234;2\ncat;0;1\n", {}, "decimal", "line 2, column 2: in '1,234'"),
        ("animal;a;b\ndog;1.234;2\ncat;0;1\n", {}, "decimal", "decimals or thousands"),
        ("animal;a;b\ndog;1,5;2\ncat;0;1.5\n", {}, "decimal", "one mark"),
        ('animal,a,b\ndog,1.234,"0,5"\n', {}, "decimal", "one mark"),
        ("dog,Y\ncat,NA\nowl,N\n", {"missing": "zero"}, "header", "header: false"),
        ("dog,Y,N\ncat,N,N\n", {}, "header", "header: false"),
        ("animal;a\ndog;1.5\n", {"decimal": "comma"}, "path", "'1.5' is not a number"),
        ("who,what,n\ndog,barks,1\ncat,purrs,1\n", {}, "path", "layout: long"),
        ("who,what\ndog,a\ncat,a\ndog,a\n", LONG, "duplicates", "line 4: the pair 'dog', 'a'"),
        ("who,what,n\ndog,a,1\n,b,1\n", LONG, "path", "line 3, column 1: the name is blank"),
        ("who,what,n\ndog,a,1\ndog,b,\n", LONG, "missing", "line 3, column 3"),
        ("who,what\ndog,a\nDog,b\n", LONG, "spellings", "'Dog' is also spelled 'dog'"),
        ("dog,a,1\ncat,b,2\n", LONG, "header", "header: false"),
        ("dog,a\ndog,b\n", LONG, "header", "header: false"),
        ("who,what\ndog,a\nwho,what\n", NAMED, "path", "line 3: the header appears again"),
        ("who,n\ndog,0.5\ncat,2\n", LONG, "item_column", "set item_column and feature_column"),
        ("who,how,what,n\ndog,can,bark,1\n", LONG, "item_column", "who, how, what, n"),
        ("who,what,n,rank\ndog,a,0,2\n", NAMED, "value_column", "under n, rank"),
        ("who,what,subject\ndog,a,7\n", NAMED, "value_column", "value_column: none"),
        ("value,what,who\n1,a,dog\n", LONG, "item_column", "value, what, who"),
        ("whom,what\ndog,a\n", NAMED, "item_column", "Did you mean whom?"),
        (
            "Pets,,Counts\nwho,what,count\ndog,a,1\ncat,b,2\n",
            LONG,
            "item_column",
            "Pets, 2, Counts",
        ),
    ],
)
def test_refusals(read, content, keys, key, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        read(content, **keys)
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("1,234;2", "comma", [1.234, 2]),
        ("1,234;2", "point", [1234, 2]),
        ("1.234;2", "comma", [1234, 2]),
        ("1.234;0,5", None, [1234, 0.5]),
        ("1,234;0.125", None, [1234, 0.125]),
        ("1\u202f234,5;−2,5E-1", None, [1234.5, -0.25]),
    ],
)
def test_decimal_and_thousands_marks(read, cells, decimal, expected):
    assert read(f"animal;a;b\ndog;{cells}\n", decimal=decimal).values.tolist() == [expected]


def test_quoted_numbers_between_commas(read):
    assert read('animal,a,b\ndog,"1.450,5","0,25"\n').values.tolist() == [[1450.5, 0.25]]


@pytest.mark.parametrize("headings", [[1990], [2020, 2010, 2005], range(12), range(1, 11)])
def test_skip_rows_vouches_for_years_and_a_long_count(read, headings):
    names = tuple(map(str, headings))
    line = ",".join(names)
    table = read(f"Title\nanimal,{line}\ndog{',1' * len(names)}\n", skip_rows=1)
    assert table.feature_names == names
    with pytest.raises(InputError, match="header: false"):
        read(f"Title\ncat,{line}\ndog,{line}\n", skip_rows=1)


@pytest.mark.parametrize("row", ["1,2,3", "10,20,30", "2,1,0.5", "103,101,107", "5000"])
def test_skip_rows_never_loses_a_first_row(read, row):
    content = f"Title\ndog,{row}\ncat{',0' * (row.count(',') + 1)}\n"
    with pytest.raises(InputError, match="header: false"):
        read(content, skip_rows=1)
    assert read(content, skip_rows=1, header=False).item_names == ("dog", "cat")


def test_a_counter_s_heading_alone_raises_no_question(read):
    content = "animal,row,index\ndog,4,7\ncat,1,2\nowl,3,5\n"
    assert read(content).feature_names == ("row", "index")
    assert read(content.replace("row", "id"), layout="transposed").item_names == ("id", "index")
    for doubtful in (content.replace("row", "id"), "animal,row\ndog,1\ncat,2\nowl,3\n"):
        with pytest.raises(InputError, match="seems to number the rows"):
            read(doubtful)


def test_features_that_count_up_are_no_row_numbers(read):
    content = "animal,x,age\ndog,0,1\ncat,1,2\nowl,2,3\n"
    assert read(content).feature_names == ("x", "age")
    content = "id,word,a,b\n11,dog,0,1\n12,cat,1,0\n13,owl,1,1\n"
    assert read(content, item_column="word", keep_features=("2-3",)).feature_names == ("a", "b")


def test_numbers_as_names(read):
    table = read("colour,434,445\n7,1,2\n9,3,4\n", item_column="colour")
    assert parts(table) == (("7", "9"), ("434", "445"), [[1, 2], [3, 4]])
    assert parts(read("a,b\n3,4\n", item_column="none")) == (None, ("a", "b"), [[3, 4]])
    assert read("animal,a\nNA,1\nnull,2\ndog,3\n").item_names == ("NA", "null", "dog")


@pytest.mark.parametrize(("policy", "merged"), [("sum", -4), ("mean", -2), ("max", -1)])
def test_merging(read, policy, merged):
    expected = (("dog", "cat"), ("a",), [[merged], [5]])
    keys = {"duplicates": policy, "missing": "mean"}
    assert parts(read("animal,a\ndog,-1\ncat,5\ndog,-3\ndog,\n", **keys)) == expected
    assert parts(read("animal,a,a\ndog,-1,-3\ncat,5,\n", **keys)) == expected
    assert parts(read("i,f,n\ndog,a,-1\ncat,a,5\ndog,a,-3\n", **LONG, **keys)) == expected


def test_numbering_repeated_names(read):
    table = read("animal,a\nfrog,1\nfrog,2\nfrog (2),3\nfrog,4\n", duplicates="keep")
    assert table.item_names == ("frog", "frog (3)", "frog (2)", "frog (4)")


def test_filling_then_binarizing(read):
    content = "animal,a,b\ndog,1,NA\ncat,,3\neel,4,0\n"
    assert read(content, missing="zero").values.tolist() == [[1, 0], [0, 3], [4, 0]]
    assert read(content, missing="mean").values.tolist() == [[1, 1.5], [2.5, 3], [4, 0]]
    binary = read(content, missing="mean", binarize_above=1.5)
    assert binary.values.tolist() == [[0, 0], [1, 1], [1, 0]]
    with pytest.raises(InputError, match="feature b has nothing but blanks"):
        read(content, missing="mean", keep_items=("dog",))


def test_counting_rows(read):
    content = "subject,who,what\n1,dog,a\n2,dog,a\n2,cat,b\n"
    table = read(content, **NAMED, value_column="none", duplicates="sum")
    assert table.values.tolist() == [[2, 0], [0, 1]]


def test_side_files(read, tmp_path):
    (tmp_path / "items.txt").write_text("  1\tdog\n  2\tcat\n\n")
    (tmp_path / "features.txt").write_text('"barks"\nlegs')
    keys = {"header": False, "item_names_from": "items.txt", "feature_names_from": "features.txt"}
    assert parts(read("1 4.5\n0 4\n", **keys)) == CLEAN
    with pytest.raises(InputError, match=r"2 names in items\.txt, but 3 items"):
        read("1 4\n0 4\n0 2\n", **keys)
    (tmp_path / "features.txt").write_text("2 wings\n4 legs\n")
    assert read("1 0\n0 1\n", **keys).feature_names == ("2 wings", "4 legs")


def test_patterns(read):
    content = "dog,cat,can,barks,legs\n1,0,1,1,0\n1,0,0,0,4\n0,1,0,0,3\n"
    table = read(content, input_columns=("1-2", "can"))
    assert parts(table) == (("dog can", "dog", "cat"), ("barks", "legs"), [[1, 0], [0, 4], [0, 3]])
    assert table.inputs.tolist() == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]
    with pytest.raises(InputError, match="share a name but not their inputs"):
        read("name,x,y\na,1,2\na,3,4\n", input_columns=("x",), duplicates="sum")


@pytest.mark.parametrize(
    ("text", "layout", "shape"),
    [
        ("item,feature,value\n1,1,1\n2,2,1\n3,1,1\n", "long", (3, 2)),
        ("Features,dog,cat\na,1,0\nb,1,1\nc,0,1\n", "transposed", (2, 3)),
    ],
)
def test_a_header_that_names_another_layout_is_not_read_as_wide(tmp_path, text, layout, shape):
    path = tmp_path / "t.csv"
    path.write_text(text)
    with pytest.raises(InputError, match=f"layout: {layout}"):
        read_table(path)
    assert read_table(path, Options(layout=layout)).values.shape == shape
    assert read_table(path, Options(item_column="1")).values.shape == (3, 2)


@pytest.mark.parametrize(
    ("file", "message"),
    [("absent.csv", "No such file"), (".", "not a file"), ("t.pkl", "as CSV"), ("t.gz", "Unpack")],
)
def test_paths_that_cannot_be_read(tmp_path, file, message):
    for name in ("t.pkl", "t.gz"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        read_table(file, Options(), folder=tmp_path)


def test_a_long_file_is_refused_before_it_is_spread(read):
    content = "who,what\n" + "".join(f"i{k},f{k}\n" for k in range(32_000))
    with pytest.raises(InputError, match="32,000 × 32,000 cells"):
        read(content, **LONG)


def test_large_files_are_judged_by_their_start(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 300)
    with pytest.raises(InputError, match="holds at least 100 × 4"):
        read("1,0,1,0\n" * 100, header=False)
    monkeypatch.setattr(text, "SAMPLE_BYTES", 160)
    with pytest.raises(InputError, match="holds about 100 × 4"):
        read("1,0,1,0\n" * 100, header=False)
