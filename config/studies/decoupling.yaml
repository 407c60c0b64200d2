# How fast does a run from random weights approach the decoupled solution as its start shrinks?
data:
  model: hierarchy
  branching: 2x2
  n_features: inf # exact singular values
  scale: per_feature
  # Entry 0 opens the gap between modes 1 and 2 while it closes that between modes 2 and 3.
  similarity: {0: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7], 1: 0.8}
network:
  hidden: 8
  init_std: [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12, 1e-14, 1e-16]
train: {rtol: 1e-12} # the floor of the gaps that are measured
record: {modes: 3, snapshots: 400, extra: [coupling]}
seeds: 16
