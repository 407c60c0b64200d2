# What a bare `snakemake --cores N` runs. `semdyn run` takes the same as options.
sweeps:
  - config/sweeps/coherence.yaml
  - config/sweeps/transitions.yaml
results: results # each sweep gets a folder of its name in here

# device: cpu # auto, cpu or cuda
# job_minutes: 30 # shorter jobs lose less to a crash, longer ones less to start-up
# runs_per_job: 1000 # in place of job_minutes
# checkpoint_seconds: 120
# memory_gb: 16 # the most that one job may use
