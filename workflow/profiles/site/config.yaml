# Your cluster. Use it with: semdyn submit SWEEP --profile profiles/site
# This is a Snakemake profile, laid over semdyn's defaults. Take the # off what you need.
# `submit` tries it out before it lets you go.

# The most jobs in the queue at once, for each sweep.
jobs: 100

# For every job.
default-resources:
  # slurm_account: my-project # `sacctmgr show associations user=$USER` lists yours
  # qos: normal

  # semdyn asks for the time and memory that each shard needs, within your partition's limits.
  # Fix them only if your site wants that. A shard that needs longer takes several jobs.
  # runtime: "1:00:00" # or minutes
  # mem_mb: 16000

  # Anything else for sbatch. Leave both pairs of quotes.
  # slurm_extra: "'--mail-type=FAIL'"

set-resources:
  # Jobs with a GPU.
  train:
    # slurm_partition: gpu # `sinfo` lists them; left out, the cluster's default
    # constraint: a100

    # Keep exactly one of the next three. Your site's examples show which it uses.
    gpu: 1 # sbatch --gpus=1; add gpu_model: a100 to choose a kind
    # gres: "gpu:1" # sbatch --gres=gpu:1, or "gpu:a100:1"
    # gpu: 0 # a cluster without GPUs; jobs then train on the CPU

  # Jobs that a GPU would not pay for. Without this section, every job gets a GPU.
  train_cpu:
    # slurm_partition: cpu

# Cores for each job with a GPU. They draw its tables and take its measures.
# set-threads: {train: 4}

# If your shared disk is slow to show new files:
# latency-wait: 120
