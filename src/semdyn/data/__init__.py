"""Tables of items × features, and the data models that draw or read them."""

from semdyn.data.corpus import Corpus
from semdyn.data.four_items import FourItems
from semdyn.data.from_file import FromFile
from semdyn.data.graph import Graph
from semdyn.data.kernel import Kernel
from semdyn.data.latent_graphs import Clusters, Crosscut, GraphTree
from semdyn.data.lattice import Chain, RectangularGrid, Ring
from semdyn.data.model import Layered, Model
from semdyn.data.ordering import Ordering
from semdyn.data.planted import Planted
from semdyn.data.regression import InContext, Regression
from semdyn.data.routing import Routing
from semdyn.data.spokes import Spokes
from semdyn.data.table import Table
from semdyn.data.teacher import Teacher
from semdyn.data.tree import Hierarchy, Tree

# The models, by the value of `data.model` that selects them.
MODELS: dict[str, type[Model]] = {
    "four_items": FourItems,
    "tree": Tree,
    "hierarchy": Hierarchy,
    "planted": Planted,
    "teacher": Teacher,
    "clusters": Clusters,
    "graph_tree": GraphTree,
    "ring": Ring,
    "chain": Chain,
    "grid": RectangularGrid,
    "crosscut": Crosscut,
    "ordering": Ordering,
    "graph": Graph,
    "kernel": Kernel,
    "regression": Regression,
    "in_context": InContext,
    "routing": Routing,
    "spokes": Spokes,
    "table": FromFile,
    "corpus": Corpus,
}

__all__ = ["MODELS", "Layered", "Model", "Planted", "Table"]
