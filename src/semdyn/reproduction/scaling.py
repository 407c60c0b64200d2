"""Metric multidimensional scaling of hidden representations over time."""

import numpy as np
from scipy.spatial.distance import cdist

from semdyn.arrays import Array

FRAMES = 40
ROUNDS = 200


def unfolded(activity: Array, guide: Array) -> Array:
    """Paths in the plane, (frame, item, 2), for (snapshot, unit, item) activity.

    Classical MDS projects a tree's fine levels away. This keeps all distances as well as a plane
    can, by stress majorisation from the items' directions in `guide`, (item, 2).
    """
    points = (activity - activity.mean(axis=2, keepdims=True)).transpose(0, 2, 1)
    # Frames are even along the way travelled, so that plateaus do not outweigh transitions.
    way = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=(1, 2))))
    points = points[np.unique(np.searchsorted(way, np.linspace(0, 0.999 * way[-1], FRAMES)))]
    flat = points.reshape(-1, points.shape[2])
    wanted = cdist(flat, flat)
    plane = (np.linalg.norm(points, axis=2, keepdims=True) * guide).reshape(-1, 2)
    for _ in range(ROUNDS):
        distances = cdist(plane, plane)
        pull = np.divide(wanted, distances, out=np.zeros_like(wanted), where=distances > 0)
        plane = (pull.sum(axis=1, keepdims=True) * plane - pull @ plane) / len(plane)
    return np.asarray(plane.reshape(*points.shape[:2], 2))
