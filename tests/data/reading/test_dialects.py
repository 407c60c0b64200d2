"""A random table, written in a random dialect, comes back bit for bit."""

import csv
import io
import random

import numpy as np
import openpyxl
import pytest

from semdyn.data.reading import cells
from semdyn.errors import InputError

NAMES = [
    *("dog", "polar bear", "érable", "NA", "001", "null", "=SUM(A1)", "$x_1$", "<b>", "猫"),
    *("big, red", "a;b", 'the "best"', "o'clock", "#1", "a|b", "fly", "has fur", "oak", "red"),
]


def random_table(rng):
    shape = rng.randint(3, 8), rng.randint(3, 8)
    draw = rng.choice(
        [
            lambda: float(rng.random() < 0.5),
            lambda: float(rng.randint(-5, 2000)),
            lambda: rng.gauss(0, 1),
            lambda: float(f"{rng.gauss(0, 1) * 10.0 ** rng.randint(-300, 300):.15g}"),
        ]
    )
    values = np.array([[draw() for _ in range(shape[1])] for _ in range(shape[0])])
    return values, *(tuple(rng.sample(NAMES, size)) for size in shape)


def lay_out(layout, values, items, features, spell):
    if layout == "long":
        pairs = [
            [item, feature, spell(value)]
            for item, row in zip(items, values.tolist(), strict=True)
            for feature, value in zip(features, row, strict=True)
        ]
        return [["animal", "trait", "count"], *pairs]
    if layout == "bare":
        return [list(map(spell, row)) for row in values.tolist()]
    if layout == "transposed":
        values, items, features = values.T, features, items
    rows = [[name, *map(spell, row)] for name, row in zip(items, values.tolist(), strict=True)]
    return [["name", *features], *rows]


def check(read, content, file, layout, values, items, features):
    keys = {"header": False} if layout == "bare" else {"layout": layout}
    table = read(content, file, **keys)
    assert table.values.shape == values.shape
    assert table.values.tobytes() == values.tobytes()
    assert table.values.flags.c_contiguous
    names = (None, None) if layout == "bare" else (items, features)
    assert (table.item_names, table.feature_names) == names


@pytest.mark.parametrize("layout", ["wide", "transposed", "long", "bare"])
def test_text(read, layout, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_SIZE", 100)  # so that tables span blocks
    for seed in range(80):
        rng = random.Random(seed)
        values, items, features = random_table(rng)
        separator = rng.choice(",;\t ")
        mark = rng.choice(".,") if separator in ";\t" else "."
        truth = rng.choice([("0", "1"), ("FALSE", "TRUE"), ("no", "Yes"), ("-0.0", "+1e0")])
        binary = np.isin(values, (0, 1)).all()
        pad = rng.choice(["", " "]) if separator != " " else ""

        def spell(value, mark=mark, truth=truth, binary=binary, pad=pad):
            text = truth[int(value)] if binary else repr(value).removesuffix(".0")
            return pad + text.replace(".", mark) + pad

        rows = lay_out(layout, values, items, features, spell)
        if rng.random() < 0.3:
            rows.insert(rng.randint(2, len(rows)), [])
        if rng.random() < 0.3:
            rows[:0] = [["Survey of 2019"], []]
        if separator != " " and rng.random() < 0.3:  # as a spreadsheet pads its rows
            width = max(map(len, rows)) + 1
            rows = [row + [""] * (width - len(row)) for row in [*rows, []]]
        text = io.StringIO()
        csv.writer(
            text,
            delimiter=separator,
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        ).writerows(rows)
        content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))
        check(read, content, f"{seed}.txt", layout, values, items, features)


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_stray_quotes_never_lose_a_row(read, layout):
    for seed in range(100):
        rng = random.Random(seed)
        items, features = ([f"{kind}{at}" for at in range(rng.randint(3, 5))] for kind in "if")
        values = np.arange(len(items) * len(features)).reshape(len(items), -1) / 4
        # One name opens a quote and another closes it.
        for form in ('"{}', '{}"'):
            names = rng.choice([items, features] if layout == "long" else [items])
            at = rng.choice([at for at, name in enumerate(names) if '"' not in name])
            names[at] = form.format(names[at])
        rows = lay_out(layout, values, items, features, repr)
        content = "".join(map("{}\n".format, map(rng.choice(",;\t ").join, rows)))
        with pytest.raises(InputError):
            read(content, layout=layout)
        table = read(content, layout=layout, quotes="text")
        assert (table.item_names, table.values.tolist()) == (tuple(items), values.tolist())


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC], ids=["Excel", "R"])
def test_cells_of_several_lines_raise_no_question(read, quoting):
    def prose(rng):
        lines = (", ".join(rng.sample(NAMES[:3], rng.randint(1, 3))) for _ in range(4))
        return "\n".join(list(lines)[: rng.randint(2, 4)])

    for seed in range(100):
        rng = random.Random(seed)
        notes = rng.random() < 0.5
        names = [f"i{at}" if notes else f"i{at} {prose(rng)}" for at in range(3)]
        rows = [[name, at / 2, prose(rng)][: 2 + notes] for at, name in enumerate(names)]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting)
        writer.writerows([["animal", "size", "notes"][: 2 + notes], *rows])
        table = read(text.getvalue(), keep_features=("size",))
        assert table.item_names == tuple(name.replace("\n", " ") for name in names)
        assert table.values.tolist() == [[0], [0.5], [1]]


@pytest.mark.parametrize("layout", ["wide", "transposed", "long", "bare"])
def test_workbooks(read, layout):
    for seed in range(6):
        rng = random.Random(seed)
        values, items, features = random_table(rng)
        values = np.vectorize(lambda value: float(f"{value:.15g}"))(values)  # as Excel stores them
        book = openpyxl.Workbook()
        book.active.append(["About these data"])
        sheet = book.create_sheet("Data")
        top, left = rng.choice([1, 4]), rng.choice([1, 3])
        if top > 1:
            sheet.cell(2, 1, "Survey of 2019")
        for i, row in enumerate(lay_out(layout, values, items, features, float)):
            for j, content in enumerate(row):
                cell = sheet.cell(top + i, left + j, content)
                if isinstance(content, str):
                    cell.data_type = "s"  # not a formula
        file = io.BytesIO()
        book.save(file)
        check(read, file.getvalue(), f"{seed}.xlsx", layout, values, items, features)
