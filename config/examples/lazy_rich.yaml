# How does the balance of the layers shape learning, on a first task and on a second?
# (Braun et al. 2022; Dominé et al. 2025)
data: {model: tree, n_items: 4, n_features: 6, flip: 0.3, data_seed: 1}
network:
  hidden: 4
  init: balanced
  eps0: 1e-4
  imbalance: [0, 0.1, 2] # from rich to lazy
train: {t_max: 5}
record: {modes: 3, snapshots: 101}
phases:
  first: {}
  second: {data_seed: 2} # another table, from the weights that the first left
seeds: 4
figures:
  - {name: imbalance, show: [strength, loss], x: time, by: mode, panels: imbalance}
