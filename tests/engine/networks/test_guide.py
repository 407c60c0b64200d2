"""The blocks of docs/guide/networks.md do what the page says. tests/cluster runs the last one."""

import numpy as np
import pytest
from driving import call_here, networks_guide

import semdyn


@pytest.fixture
def blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return networks_guide(tmp_path)


def test_the_module_learns_the_strong_mode_first(blocks):
    simulating, planning, _ = blocks
    names = {}
    exec(simulating, names)
    result = names["result"]
    assert result.t_half.dims == ("ticks", "seed", "mode")
    assert (result.t_half.sel(mode=1) < result.t_half.sel(mode=2)).all()
    assert np.allclose(result.final_strength, result.singular_value, rtol=0.01)
    assert result.t_half_theory.isnull().all()
    assert "compiled" in call_here(".", *planning.split()[1:]).stdout


def test_cut_connections_stay_cut_while_the_rest_relearns(blocks):
    result = semdyn.simulate("relearn.yaml").sel(phase="relearn")
    first, last = (result["recur.weight"].isel(snapshot=n).values for n in (0, -1))
    assert np.array_equal(first, last)
    assert np.array_equal((last == 0).mean(axis=(2, 3)), [[0.25] * 4, [0.75] * 4])
    assert np.allclose(result.gain, np.linalg.norm(last, 2, axis=(2, 3)))
    assert (result.final_loss < result.loss.isel(snapshot=0)).all()
