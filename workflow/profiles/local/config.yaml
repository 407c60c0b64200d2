# How `semdyn run` calls Snakemake.
scheduler: greedy # the default one can stall, and is slower
keep-going: true # one failed shard must not cost the others
max-jobs-per-timespan: 1000/1s
