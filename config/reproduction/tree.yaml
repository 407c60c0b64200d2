# C3, and the figure of C12: how linear and nonlinear networks differentiate a tree's items.
data:
  model: tree
  branching: 2x2x2
  flip: 0.15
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
seeds: 16
