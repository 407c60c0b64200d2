# Do the cosine and the sine of a ring form the hidden circle at once, or does one axis lead?
data:
  model: ring
  n_items: 8
  n_features: inf # a sampled table would split the pair by more than the start does
  scale: per_feature
network:
  hidden: [3, 4, 8, 16, 32, 64, 128]
  eps0: [1e-2, 1e-4, 1e-8, 1e-16, 1e-32]
train: {rtol: 1e-6}
record: {modes: 3, snapshots: 20} # the mean, and then the pair
seeds: 256
