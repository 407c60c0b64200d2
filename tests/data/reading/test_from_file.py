"""The `table` data model."""

import subprocess
import sys

import numpy as np
import pytest

from semdyn.data.from_file import FromFile
from semdyn.errors import InputError
from semdyn.keys import given


def settled(folder, content, /, **keys):
    (folder / "t.csv").write_text(content)
    return FromFile(path="t.csv", **keys).settle(folder)


def stored(model):
    return {name: (part.dtype, part.tobytes()) for name, part in model.attachment.items()}


def test_forms_of_one_table_settle_alike(tmp_path):
    wide = settled(tmp_path, "item,a,b\ndog,3,-0\ncat,0,0.1\n", center="grand")
    long = settled(tmp_path, "i;f;v\ndog;a;3\ncat;b;0,1\n", layout="long", center="grand")
    assert given(wide) == given(long) == {"center": "grand"}
    assert stored(wide) == stored(long)


def test_a_settled_model_needs_no_file(tmp_path):
    model = settled(tmp_path, "item,a,b,c\ndog,3,0,0\ncat,0,4,0\n", scale="per_item")
    (tmp_path / "t.csv").unlink()
    again = FromFile(**given(model), attachment=model.attachment).settle(tmp_path)
    assert (again.shape, again.sampled, again.n_inputs) == ((2, 3), False, None)
    assert again.table(0).values.tolist() == [[1.5, 0, 0], [0, 2, 0]]
    assert again.table(0).item_names == ("dog", "cat")
    assert again.spectrum() == pytest.approx([2, 1.5])


def test_patterns_bring_their_inputs(tmp_path):
    model = settled(tmp_path, "1 1 3\n0 1 1\n1 0 0\n", header=False, input_columns=("1-2",))
    assert (model.shape, model.n_inputs) == ((3, 1), 2)
    assert model.spectrum() == pytest.approx([5])
    with pytest.raises(InputError, match=r"^input_correlation: "):
        settled(tmp_path, "1 3\n1 1\n", header=False, input_columns=("1",), input_correlation=0.5)


def test_similarities_are_stored_as_read(tmp_path):
    model = settled(tmp_path, ",a,b\na,5,4\nb,4,5\n", content="similarity")
    assert model.attachment["values"].tolist() == [[5, 4], [4, 5]]
    assert model.table(0).values == pytest.approx(np.array([[2, 1], [1, 2]]))


def test_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "t.csv").write_text("item,a\ndog,1\n")
    assert FromFile(path="~/t.csv").settle(tmp_path / "elsewhere").shape == (1, 1)
    with pytest.raises(InputError, match=r"^path: "):
        FromFile().settle(tmp_path)


def test_the_keys_load_without_the_readers():
    code = "import sys, semdyn.data.from_file; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "pyarrow", "openpyxl"} & set(modules)
