"""The table and the weights themselves."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run


class Weights(Measure):
    """The table as trained on, and all weights at every snapshot, in the table's own basis.

    A shallow network's map is `w2`, with one unit for each input, and `w1` is the identity.
    """

    name = "weights"
    instead = "the measure parameters"
    needs_states = True
    variables = {
        "table": Variable(("item", "feature"), "table as trained on", bulky=True),
        "inputs": Variable(("item", "input"), "input patterns, where not one-hot", bulky=True),
        "w1": Variable(("snapshot", "unit", "item"), "first layer's drive from each item"),
        "w2": Variable(("snapshot", "feature", "unit"), "weights of the last layer"),
        "w_input": Variable(("snapshot", "unit", "input"), "first layer, where not one-hot"),
        "w_inner": Variable(("snapshot", "layer", "unit", "from_unit"), "weights of inner layers"),
        "b_hidden": Variable(("snapshot", "hidden_layer", "unit"), "biases of the hidden layers"),
        "context": Variable(("item", "context_input"), "context patterns", bulky=True),
        "w_context": Variable(
            ("snapshot", "unit", "context_input"), "weights from the context to the second layer"
        ),
    }
    occasional = {
        "b_output": Variable(("snapshot", "feature"), "biases of the last layer"),
        "item_frequency": Variable(("item",), "the item's weight in the loss", bulky=True),
        "observed": Variable(("item", "feature"), "whether the entry is in the loss", bulky=True),
    }

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        network = settings.network
        return {
            "layer": max(network.depth - 2, 0),
            "from_unit": max(network.widths) if network.depth > 2 else 0,
            "context_input": model.n_context,
            "hidden_layer": network.depth - 1 if network.bias else 0,
        }

    def measure(self, run: Run) -> dict[str, Array]:
        net, table, widths = run.at().dense, run.table, run.settings.network.widths
        first, last = net.layers[0], net.layers[-1]
        if len(net.layers) == 1:
            n_snapshots, _, n_inputs = last.shape
            first = np.broadcast_to(np.eye(n_inputs), (n_snapshots, n_inputs, n_inputs))
        values = {"table": table.values, "w1": first, "w2": last}
        given = {"item_frequency": table.frequencies, "observed": table.observed}
        values |= {name: part for name, part in given.items() if part is not None}
        inputs = table.inputs
        if inputs is not None:
            values |= {"inputs": inputs, "w_input": first, "w1": first @ inputs.T}
        inner = net.layers[1:-1]
        if inner:
            if table.context is not None:
                inner[0], values["w_context"] = np.split(inner[0], [widths[0]], axis=2)
                values["context"] = table.context
            values["w_inner"] = _stacked(inner, max(widths), max(widths))
        if net.biases:
            values["b_output"] = net.biases[-1][..., 0]
        if len(net.biases) > 1:
            values["b_hidden"] = _stacked(net.biases[:-1], max(widths), 1)[..., 0]
        return values


def _stacked(layers: list[Array], rows: int, columns: int) -> Array:
    """Stack layers as (snapshot, layer, row, column), padding the narrower ones with NaN."""
    stack = np.full((len(layers[0]), len(layers), rows, columns), np.nan)
    for index, layer in enumerate(layers):
        stack[:, index, : layer.shape[1], : layer.shape[2]] = layer
    return stack
