# results/tiny is this sweep as format version 3 left it, with the origin of its shard (the host and
# the job are made up). expected.nc has its results. Never write either of them again.
data: {model: four_items}
train: {algorithm: gd, learning_rate: 0.05, epochs: 60}
record: {snapshots: 5}
seeds: 2
