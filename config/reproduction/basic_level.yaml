# C7: the middle level is learned first when its sibling categories are less alike than cousins.
data:
  model: hierarchy
  branching: 2x2x2
  # Above 0.3, similarity rises with depth: those points are the control.
  similarity: {0: 0.3, 1: [0.1, 0.15, 0.2, 0.4, 0.45, 0.5], 2: 0.6}
  n_features: inf
  scale: per_feature
network: {hidden: 32, eps0: 1e-8}
record:
  snapshots: 200
  extra: [levels]
seeds: 96 # it takes 72 that all agree to show a share above 0.95
