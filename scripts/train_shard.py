"""Trains one shard."""

from semdyn.controller import steps

if __name__ == "__main__":
    steps.train(globals()["snakemake"])
