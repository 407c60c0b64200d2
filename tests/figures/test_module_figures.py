"""A sweep of a torch module gets figures against epochs, and none that assume a dense network."""

import numpy as np
import pytest
from driving import write
from numpy.testing import assert_allclose

import semdyn
from semdyn.figures import draw

MODULE = """
from torch import nn

class Hub(nn.Module):
    def __init__(self, n_inputs, n_features, p=2):
        super().__init__()
        self.encoder = nn.Linear(n_inputs, p)
        self.decoder = nn.Linear(p, n_features, bias=False)

    def forward(self, x):
        return self.decoder(self.encoder(x).tanh())
"""
SWEEP = """
data: {model: four_items}
network: {module: hub.py:Hub, p: [1, 3]}
train: {algorithm: gd, learning_rate: 0.05, epochs: 16}
record: {snapshots: 9, extra: [parameters]}
seeds: 2
"""


@pytest.mark.slow
def test_the_figures_of_a_module(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    write(tmp_path, MODULE, "hub.py")
    runs = semdyn.simulate(write(tmp_path, SWEEP))
    plots = {plot.name: plot for plot in draw(runs)}
    assert {"parameters", "time_course", "by_p"} <= set(plots) and "encoder.bias" not in plots
    assert plots["by_p"].figure.axes[-1].get_xlabel() == "p"
    assert plots["time_course"].figure.axes[-1].get_xlabel() == "epoch"
    assert not any("closed form" in plot.caption for plot in plots.values())

    figure = plots["parameters"].figure
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["encoder.weight", "encoder.bias", "decoder.weight"]
    narrow = runs["encoder.weight"].values[0, :, :, 0]  # without the padding of the wider one
    line = next(line for line in figure.axes[0].lines if line.get_gid() == "measured")
    assert_allclose(
        line.get_data(), [range(0, 17, 2), np.linalg.norm(narrow, axis=-1).mean(axis=0)]
    )

    rows, columns = "encoder.weight_dim1", "encoder.weight_dim2"
    cells = semdyn.plot(runs, "encoder.weight", columns, y=rows, where={"seed": 1, "p": 3})
    assert_allclose(
        cells.figure.axes[0].collections[0].get_array(), runs["encoder.weight"][1, 1, -1]
    )
