"""Trains one shard."""

from semdyn.controller import rules

if __name__ == "__main__":
    job = globals()["snakemake"]
    rules.train(rules.begin(job), job.wildcards.shard, job.threads)
