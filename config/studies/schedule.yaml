# Where do nonlinear networks learn a hierarchy's levels in the order of their strength?
data:
  model: hierarchy
  branching: 2x2x2
  n_features: inf
  scale: per_feature
  center: features # or sigmoid units, which rest at 1/2, would learn the mean at once
network:
  activation: [linear, tanh, sigmoid, relu]
  hidden: [8, 16, 32, 64]
  eps0: [1e-6, 1e-4, 1e-2, 0.03, 0.1, 0.3, 1]
train:
  algorithm: gd # a relu network has no smooth flow
  learning_rate: 0.0125 # 64 sigmoid units need less than 2/128
  t_max: [30, 30, 120, 60]
zip: [[activation, t_max]]
record: {modes: 7, snapshots: 20}
seeds: 16
