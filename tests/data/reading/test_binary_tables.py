"""Workbooks, and MATLAB, NumPy and netCDF files."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xarray as xr
from numpy.lib import format as npy
from scipy import io, sparse
from scipy.spatial.distance import pdist, squareform

from semdyn.data.reading import Options, read_similarity, read_table
from semdyn.errors import InputError

VALUES = np.array([[1, 0, 0.1], [0, 4, -2]])
ITEMS, FEATURES = ("dog", "érable"), ("barks", "has legs", "size")
CLEAN = (ITEMS, FEATURES, VALUES.tolist())


def parts(file, **keys):
    table = read_table(file, Options(**keys))
    assert table.values.dtype == np.float64
    assert table.values.flags.c_contiguous
    return table.item_names, table.feature_names, table.values.tolist()


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_choice_of_sheet(tmp_path):
    file = workbook(
        tmp_path / "t.xlsx", May=[["item", "a"], [434, True]], June=[["item", "a"], ["001", 2]]
    )
    with pytest.raises(InputError, match=r"sheet: .* May, June"):
        parts(file)
    assert parts(file, sheet="May") == (("434",), ("a",), [[1]])
    assert parts(file, sheet="3") == (("001",), ("a",), [[2]])


@pytest.mark.parametrize("cell", [datetime.date(2019, 5, 1), "#DIV/0!", "=1+1", None])
def test_cells_that_hold_no_number(tmp_path, cell):
    file = workbook(tmp_path / "t.xlsx", Data=[[], ["item", "a", "b"], ["dog", 1, cell]])
    with pytest.raises(InputError, match=r"t\.xlsx, sheet Data, cell C3"):
        parts(file)


def test_a_decimal_comma_leaves_true_numbers_alone(tmp_path):
    file = workbook(tmp_path / "t.xlsx", Data=[["item", "a", "b"], ["dog", 1.234, "0,5"]])
    assert parts(file, decimal="comma")[2] == [[1.234, 0.5]]
    with pytest.raises(InputError, match="decimal"):
        parts(file)


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_matlab(tmp_path, store):
    cell_array, char_matrix = np.array(ITEMS, dtype=object), list(FEATURES)
    io.savemat(tmp_path / "t.mat", {"Y": store(VALUES), "who": cell_array, "what": char_matrix})
    assert parts(tmp_path / "t.mat") == CLEAN
    assert parts(tmp_path / "t.mat", layout="transposed") == (FEATURES, ITEMS, VALUES.T.tolist())


def test_matlab_structs(tmp_path):
    file = tmp_path / "t.mat"
    pets = {
        "Y": sparse.csc_array(VALUES),
        "who": np.array(ITEMS, dtype=object),
        "what": list(FEATURES),
    }
    io.savemat(file, {"study": {"pets": pets, "year": 2019}, "count": 2, "others": ["a", "b"]})
    for variable in (None, "study", "study.pets", "study.pets.Y"):
        assert parts(file, variable=variable) == CLEAN
    assert parts(file, item_names_from="others")[0] == ("a", "b")
    with pytest.raises(InputError, match=r"Did you mean study\.pets\.Y"):
        parts(file, variable="study.pets.YY")


def test_matlab_arrays_of_structs_and_cells(tmp_path):
    file, cells = tmp_path / "t.mat", np.empty(2, dtype=object)
    cells[:] = VALUES, 2 * VALUES
    people = np.array([(VALUES,), (3 * VALUES,)], dtype=[("y", object)])
    io.savemat(file, {"people": people, "days": cells})
    with pytest.raises(InputError, match=r"holds people\(1\)\.y \(2 × 3\), .* days\{2\}"):
        parts(file)
    assert parts(file, variable="people(2).y")[2] == (3 * VALUES).tolist()
    assert parts(file, variable="days{2}")[2] == (2 * VALUES).tolist()


def test_a_matrix_beside_a_struct_is_the_table(tmp_path):
    file = tmp_path / "t.mat"
    io.savemat(file, {"Y": VALUES, "fit": {"weights": np.eye(3), "who": list(ITEMS)}})
    assert parts(file) == (None, None, VALUES.tolist())
    assert parts(file, variable="Y", item_names_from="fit.who")[0] == ITEMS


@pytest.mark.parametrize("size", [3, 4, 7])
def test_condensed_similarities(tmp_path, size):
    pairs = 1 - pdist(np.random.default_rng(size).random((size, 9)), "cosine")
    names = [f"n{at}" for at in range(size)]
    np.save(tmp_path / "t.npy", pairs)
    io.savemat(tmp_path / "t.mat", {"s": pairs, "who": names})
    for file, named in (("t.npy", None), ("t.mat", tuple(names))):
        found, matrix = read_similarity(tmp_path / file, Options(self_similarity=1))
        assert (found, matrix.tolist()) == (named, (squareform(pairs) + np.eye(size)).tolist())


def test_a_matrix_is_never_advised_to_be_long(tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    with pytest.raises(InputError, match=r"2 rows and 3 columns.* each item\.$"):
        parts(tmp_path / "t.npy", content="similarity")


def test_choice_of_variables(tmp_path):
    file = tmp_path / "t.npz"
    np.savez(file, y=VALUES, other=np.eye(3), who=ITEMS, latin=["canis", "acer"], what=FEATURES)
    with pytest.raises(InputError, match=r"variable: .* y \(2 × 3\), other \(3 × 3\)"):
        parts(file)
    assert parts(file, variable="y")[:2] == (None, FEATURES)
    assert parts(file, variable="y", item_names_from="who") == CLEAN
    with pytest.raises(InputError, match="Did you mean who"):
        parts(file, variable="y", item_names_from="whos")
    with pytest.raises(InputError, match="must be a matrix of numbers"):
        parts(file, variable="who")


def test_npy(tmp_path):
    np.save(tmp_path / "t.npy", np.asfortranarray([[1, 0, 7], [0, 4, 7]], dtype=">i2"))
    assert parts(tmp_path / "t.npy", omit_columns=("3",)) == (None, None, [[1, 0], [0, 4]])
    np.save(tmp_path / "t.npy", [[1, 2], [np.inf, 3]])
    with pytest.raises(InputError, match=r"missing: t\.npy, row 2, column 1"):
        parts(tmp_path / "t.npy")
    np.save(tmp_path / "t.npy", [[1j, 2], [0, 3]])
    with pytest.raises(InputError, match="complex"):
        parts(tmp_path / "t.npy")


class Marker:
    """Unpickling it makes a file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Marker(tmp_path / "unpickled")] * 2, dtype=object)
    np.savez(tmp_path / "t.npz", y=VALUES, item_names=objects)
    assert parts(tmp_path / "t.npz")[0] is None
    with pytest.raises(InputError, match="pickled"):
        parts(tmp_path / "t.npz", item_names_from="item_names")
    assert not (tmp_path / "unpickled").exists()


def test_size_is_judged_from_the_header(tmp_path):
    with (tmp_path / "t.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
        npy.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="100,000 × 100,000"):
        parts(tmp_path / "t.npy")


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf(tmp_path, form):
    file = tmp_path / "t.nc"
    table = xr.DataArray(VALUES, {"item": list(ITEMS), "feature": list(FEATURES)}, name="y")
    table.to_netcdf(file, format=form)
    assert parts(file) == CLEAN
    table.T.to_netcdf(file, format=form)
    assert parts(file, layout="transposed") == CLEAN
    with pytest.raises(InputError, match="layout: transposed"):
        parts(file)
    table.where(table != 4).to_netcdf(file, format=form, encoding={"y": {"_FillValue": -999}})
    with pytest.raises(InputError, match="row 2, column 2: the value is missing"):
        parts(file)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".mat", ".npy", ".npz", ".nc"])
def test_damaged_files(read, suffix):
    with pytest.raises(InputError, match="damaged"):
        read("item,a\ndog,1\n", f"t{suffix}")


SPARSE = np.array([[2, 0, 1, 0, 0], [0, 3, 0, 0, 1], [1, 0, 0, 4, 0], [0, 1, 2, 0, 0]])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [int, bool, np.float32])
def test_sparse_matrices_from_scipy(tmp_path, form, dtype):
    matrix = SPARSE.astype(dtype)
    sparse.save_npz(tmp_path / "t.npz", sparse.coo_array(matrix).asformat(form))
    assert parts(tmp_path / "t.npz")[2] == matrix.tolist()
    part = parts(tmp_path / "t.npz", layout="transposed", keep_items=("2-3",), omit_features=("1",))
    assert part[2] == matrix.T[1:3, 1:].tolist()


@pytest.mark.parametrize(
    ("matrix", "field"),
    [
        (SPARSE, None),
        (sparse.coo_array(SPARSE), None),
        (sparse.coo_array(SPARSE @ SPARSE.T / 8), None),  # stored as one triangle
        (sparse.coo_array(np.sign(SPARSE)), "pattern"),
    ],
)
def test_matrix_market(tmp_path, matrix, field):
    io.mmwrite(tmp_path / "t.mtx", matrix, field=field)
    assert parts(tmp_path / "t.mtx")[2] == sparse.coo_array(matrix).toarray().tolist()
    content = (tmp_path / "t.mtx").read_bytes()
    (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"End its name in \.mtx"):
        parts(tmp_path / "t.txt")
    (tmp_path / "t.mtx").write_bytes(content.rsplit(b"\n", 2)[0] + b"\n")
    with pytest.raises(InputError, match="damaged"):
        parts(tmp_path / "t.mtx")


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("coordinate integer general", "2 2 2\n1 1 2\n2 2 1.7", "line 4: '2 2 1.7' is no integer"),
        ("coordinate integer general", "2 2 1\n2 2 1e3", "no integer entry"),
        ("coordinate real general", "2 2 1\n2 2 1,5", "no real entry"),
        ("coordinate real general", "2 2 1\n2 2 1.5D+03", "no real entry"),
        ("coordinate pattern general", "2 2 1\n2 2 7", "no pattern entry"),
        ("array real general", "2 2\n1\n1,5\n2\n3", "no real entry"),
        ("coordinate real symmetric", "2 2 3\n1 1 1\n1 2 3\n2 1 3", "both triangles"),
    ],
)
def test_matrix_market_entries_must_fit_the_first_line(tmp_path, kind, body, message):
    (tmp_path / "t.mtx").write_text(f"%%MatrixMarket matrix {kind}\n{body}\n")
    with pytest.raises(InputError, match=message):
        parts(tmp_path / "t.mtx")


def test_matrix_market_as_people_write_it(tmp_path):
    text = (
        "%%MatrixMarket matrix coordinate real symmetric\n% é\n\n2 2 2\n 1\t1  -.5 \n1 2 1E+3\n\n"
    )
    (tmp_path / "t.mtx").write_text(text, newline="\r\n")
    assert parts(tmp_path / "t.mtx")[2] == [[-0.5, 1000], [1000, 0]]


@pytest.mark.parametrize(("dtype", "total"), [(np.uint8, 400), (bool, 1)])
def test_repeated_sparse_entries_do_not_overflow(tmp_path, dtype, total):
    data = np.array([200, 200, 1]).astype(dtype)
    by_entry = sparse.coo_array((data, ([0, 0, 1], [0, 0, 1])))
    by_row = sparse.csr_array((data, [0, 0, 1], [0, 2, 3]))
    for matrix in (by_entry, by_row):
        sparse.save_npz(tmp_path / "t.npz", matrix)
        assert parts(tmp_path / "t.npz")[2] == [[total, 0], [0, 1]]


def test_a_sparse_matrix_is_judged_by_its_shape(tmp_path):
    huge = sparse.coo_array(([1.0], ([0], [0])), shape=(10**9, 10**9))
    sparse.save_npz(tmp_path / "t.npz", huge)
    io.mmwrite(tmp_path / "t.mtx", huge, symmetry="general")
    for file in ("t.npz", "t.mtx"):
        with pytest.raises(InputError, match="1,000,000,000 × 1,000,000,000 cells"):
            parts(tmp_path / file)


def test_a_sparse_triangle_of_similarities(tmp_path):
    whole = SPARSE @ SPARSE.T
    sparse.save_npz(tmp_path / "t.npz", sparse.triu(whole))
    features = np.array(parts(tmp_path / "t.npz", content="similarity")[2])
    np.testing.assert_allclose(features @ features.T, whole, atol=1e-12)


def test_a_checklist_is_not_passed_over_for_a_sheet_of_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in (["pet", "barks", "legs"], ["dog", "yes", "yes"], ["cat", "no", "yes"]):
        book.active.append(row)
    totals = book.create_sheet("counts")
    for row in (["kind", "n"], ["barking", 1], ["walking", 2]):
        totals.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="several sheets: Sheet, counts"):
        parts(tmp_path / "t.xlsx")
    assert parts(tmp_path / "t.xlsx", sheet="Sheet")[2] == [[1, 1], [0, 1]]
