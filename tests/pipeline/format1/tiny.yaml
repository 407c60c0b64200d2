# results/tiny is this sweep as format version 1 left it: one shard stored, one at a checkpoint and
# one not begun. expected.nc is the same sweep, finished. Never write either of them again.
data: {model: table, path: table.csv}
train: {algorithm: [flow, gd, sgd], t_max: 12}
record: {snapshots: 4, modes: 2, extra: [mine.py:halfway]}
seeds: 2
