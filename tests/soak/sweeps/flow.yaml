# The integrator, whose step size and crossings must survive.
data: {model: tree, n_items: 16, n_features: 40}
network: {hidden: 16, eps0: 1e-6}
train: {algorithm: flow, t_max: 60}
record: {snapshots: 8}
phases:
  first: {}
  relearn: {lesion_weights: [0.2, 0.6]}
seeds: 96
