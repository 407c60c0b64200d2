# Does depth help a network to fill in a table of low rank? (Arora et al. 2019)
data:
  model: teacher
  n_items: 30
  n_features: 30
  signal: {1: 3, 2: 2}
  noise: 0
  holdout: 0.6
network: {depth: [1, 2, 3], hidden: 30, init_std: 0.02}
train: {t_max: 10000, rtol: 1e-5}
record: {modes: 4, spacing: log}
seeds: 4
