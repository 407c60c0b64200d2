# C8: one network architecture, and features sampled from seven structural forms.
data:
  model: [clusters, graph_tree, crosscut, ring, chain, grid, ordering]
  n_items: 16
  n_features: 4000
  scale: per_feature
network: {hidden: 32, eps0: 1e-8}
record:
  modes: 16 # so that training lasts until all are learned
  snapshots: 50
  extra: [similarity_structure]
seeds: 4
