# How semdyn calls Snakemake, here and on a cluster.
scheduler: greedy # the default one can stall, and is slower
keep-going: true # one failed shard must not cost the others
# All but the source cache, which would be in HOME. Nodes often cannot write there.
shared-fs-usage: [persistence, input-output, software-deployment, sources, storage-local-copies]
max-jobs-per-timespan: 1000/1s
