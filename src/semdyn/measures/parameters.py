"""A network's parameters, by their own names."""

import re

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.training.phase import layout_of
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import TaskShape
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run


class Parameters(Measure):
    """Each parameter at every snapshot, as a variable of its own name and shape.

    Its dimensions are `<name>_dim1`, `<name>_dim2` and so on. It is described as the result of a
    user's measure is, and so wins over a variable of ours that has the same name.
    """

    name = "parameters"
    any_network = True
    needs_states = True
    variables = {}  # they depend on the network

    def variables_at(self, model: Model, settings: Settings) -> dict[str, Variable]:
        shapes = _shapes(layout_of(TaskShape.of(model), settings))
        return {name: _variable(name, len(shape)) for name, shape in shapes.values()}

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, shape in _shapes(layout_of(TaskShape.of(model), settings)).values():
            sizes.update(zip(_variable(name, len(shape)).dims[1:], shape, strict=True))
        return sizes

    def describe(self, name: str, value: Array) -> Variable:
        return _variable(name, value.ndim - 1)

    def measure(self, run: Run) -> dict[str, Array]:
        weights, shapes = run.at().weights, _shapes(run.problem.layout)
        return {name: weights[at].reshape(-1, *shape) for at, (name, shape) in shapes.items()}


def _shapes(layout: Layout) -> dict[int, tuple[str, tuple[int, ...]]]:
    """Return each parameter's name and its shape in the table's own basis, by its index."""
    shapes = {}
    for index, parameter in enumerate(layout.network.parameters):
        matrix, shape = layout.table_shapes[index], parameter.shape
        if matrix != parameter.matrix:  # the basis of training compresses it
            shape = matrix[: len(shape)]
        if parameter.layer:
            # The key of an nn.ParameterDict may be any text, and a name in netCDF may not.
            shapes[index] = re.sub(r"[^\w.]", "_", parameter.name), shape
    return shapes


def _variable(name: str, ndim: int) -> Variable:
    dims = (f"{name}_dim{axis + 1}" for axis in range(ndim))
    return Variable(("snapshot", *dims), name.replace("_", " "))
