# How `semdyn submit` calls Snakemake. A site's profile is laid over this one: see ../site.
executor: slurm
jobs: 100
scheduler: greedy # the default one can stall, and is slower
keep-going: true # one failed or refused job must not cost the others
retries: 2 # each asks for more time and memory, and goes on from the checkpoint
latency-wait: 60 # NFS can take this long to show a new file
slurm-status-command: squeue # sacct needs accounting, and calls some dead jobs running
slurm-init-seconds-before-status-checks: 10
seconds-between-status-checks: 10
set-resources:
  train:
    gpu: 1
    # Time to write a checkpoint before the limit. USR1 would kill Snakemake above the job.
    slurm_extra: "'--signal=TERM@20'"
