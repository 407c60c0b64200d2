"""Reduces a sweep's shards to summary.nc."""

from semdyn.controller import steps

if __name__ == "__main__":
    steps.summarise(globals()["snakemake"])
