"""A trained network's analyzers, and those that its data model leads one to expect."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.data import MODELS, Model

# Sampling mixes modes whose singular values lie closer than this share, so they count as one.
CLOSE = 0.1


def model_of(name: str, keys: Mapping[str, Any]) -> Model:
    """A generated data model with these keys."""
    return MODELS[name](**keys).settle(Path())


def trained_analyzers(similarity: Array) -> Array:
    """The eigenvectors of (…, item, item) similarities, as (…, item, mode), strongest first."""
    return np.asarray(np.linalg.eigh(similarity)[1][..., ::-1])


def shuffled(vectors: Array) -> Array:
    """(…, item, mode) vectors under one fixed, random relabelling of the items."""
    return vectors[..., np.random.default_rng(0).permutation(vectors.shape[-2]), :]


def agreement(trained: Array, model: Model) -> Array:
    """The share of each trained analyzer that lies among the expected ones of its strength."""
    s = model.spectrum()
    close = np.abs(np.log(s[:, None] / s)) <= np.log1p(CLOSE)
    return np.asarray(np.sum((model.analyzers().T @ trained) ** 2 * close, axis=-2))


def for_display(trained: Array, model: Model) -> Array:
    """One run's analyzers, with the sign and the basis that ties leave open taken from `model`."""
    s, expected, turned = model.spectrum(), model.analyzers(), trained.copy()
    for block in np.split(np.arange(len(s)), np.flatnonzero(~np.isclose(s[1:], s[:-1])) + 1):
        left, _, right = np.linalg.svd(trained[:, block].T @ expected[:, block])
        turned[:, block] = trained[:, block] @ left @ right
    return turned
