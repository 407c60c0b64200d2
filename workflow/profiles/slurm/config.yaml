# What `semdyn submit` adds to ../local. A site's profile is laid over this one: see ../site.
executor: slurm
jobs: 100
max-jobs-per-timespan: 100/1s
retries: 2 # each asks for more time and memory, and goes on from the checkpoint
latency-wait: 60 # NFS can take this long to show a new file
slurm-status-command: squeue # sacct needs accounting, and calls some dead jobs running
