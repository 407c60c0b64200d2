"""Repeats rounds of the Snakemake DAG until a sweep is done. It never calls `sbatch` itself."""
