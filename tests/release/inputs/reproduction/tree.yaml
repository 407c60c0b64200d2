# C3 and C12: the order in which linear and nonlinear networks learn a tree's levels.
data:
  model: [tree, hierarchy] # the second is the control of C12: its level 2 is stronger than level 1
  branching: 2x2x2
  flip: 0.15
  similarity: {0: 0.3, 1: 0.1, 2: 0.6}
  n_features: 400 # unscaled, so that hidden units leave their linear range
network:
  depth: [1, 2] # the control of C3
  hidden: 32
  activation: [linear, tanh, sigmoid, relu]
  eps0: 1e-8
train: {algorithm: gd} # relu has no smooth flow
record:
  snapshots: 200
  extra: [levels, representations, similarity_structure]
exclude: [{depth: 1, model: hierarchy}]
seeds: 32 # fewer cannot tell a share of 0.9 from one of 0.95
