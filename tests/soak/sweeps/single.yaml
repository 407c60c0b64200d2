# Single precision, which torch trains in batches.
data: {model: tree, n_items: 8, n_features: 24}
network: {hidden: 8, eps0: 1e-3}
train: {algorithm: gd, dtype: float32, learning_rate: 0.002, epochs: 2500}
record: {snapshots: 8}
phases:
  first: {}
  relearn: {lesion_units: [0.25, 0.5]}
seeds: 48
