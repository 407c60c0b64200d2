"""Trains one shard."""

from semdyn.controller import rules

if __name__ == "__main__":
    job = globals()["snakemake"]
    rules.train(rules.set_up(job), job.wildcards.shard, job.threads)
