import numpy as np

from semdyn.data import Table


def table():
    return Table(np.diag([1, 3, 0.2]), inputs=np.diag([4.0, 1, 1]))
