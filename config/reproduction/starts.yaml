# C10 and C11: many networks on one table, from small and from large starts.
data:
  model: tree
  branching: 2x2x2
  n_features: 100
  scale: per_feature
  data_seed: 0
network:
  hidden: 16
  eps0: [1e-8, 1e-6, 1e-4, 1e-2, 1, 4] # the smallest is judged, and the largest is the control
train: {t_max: 1500} # the large starts take this long to learn the table
record:
  snapshots: 50
  spacing: log
  extra: [weight_norm, similarity_structure]
seeds: 8
