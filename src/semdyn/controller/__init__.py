"""The controller, which repeats rounds of the Snakemake DAG until a sweep is done.

A round is one call of Snakemake, over the shards that the store lacks. Start reading at `loop`.

    recovery     takes the sweep's lease, stops stray jobs and sets damaged files aside
    loop         plans a round, runs it, and decides whether another would help
    launch       starts Snakemake for one round, and waits for it
    watchdog     ends a round on SLURM that Snakemake would wait on for ever
    post_mortem  finds out why jobs died, and which runs killed them
    progress     estimates the time left, and draws the progress bar
    status       reads the state of a sweep, from any process
    convergence  says at the end which runs needed more time

`dag` and `rules` run inside Snakemake: the Snakefile calls the first, and its scripts the second.
The controller never calls `sbatch` itself.
"""
