"""Closed forms from Saxe, McClelland and Ganguli (2019), and exact solutions beyond them.

The functions take and return NumPy arrays, and numeric arguments broadcast. Time is in units of τ.
Equation numbers refer to that paper. docs/reference/theory.md says where each form holds.
"""

from semdyn.theory.attention import attention_loss, attention_modes, attention_plateaus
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
from semdyn.theory.reduced import (
    hadamard_strengths,
    pathway_strengths,
    routing_strengths,
    softmax_strength,
)
from semdyn.theory.regression import regression_test_error
from semdyn.theory.spectra import (
    category_eigenvalue,
    chain_eigenvalues,
    chain_kernel_modes,
    diffusion_similarity,
    graph_tree_eigenvalues,
    level_times,
    ring_eigenvalues,
    ring_kernel_eigenvalues,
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
from semdyn.theory.tied import tied_weights

__all__ = [
    "Transition",
    "attention_loss",
    "attention_modes",
    "attention_plateaus",
    "balanced_sequence",
    "balanced_weights",
    "behavioural_similarity",
    "best_predictions",
    "category_eigenvalue",
    "chain_eigenvalues",
    "chain_kernel_modes",
    "deep_strength",
    "diffusion_similarity",
    "effective_start",
    "expected_teacher_loss",
    "fixed_point",
    "graph_tree_eigenvalues",
    "hadamard_strengths",
    "hidden_similarity",
    "illusion_duration",
    "imbalanced_strength",
    "induction",
    "level_times",
    "loss",
    "marchenko_pastur_quantiles",
    "minimum_norm",
    "pathway_strengths",
    "planted_coherence",
    "planted_overlaps",
    "planted_probability",
    "planted_singular_value",
    "predictions",
    "regression_test_error",
    "ring_eigenvalues",
    "ring_kernel_eigenvalues",
    "routing_strengths",
    "shallow_predictions",
    "shallow_strength",
    "softmax_strength",
    "strength",
    "teacher_loss",
    "tied_weights",
    "time_between",
    "transition",
    "tree_eigenvalues",
    "tree_multiplicities",
]
