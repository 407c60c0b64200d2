# results/tiny is this sweep as format version 4 left it: both runs in an outdated shard of format 3,
# and one of them taken again (the host and the job are made up). expected.nc has its results. Never
# write either of them again.
data: {model: saddle.py:table}
network: {hidden: 1, init: decoupled}
record: {snapshots: 4}
seeds: 2
