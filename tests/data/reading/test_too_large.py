import os
import resource
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import io, sparse

from semdyn.data import limits
from semdyn.data.reading import Options, read_table
from semdyn.data.reading.edge_list import read_edges
from semdyn.data.reading.formats import read_cells
from semdyn.errors import InputError
from semdyn.planning.cutting import cut
from semdyn.planning.options import JobOptions, local_options
from semdyn.sweep.expansion import expand

REFUSAL = r"needs about [\d.,]+ GB of memory, and this machine leaves 0\.0\. Use"


@pytest.fixture
def small_machine(monkeypatch):
    """One with 20 MB to spare."""
    limit = limits._MemoryLimit(2e7, 0, "this machine")
    monkeypatch.setattr(limits, "_memory_limits", lambda: [limit])


def save_identity(path, size):
    matrix = sparse.eye(size, format="csc")
    if path.suffix == ".mat":
        io.savemat(path, {"x": matrix}, do_compression=True)
    elif path.suffix == ".npz":
        sparse.save_npz(path, matrix)
    elif path.suffix == ".mtx":
        io.mmwrite(path, matrix)
    else:
        path.write_text("item,feature\n" + "".join(f"i{k},f{k}\n" for k in range(size)))
    return {"layout": "long"} if path.suffix == ".csv" else {}


@pytest.mark.parametrize("name", ["t.mat", "t.npz", "t.mtx", "t.csv"])
def test_a_sparse_table_is_judged_by_the_part_that_is_read(tmp_path, small_machine, name):
    keys = save_identity(tmp_path / name, 2000)
    with pytest.raises(InputError, match="2,000 × 2,000.*" + REFUSAL):
        read_table(tmp_path / name, Options(**keys))
    part = read_table(tmp_path / name, Options(**keys, keep_items=("1", "2")))
    np.testing.assert_array_equal(part.values, np.eye(2, 2000))


@pytest.mark.parametrize("name", ["t.npz", "t.mat", "struct.mat"])
def test_a_compressed_array_is_judged_unpacked(tmp_path, small_machine, name):
    zeros = np.zeros((2000, 2000))
    if name == "t.npz":
        np.savez_compressed(tmp_path / name, x=zeros)
    else:
        content = {"x": zeros if name == "t.mat" else {"y": zeros}}
        io.savemat(tmp_path / name, content, do_compression=True)
    with pytest.raises(InputError, match="too large to load.*" + REFUSAL):
        read_table(tmp_path / name, Options(keep_items=("1",)))


def test_parquet_counts_the_entries_of_lists_and_repeated_text(tmp_path, small_machine):
    lists = pa.FixedSizeListArray.from_arrays(np.zeros(2 * 10**6, np.int8), 1000)
    pq.write_table(pa.table({"v": lists}), tmp_path / "lists.parquet")
    with pytest.raises(InputError, match="about 2,000 × 1,000 cells.*" + REFUSAL):
        read_table(tmp_path / "lists.parquet")
    pq.write_table(pa.table({"name": ["x" * 10**4] * 3000}), tmp_path / "text.parquet")
    with pytest.raises(InputError, match="too much text.*" + REFUSAL):
        read_table(tmp_path / "text.parquet")


def test_text_and_edges(tmp_path, small_machine):
    (tmp_path / "wide.csv").write_text(("0,1," * 500 + "1\n") * 2500)
    with pytest.raises(InputError, match="holds about.*" + REFUSAL):
        read_table(tmp_path / "wide.csv", Options(header=False))
    (tmp_path / "edges.csv").write_text("".join(f"a{k},a{k + 1}\n" for k in range(1000)))
    with pytest.raises(InputError, match="1,001 × 1,001.*" + REFUSAL):
        read_edges("edges.csv", tmp_path, Options(header=False))


def test_a_workbook_ends_at_its_last_value_and_is_judged_unpacked(tmp_path, small_machine):
    book, rows = openpyxl.Workbook(), [["item", "a", "b"], ["x", "", "1"], ["y", "2", "3"]]
    for number, row in enumerate(rows, 1):
        book.active.append([cell or None for cell in row])
        book.active.cell(number, 16384).font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "t.xlsx")
    cells = read_cells(tmp_path / "t.xlsx", Options())
    assert [cells.row(row) for row in range(len(cells))] == rows
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", " " * 10**7)
    with pytest.raises(InputError, match="unpacks to.*" + REFUSAL):
        read_table(tmp_path / "t.xlsx")


def test_a_login_node_need_not_hold_what_only_jobs_do(tmp_path, small_machine):
    data = {"model": "tree", "n_items": 64, "n_features": 50_000}
    [point] = expand({"name": "x", "data": data}, tmp_path).points
    assert cut([(point, [0])], JobOptions())[0].memory > 8 * 64 * 50_000
    with pytest.raises(InputError, match=r"and a job has 0\.02"):
        cut([(point, [0])], local_options(device="cpu"))
    with pytest.raises(InputError, match="must be decomposed here.*" + REFUSAL):
        expand({"name": "x", "data": data | {"zipf": 1}}, tmp_path)

    save_identity(tmp_path / "t.npz", 1000)
    assert read_table(tmp_path / "t.npz").values.shape == (1000, 1000)
    with limits.require_training_memory(), pytest.raises(InputError, match=REFUSAL):
        read_table(tmp_path / "t.npz")


@pytest.mark.parametrize(
    ("line", "folder", "name", "unlimited"),
    [
        ("0::/user/job", "", "memory.max", "max"),
        ("4:cpu,memory:/user/job", "memory", "memory.limit_in_bytes", str(2**63 - 4096)),
    ],
)
def test_the_limit_of_a_cgroup_above_counts(tmp_path, monkeypatch, line, folder, name, unlimited):
    (tmp_path / "membership").write_text(f"1:pids:/\n{line}\n")
    (tmp_path / folder / "user" / "job").mkdir(parents=True)
    (tmp_path / folder / "user" / name).write_text("123000000\n")
    (tmp_path / folder / "user" / "job" / name).write_text(unlimited)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_cgroup_limits", limits._cgroup_limits.__wrapped__)
    assert limits.memory_limit() == 123e6
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=1e8))
    assert limits.memory_limit() == 1e8


def test_the_command_refuses_under_ulimit(tmp_path):
    save_identity(tmp_path / "t.mat", 30_000)
    (tmp_path / "s.yaml").write_text("data: {model: table, path: t.mat}")
    done = subprocess.run(
        [sys.executable, "-m", "semdyn", "plan", "s.yaml"],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4_096_000_000,) * 2),
    )
    assert done.returncode == 2
    assert "30,000 × 30,000" in done.stderr
    assert "ulimit -v" in done.stderr
