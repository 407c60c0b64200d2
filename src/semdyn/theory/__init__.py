"""Closed forms from Saxe, McClelland and Ganguli (2019). Arguments broadcast; time is in τ."""

from semdyn.theory.behaviour import (
    behavioural_similarity,
    hidden_similarity,
    illusion_duration,
    induction,
    minimum_norm,
    predictions,
)
from semdyn.theory.dynamics import (
    Transition,
    deep_strength,
    fixed_point,
    loss,
    shallow_strength,
    strength,
    time_between,
    transition,
)
from semdyn.theory.graphs import chain_eigenvalues, graph_tree_eigenvalues, ring_eigenvalues
from semdyn.theory.planted import (
    marchenko_pastur_quantiles,
    planted_coherence,
    planted_overlaps,
    planted_probability,
    planted_singular_value,
)
from semdyn.theory.starts import effective_start
from semdyn.theory.trees import (
    category_eigenvalue,
    diffusion_similarity,
    level_times,
    tree_eigenvalues,
    tree_multiplicities,
)

__all__ = [
    "Transition",
    "behavioural_similarity",
    "category_eigenvalue",
    "chain_eigenvalues",
    "deep_strength",
    "diffusion_similarity",
    "effective_start",
    "fixed_point",
    "graph_tree_eigenvalues",
    "hidden_similarity",
    "illusion_duration",
    "induction",
    "level_times",
    "loss",
    "marchenko_pastur_quantiles",
    "minimum_norm",
    "planted_coherence",
    "planted_overlaps",
    "planted_probability",
    "planted_singular_value",
    "predictions",
    "ring_eigenvalues",
    "shallow_strength",
    "strength",
    "time_between",
    "transition",
    "tree_eigenvalues",
    "tree_multiplicities",
]
