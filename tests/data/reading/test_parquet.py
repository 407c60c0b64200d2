"""Parquet files, as pandas and Arrow write them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semdyn.data import limits
from semdyn.errors import InputError

PETS = pd.DataFrame({"animal": ["NA", "big, red"], "barks": [True, False], "legs": [4.5, 1.234]})
CLEAN = (("NA", "big, red"), ("barks", "legs"), [[1, 4.5], [0, 1.234]])
PAIRS = PETS.astype({"barks": float}).melt("animal", var_name="trait").astype({"trait": "category"})


def parts(table):
    return table.item_names, table.feature_names, table.values.tolist()


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (PETS, {}),
        (PETS.set_index("animal"), {}),
        (PETS.set_index("animal").rename_axis(None), {}),
        (PETS.set_axis(np.array([7, 3])), {}),
        (PETS[["barks", "legs", "animal"]], {"item_column": "animal"}),
        (PETS.set_index("animal").astype(float).T, {"layout": "transposed"}),
        (PAIRS, {"layout": "long"}),
        (
            PETS.assign(seen=pd.Timestamp("2019-05-01"), tags=[["a"], []], image=b"\xff"),
            {"omit_columns": ("4-6",)},
        ),
    ],
)
def test_forms_of_one_table(read, frame, keys):
    assert parts(read(frame.to_parquet(), "t.parquet", **keys)) == CLEAN


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_come_back_bit_for_bit(read, dtype):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((1200, 3)) * 10.0 ** rng.integers(-30, 30, (1200, 3))).astype(
        dtype
    )
    content = pd.DataFrame(values).rename(columns=str).to_parquet(row_group_size=500)
    assert parts(read(content, "t.parquet", header=False)) == (None, None, values.tolist())


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float64(), 2)])
def test_a_column_of_vectors_is_spread(read, tmp_path, kind):
    table = pa.table({"word": ["cat", "dog"], "v": pa.array([[1, 0.5], [3, 4]], kind)})
    file = tmp_path / "in.parquet"
    pq.write_table(table, file, row_group_size=1)
    expected = ("cat", "dog"), ("v 1", "v 2"), [[1, 0.5], [3, 4]]
    assert parts(read(file.read_bytes(), "t.parquet")) == expected


def test_a_row_of_nulls_is_missing_and_not_lost(read):
    content = pd.DataFrame({"a": [1, None, 2], "b": [3, None, 4]}).to_parquet()
    with pytest.raises(InputError, match=r"t\.parquet, row 2, column 1: the value is missing"):
        read(content, "t.parquet", item_column="none")
    filled = read(content, "t.parquet", item_column="none", missing="zero")
    assert filled.values.tolist() == [[1, 3], [0, 0], [2, 4]]


def test_size_is_judged_from_the_metadata(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="holds about 2 × 3 cells"):
        read(PETS.to_parquet(), "t.parquet")


def test_a_decimal_comma_applies_only_to_text(read):
    content = PETS.assign(size=["0,5", "1.200"]).to_parquet()
    values = read(content, "t.parquet", decimal="comma").values
    assert values.tolist() == [[1, 4.5, 0.5], [0, 1.234, 1200]]


@pytest.mark.parametrize("number", [float, Decimal])
@pytest.mark.parametrize("keys", [{"missing": "zero"}, {"recode": ("NA=0",), "missing": "zero"}])
def test_a_decimal_comma_never_changes_a_stored_number(read, number, keys):
    frame = pd.DataFrame({"animal": ["cat", "dog"], "size": [number("1.234"), None]})
    table = read(frame.to_parquet(), "t.parquet", decimal="comma", **keys)
    assert table.values.tolist() == [[1.234], [0]]


def test_codes_apply_to_typed_columns(read):
    content = PETS.assign(age=[-999, None]).to_parquet()
    assert read(content, "t.parquet", recode=("-999=2",), missing="zero").values[0, 2] == 2
    values = read(content, "t.parquet", recode=("true=7", "NA=3")).values
    assert values.tolist() == [[7, 4.5, -999], [0, 1.234, 3]]


def test_large_whole_numbers_stay_exact_as_names(read):
    content = pd.DataFrame({"id": [2**60 + 1, 2**60 + 2], "size": [2**60 + 129, 3]}).to_parquet()
    expected = (str(2**60 + 1), str(2**60 + 2)), ("size",), [[2**60 + 256], [3]]
    assert parts(read(content, "t.parquet")) == expected
