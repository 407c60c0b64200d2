"""What a batch's runs share while they are drawn changes no bit of any."""

import numpy as np
import pytest
import xarray as xr
from driving import fill, write
from numpy.testing import assert_array_equal

import semdyn
from semdyn.data.modes import decompose, decompose_together
from semdyn.seeding import FEW, Stream, generators


@pytest.mark.parametrize("stream", Stream)
@pytest.mark.parametrize("more", [[], [2**32], [2**70]])
def test_generators_that_are_seeded_together_are_numpys_own(stream, more):
    drawn = np.random.default_rng(stream).integers(2**32, size=200).tolist()
    seeds = [0, 1, 1, 2**31, 2**32 - 1, *drawn, *more]
    for seed, ours in zip(seeds, generators(seeds, stream), strict=True):
        assert ours.bit_generator.state == np.random.PCG64([stream, seed]).state


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (4, 4), (7, 4), (36, 8), (200, 32)])
def test_tables_that_are_decomposed_together_have_the_same_modes(shape):
    rng = np.random.default_rng(shape)
    normal = rng.normal(size=(6, *shape))
    signs = rng.choice([-1.0, 1.0], size=(30, *shape))  # often with ties, or sums of zero
    steep, centred = normal * 0.03 ** np.arange(shape[1]), normal - normal.mean(2, keepdims=True)
    kinds = *normal, *signs, *steep, *centred, np.eye(*shape), np.zeros(shape)
    matrices = [np.asfortranarray(matrix) for matrix in kinds]
    for matrix, ours in zip(matrices, decompose_together(matrices), strict=True):
        alone = decompose(matrix)
        assert ours.ties == alone.ties
        for name in ("s", "v", "u"):
            assert_array_equal(getattr(ours, name), getattr(alone, name))


def summary(folder, text, name="results", **options):
    fill(write(folder, text + f"seeds: {FEW + 2}\n"), folder / name, **options)
    return semdyn.open_summary(folder / name)


SHORT = "train: {algorithm: gd, learning_rate: 0.02, epochs: 40}\nrecord: {snapshots: 5}\n"
OWN = "data: {model: mine.py:table}\n" + SHORT
HUGE = """
from semdyn.data import Table
def table(rng, seed, later):
    size = 1 if seed != 5 else 1e200 if later else 1e100
    return Table(rng.random((3, 5)) * size, inputs=rng.random((3, 2)) / size**later)
"""


def test_runs_on_tables_of_their_own_are_the_same_alone_and_in_a_batch(tmp_path):
    text = "data: {model: tree, n_items: 4, n_features: 9, flip: [0.1, 0.3]}\n" + SHORT
    together = summary(tmp_path, text)
    assert (together.status == 0).all()
    xr.testing.assert_equal(together, summary(tmp_path, text, "alone", runs_per_job=1))


def test_a_users_model_gets_a_generator_that_can_spawn(tmp_path):
    write(tmp_path, "def table(rng):\n    return rng.spawn(1)[0].random((2, 3))\n", "mine.py")
    for seed, found in enumerate(summary(tmp_path, OWN).singular_value.values):
        table = np.random.default_rng([0, seed]).spawn(1)[0].random((2, 3))
        np.testing.assert_allclose(found, np.linalg.svd(table, compute_uv=False), rtol=1e-11)


def test_a_table_that_cannot_be_decomposed_costs_only_its_own_run(tmp_path, monkeypatch):
    def failing(gram, eigh=np.linalg.eigh):
        if (gram == 16).any():
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
        return eigh(gram)

    monkeypatch.setattr(np.linalg, "eigh", failing)
    write(tmp_path, "def table(seed):\n    return [[1 + (seed == 5) * 3, 0], [0, 2]]\n", "mine.py")
    assert summary(tmp_path, OWN).status.values.tolist() == [3 * (n == 5) for n in range(FEW + 2)]


def test_so_does_one_in_a_later_phase_of_a_run_that_has_diverged(tmp_path):
    write(tmp_path, HUGE, "mine.py")
    text = "data: {model: mine.py:table, later: 0}\nphases: {a: {}, b: {later: 1}}\n" + SHORT
    status = summary(tmp_path, text).status
    assert status.sel(seed=5).values.tolist() == [2, 3]
    assert (status.drop_sel(seed=5) == 0).all()


@pytest.mark.parametrize("inputs", ["None", "rng.random((3, 2))"])
@pytest.mark.parametrize("train", ["{t_max: 1}", "{algorithm: gd, learning_rate: 0.02, epochs: 9}"])
def test_a_seed_whose_table_is_all_zeros_is_trained_like_any_other(tmp_path, train, inputs):
    code = f"    return Table(rng.random((3, 5)) * (seed != 5), inputs={inputs})\n"
    write(tmp_path, "from semdyn.data import Table\ndef table(rng, seed):\n" + code, "mine.py")
    found = summary(tmp_path, f"data: {{model: mine.py:table}}\ntrain: {train}\n")
    assert (found.status == 0).all()
    assert (found.singular_value.sel(seed=5) == 0).all()
    assert found.t_half.sel(seed=5).isnull().all()
