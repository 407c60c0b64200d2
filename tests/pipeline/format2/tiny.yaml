# results/tiny is this sweep as format version 2 left it, with weights kept in a compressed basis of
# each kind. expected.nc has its losses with a third phase. Never write either of them again.
data: {model: tree, n_items: 4, n_features: 40, scale: per_feature}
network: {hidden: 2, eps0: 0.01}
train: {algorithm: gd, learning_rate: 0.1, epochs: 20, momentum: 0.5}
record: {snapshots: 3}
phases: {first: {}, second: {flip: 0.3}}
seeds: 2
