"""What semdyn knows of a cluster: its SLURM profile and queue, and its files over ssh."""
