"""The table and the weights themselves."""

import numpy as np

from semdyn.measures.measure import Array, Measure, Model, Run, Settings, Variable


class Weights(Measure):
    """The table as trained on, and all weights at every snapshot, in the table's own basis.

    A shallow network's map is `w2`, with one unit for each input, and `w1` is the identity.
    """

    name = "weights"
    needs_states = True
    variables = {
        "table": Variable(("item", "feature"), "table as trained on", bulky=True),
        "inputs": Variable(("item", "input"), "input patterns, where not one-hot", bulky=True),
        "w1": Variable(("snapshot", "unit", "item"), "first layer's drive from each item"),
        "w2": Variable(("snapshot", "feature", "unit"), "weights of the last layer"),
        "w_input": Variable(("snapshot", "unit", "input"), "first layer, where not one-hot"),
        "w_inner": Variable(("snapshot", "layer", "unit", "from_unit"), "weights of inner layers"),
        "b_hidden": Variable(("snapshot", "hidden_layer", "unit"), "biases of the hidden layers"),
    }
    occasional = {"b_output": Variable(("snapshot", "feature"), "biases of the last layer")}

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        network = settings.network
        return {
            "layer": max(network.depth - 2, 0),
            "from_unit": network.units if network.depth > 2 else 0,
            "hidden_layer": (network.depth - 1) * network.bias,
        }

    def measure(self, run: Run) -> dict[str, Array]:
        net, inputs = run.at(), run.table.inputs
        first, last = net.layers[0], net.layers[-1]
        if len(net.layers) == 1:
            first = np.broadcast_to(np.eye(last.shape[2]), (len(last), *last.shape[2:] * 2))
        values = {"table": run.table.values, "w1": first, "w2": last}
        if inputs is not None:
            values |= {"inputs": inputs, "w_input": first, "w1": first @ inputs.T}
        if inner := net.layers[1:-1]:
            values["w_inner"] = np.stack(inner, axis=1)
        if net.biases:
            values["b_output"] = net.biases[-1][..., 0]
        if hidden := net.biases[:-1]:
            values["b_hidden"] = np.stack(hidden, axis=1)[..., 0]
        return values
