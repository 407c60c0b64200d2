"""Reduces a sweep's shards to summary.nc."""

from semdyn.controller import rules

if __name__ == "__main__":
    job = globals()["snakemake"]
    rules.summarise(rules.set_up(job).store, job.threads)
