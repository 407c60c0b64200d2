# results/tiny is this sweep in format 3, with seeds 0 and 1 from commit 6a6863c^ and seeds 2 and 3
# from f036392 (the host and the job are made up). All four end on one saddle, and only the first two
# are called converged. Never write it again.
data: {model: saddle.py:table}
network: {hidden: 1, init: decoupled}
record: {snapshots: 4}
seeds: 4
