"""Draws a sweep's figures and its report."""

from semdyn.controller import steps

if __name__ == "__main__":
    steps.draw(globals()["snakemake"])
