# A tree of phases that share their beginnings, with an optimiser whose state must survive.
data: {model: tree, n_items: 16, n_features: 40}
network: {hidden: 16, eps0: 1e-4}
train: {algorithm: gd, learning_rate: 0.002, momentum: 0.5, epochs: 30000}
record: {snapshots: 8, extra: [errors]}
phases:
  first: {frequency: {1: 0}}
  replay: {frequency: {2: [0, 0.5]}}
  damage: {lesion_units: [0.25, 0.5], weight_noise: 0.01, epochs: 0}
seeds: 72
