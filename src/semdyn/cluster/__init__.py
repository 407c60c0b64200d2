"""What semdyn knows of a cluster: SLURM, and ssh.

profile, resources  read a site's Snakemake profile, and the resources that it gives each rule
limits              asks SLURM for the most that one job may have
admission           checks, before anything is submitted, that the jobs would start
submission          is the `sbatch` that Snakemake calls
queue               finds and cancels a sweep's jobs
mirror              copies a sweep's results from another host
"""
