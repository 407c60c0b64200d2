"""Closed forms from Saxe, McClelland and Ganguli (2019), and exact solutions beyond them.

The functions take and return NumPy arrays, and numeric arguments broadcast. Time is in units of τ.
Equation numbers refer to that paper. docs/reference/theory.md says where each form holds.
"""

from semdyn.theory.balanced import balanced_sequence, balanced_weights
from semdyn.theory.behaviour import (
    behavioural_similarity,
    best_predictions,
    hidden_similarity,
    illusion_duration,
    induction,
    minimum_norm,
    predictions,
    shallow_predictions,
)
from semdyn.theory.dynamics import (
    Transition,
    deep_strength,
    effective_start,
    fixed_point,
    imbalanced_strength,
    loss,
    shallow_strength,
    strength,
    time_between,
    transition,
)
from semdyn.theory.spectra import (
    category_eigenvalue,
    chain_eigenvalues,
    diffusion_similarity,
    graph_tree_eigenvalues,
    level_times,
    ring_eigenvalues,
    tree_eigenvalues,
    tree_multiplicities,
)
from semdyn.theory.spiked import (
    expected_teacher_loss,
    marchenko_pastur_quantiles,
    planted_coherence,
    planted_overlaps,
    planted_probability,
    planted_singular_value,
    teacher_loss,
)

__all__ = [
    "Transition",
    "balanced_sequence",
    "balanced_weights",
    "behavioural_similarity",
    "best_predictions",
    "category_eigenvalue",
    "chain_eigenvalues",
    "deep_strength",
    "diffusion_similarity",
    "effective_start",
    "expected_teacher_loss",
    "fixed_point",
    "graph_tree_eigenvalues",
    "hidden_similarity",
    "illusion_duration",
    "imbalanced_strength",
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
    "shallow_predictions",
    "shallow_strength",
    "strength",
    "teacher_loss",
    "time_between",
    "transition",
    "tree_eigenvalues",
    "tree_multiplicities",
]
