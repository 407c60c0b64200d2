# C3 and C12: the order of the levels in the networks of tree.yaml, over enough seeds for a share.
data:
  model: [tree, hierarchy] # the second is the control of C12: its level 2 is stronger than level 1
  branching: 2x2x2
  flip: 0.15
  similarity: {0: 0.3, 1: 0.1, 2: 0.6}
  n_features: 400
network:
  depth: [1, 2] # the control of C3
  hidden: 32
  activation: [linear, tanh, sigmoid, relu]
  eps0: 1e-8
train: {algorithm: gd, learning_rate: 0.001} # 3% of 1/s for the strongest mode
record: {snapshots: 200, extra: [levels]}
exclude: [{depth: 1, model: hierarchy}]
seeds: 192 # the interval of a share of 0.9 then lies just below 0.95
