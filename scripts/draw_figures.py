"""Draws a sweep's figures and its report."""

from semdyn.controller import rules

if __name__ == "__main__":
    job = globals()["snakemake"]
    rules.draw(rules.set_up(job).store, job.threads)
