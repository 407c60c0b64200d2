# Your cluster. Use it with: semdyn submit SWEEP --profile profiles/site
# This is a Snakemake profile, laid over semdyn's defaults. Take the # off what you need.

# The most jobs in the queue at once, for each sweep. Stay under your site's limit.
jobs: 100

set-resources:
  train:
    # slurm_partition: gpu # `sinfo` lists them; left out, the cluster's default
    # slurm_account: my-project # `sacctmgr show associations user=$USER` lists yours
    # qos: normal
    # constraint: a100

    # Keep exactly one of the next three. Your site's examples show which it uses.
    gpu: 1 # sbatch --gpus=1; add gpu_model: a100 to choose a kind
    # gres: "gpu:1" # sbatch --gres=gpu:1, or "gpu:a100:1"
    # gpu: 0 # a cluster without GPUs; jobs then train on the CPU

    # semdyn asks for the time and memory that each shard needs, and for more on a retry.
    # Fix them only if your site wants that. A shard that needs longer takes several jobs.
    # runtime: 60 # minutes
    # mem_mb: 16000

    # Anything else for sbatch. Leave both pairs of quotes.
    # slurm_extra: "'--mail-type=FAIL'"

# Cores for each job. More than one helps only where tables have millions of entries.
# set-threads: {train: 4}

# If your shared disk is slow to show new files:
# latency-wait: 120
