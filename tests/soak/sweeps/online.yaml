# One item at a time, so that the stream of item orders must survive too.
data: {model: tree, n_items: 8, n_features: 24, holdout: 0.1}
network: {hidden: 12, activation: sigmoid, bias: true, init_std: 0.1}
train: {algorithm: sgd, optimizer: adam, learning_rate: 0.001, epochs: 5000}
record: {snapshots: 8, keep: final}
phases:
  first: {}
  relearn: {lesion_weights: [0.2, 0.6]}
seeds: 72
