# Does depth help a network to fill in a table of low rank? (Arora et al. 2019)
data:
  model: teacher
  n_items: 30
  n_features: 30
  signal: {1: 3, 2: 2}
  noise: 0
  holdout: 0.6
network: {depth: [1, 2, 3], hidden: 30, init_std: 0.02}
train: {algorithm: gd, learning_rate: 0.1, epochs: 5000}
record: {modes: 2, spacing: log}
seeds: 8
