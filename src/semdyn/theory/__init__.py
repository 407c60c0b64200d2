"""Closed forms from Saxe, McClelland and Ganguli (2019), and exact solutions beyond them.

Each function returns the array that its first sentence names. They share these arguments, whose
numbers broadcast:

    depth, time: The number L of weight matrices, and the time in τ.
    singular_value, start: A mode's s, and its strength ε₀ at time 0.
    gain, decay: The input variance along the mode, vᵀΣx v, and the weight decay.
    imbalance: By how much a mode's squared norm in the first layer exceeds that in the second.
    analyzers, synthesizers, strengths: (…, item, mode), (…, feature, mode) and (…, mode).
    branching: Each level's children per node, from the root down.
    sigma: The σ of a graph's covariance, (Laplacian + I/σ²)⁻¹.
    coherence, aspect: A planted category's C (Eq. 15), and the table's items/features.
    category, shape: The (items, features) of that category, and of the table.
"""

from semdyn.theory.balanced import balanced_sequence, balanced_weights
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
    effective_start,
    fixed_point,
    loss,
    shallow_strength,
    strength,
    time_between,
    transition,
)
from semdyn.theory.frequencies import best_predictions, shallow_predictions
from semdyn.theory.graphs import chain_eigenvalues, graph_tree_eigenvalues, ring_eigenvalues
from semdyn.theory.imbalance import imbalanced_strength
from semdyn.theory.planted import (
    marchenko_pastur_quantiles,
    planted_coherence,
    planted_overlaps,
    planted_probability,
    planted_singular_value,
)
from semdyn.theory.teacher import expected_teacher_loss, teacher_loss
from semdyn.theory.trees import (
    category_eigenvalue,
    diffusion_similarity,
    level_times,
    tree_eigenvalues,
    tree_multiplicities,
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
