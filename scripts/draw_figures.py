"""Draws a sweep's figures and its report, after writing its summary if no other job has."""

from semdyn.controller import rules

if __name__ == "__main__":
    job = globals()["snakemake"]
    round_ = rules.set_up(job)
    if not round_.receipt("summary").exists():
        rules.summarise(round_.store, job.threads)
    rules.draw(round_.store, job.threads)
