# C5: one category whose members have more or fewer of its features.
data:
  model: planted
  n_items: 60
  n_features: 100
  category_items: 20
  category_features: 30
  p: 0.6
network: {hidden: 4, eps0: 1e-6}
train: {t_max: 20}
record:
  modes: 1
  snapshots: 20
  extra: [typicality, weights]
seeds: 8 # each draws its own table, and the next seed's table is its control
