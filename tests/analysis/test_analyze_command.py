import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from semdyn.analysis import analyze, draw
from semdyn.analysis.loading import TRAINING_KEYS
from semdyn.cli.parser import build_parser
from semdyn.data.from_file import FromFile
from semdyn.keys import declared
from semdyn.store.folder import Store

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config" / "sweeps" / "living_things.csv"


def test_every_table_key_is_an_option():
    for key in declared(FromFile).keys() - {"path", *TRAINING_KEYS}:
        words = ["analyze", "x.csv", f"--{key.replace('_', '-')}", "1"][: 3 + (key != "header")]
        assert getattr(build_parser(words).parse_args(words), key) in ("1", ["1"], True)


def test_the_reference_names_every_option_that_is_no_table_key(command, capsys):
    page = (ROOT / "docs" / "guide" / "analyze.md").read_text()
    keys = {f"--{key.replace('_', '-')}" for key in declared(FromFile)} | {"--help"}
    for name in ("analyze", "exponent"):
        with pytest.raises(SystemExit):
            command(name, "--help")
        options = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE)) - keys
        assert options and not [option for option in options if option not in page]


def test_an_analysis_without_a_report_does_not_load_matplotlib(tmp_path):
    code = (
        "import sys; from semdyn.cli import main; "
        "sys.exit(main(sys.argv[1:]) or 'matplotlib' in sys.modules)"
    )
    words = [sys.executable, "-c", code, "analyze", EXAMPLE, "--no-report", "--shuffles", "3"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "t_half" in done.stdout


def test_json_holds_the_shape_and_every_singular_value(record):
    found = record("analyze", EXAMPLE, "--omit-items", "oak", "1-2", "--center", "features")
    table = pd.read_csv(EXAMPLE, comment="#", index_col=0).iloc[2:].drop("oak")
    exact = np.linalg.svd(table - table.mean(), compute_uv=False)
    assert (found["n_items"], found["n_features"]) == (14, 23)
    np.testing.assert_allclose(found["singular_values"], exact[exact > 1e-9])
    assert not list(Path().iterdir())


@pytest.mark.parametrize("text", ["5\n", "1,2,3\n", "1\n2\n3\n", "1,0\n0,1e-8\n", "1,1\n1,1\n"])
@pytest.mark.slow
def test_the_smallest_tables_are_analysed_and_drawn(record, text):
    Path("t.csv").write_text(text)
    found = record("analyze", "t.csv", "--no-header", "--shuffles", "3")
    top = np.linalg.norm(np.loadtxt("t.csv", delimiter=",", ndmin=2), 2)
    assert found["singular_values"][0] == pytest.approx(top)
    assert {"spectrum", "modes", "paths"} <= set(draw(analyze("t.csv", header=False)))


@pytest.mark.slow
def test_names_stay_text(command):
    names = ["<script>alert(1)</script>", r"$\frac{$", "\x1b[2Jred", "../up", "\u202eNA", "001"]
    table = pd.DataFrame(np.tril(np.ones((6, 6))), names, names).rename_axis("item")
    file = Path("..<b>\x1b$x$.csv")
    table.to_csv(file)
    pd.Series(range(7), [*names, "<i>\x07"], name="mean").rename_axis("item").to_csv("r.csv")
    status, output, _ = command("analyze", file, *["--typicality", "r.csv"] * 2, "--modes", "2")
    [report] = Path("results/analyses").glob("*/report.html")
    page = report.read_text()
    assert status == 0 and re.fullmatch(r"[\w-]+", report.parent.name)
    assert not set("\x1b\x07\u202e") & set(output + page) and r"\x1b[2Jred" in output
    assert "&lt;script&gt;" in page and not re.search("<script|<i>|<b>\\\\", page)
    assert page.count('src="data:image/png') == page.count("src=") == 6
    assert json.loads((report.parent / "analysis.json").read_text())["typicality"]["n_items"] == 6
    assert "\x1b" not in command("analyze", file, "--omit-items", "2Jred")[2]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "1,2\n3,4\n",
            [],
            ["--header: skip_rows.csv, line 1", "Set --no-header;", "--skip-rows 0"],
        ),
        ("item,a,b\nx,1,\ny,1,0\n", [], ["--missing: ", "set --missing zero or --missing mean"]),
        ("item,a\nomit_items,1\nomit_items,0\n", [], ["'omit_items' repeats", "--duplicates keep"]),
        ("item,a,b\nx,u,1\ny,v,0\n", [], ["--layout long", "--omit-columns a, --item", "--recode"]),
        ("item,a\nx,1\n", ["--value-column", "a"], ["--value-column: ", "Set --layout long"]),
        ("item,a\nx,1\n", ["--layout", "lung"], ["--layout: ", "Did you mean long?"]),
        ("item,a\nx,1\n", ["--eps0", "nan"], ["--eps0: cannot read"]),
        ("item,a\nx,1\n", ["--typicality", "none.csv"], ["cannot read none.csv"]),
        ("item,a\nx,1\n", ["--typicality-column", "a"], ["needs --typicality FILE"]),
        ("item,a,b\nx,1,2\n", ["--acquisition", "skip_rows.csv"], ["--acquisition-column: "]),
        ("item,a\nx,1\n", ["--similarity", "skip_rows.csv"], ["--similarity-key layout=long"]),
        ("item,a\nx,1\n", ["--to", "skip_rows.csv/report"], ["skip_rows.csv is a file"]),
        ("", [], ["skip_rows.csv is empty"]),
    ],
)
def test_errors_speak_of_options(command, text, options, expected):
    Path("skip_rows.csv").write_text(text)
    status, output, errors = command("analyze", "skip_rows.csv", *options)
    assert (status, output) == (2, "")
    assert all(words in errors for words in expected), errors
    assert not re.search(r"\b(path|layout|missing|header|duplicates): (long|zero|false)", errors)


def ratings_files():
    names = pd.read_csv(EXAMPLE, comment="#", index_col=0).index
    for file, part in (("a.csv", names[:6]), ("b.csv", names[6:13])):
        order = np.arange(len(part))
        pd.DataFrame({"mean": order, "turned": -order}, part).to_csv(file)
    return "analyze", EXAMPLE, "--shuffles", 0, "--typicality", "a.csv"


def test_every_file_and_column_that_is_named_is_compared(record):
    first = ratings_files()
    found = record(*first, "--typicality", "b.csv")
    assert [(one["source"], one["n_items"]) for one in found["comparisons"]] == [
        ("a.csv", 6),
        ("b.csv", 7),
    ]
    assert found["typicality"]["source"] == "b.csv"
    columns = "--typicality-column", "mean", "--typicality-column", "turned"
    rho, turned = (one["predictions"][0]["rho"] for one in record(*first, *columns)["comparisons"])
    assert rho["value"] == pytest.approx(-turned["value"])
    paired = record(*first, "--typicality", "b.csv", *columns)["comparisons"]
    assert [(one["source"], one["column"]) for one in paired] == [
        ("a.csv", "mean"),
        ("b.csv", "turned"),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--rename a=b --rename a=c", "gives 'a' both 'b' and 'c'"),
        ("--typicality-key sheet=1 --typicality-key sheet=2", "gives 'sheet' both"),
        ("--typicality b.csv" + " --typicality-column mean" * 3, "2 files, and"),
    ],
)
def test_repeats_that_conflict_are_refused(command, words, message):
    status, _, errors = command(*ratings_files(), *words.split())
    assert status == 2 and message in errors


def test_the_first_and_the_last_feature_kept_are_named(command, record):
    features = pd.read_csv(EXAMPLE, comment="#", index_col=0).columns
    words = "analyze", EXAMPLE, "--keep-features", "3-15", "--shuffles", 0
    assert record(*words)["first_and_last_feature"] == [features[2], features[14]]
    assert f"…, {features[14]}" in " ".join(command(*words, "--no-report")[1].split())


def test_a_sweeps_report_is_never_replaced(command):
    store = Store(Path("done"))
    store.sweep_file.parent.mkdir(parents=True)
    store.sweep_file.touch()
    status, _, errors = command("analyze", EXAMPLE, "--to", "done")
    assert status == 2 and "holds a sweep" in errors and not store.report.exists()


def test_the_exponent_of_two_files(command, record):
    patterns = np.random.default_rng(0).standard_normal((12, 20))
    names = [f"n{at}" for at in range(12)]
    neural = pd.DataFrame(patterns @ patterns.T, names, names)
    neural.to_csv("neural.csv")
    pairs = (neural @ neural).rename(index={"n0": "N0"}, columns={"n0": "N0"}).stack()
    pairs.rename_axis(["first", "second"]).rename("rating").to_csv("people.csv")
    files = ("exponent", "people.csv", "neural.csv")
    assert "--behavioural-key layout=long" in command(*files)[2]
    files += ("--behavioural-key", "layout=long")
    found = record(*files)
    assert (found["exponent"]["value"], found["unmatched"]) == (2, {"N0": "n0"})
    status, output, _ = command(*files, "--rename", "N0=n0", "--to", "out")
    assert status == 0 and "12 items, 66 pairs" in output and "2.00 [2.00, 2.00]" in output
    assert Path("out/figures/exponent.pdf").exists()
