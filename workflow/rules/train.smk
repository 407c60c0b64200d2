# The shard itself is not declared: Snakemake deletes an output when its job starts or fails.
rule train:
    output:
        receipt=touch(receipt("{shard}")),
    log:
        log("{shard}"),
    priority: 1  # or on a workstation, CPU jobs would take every core before a GPU job got any
    conda:
        "../../envs/cuda.yaml"
    threads: rounds.threads
    resources:
        runtime=rounds.minutes,
        mem_mb=rounds.megabytes,
        gpu=rounds.gpus,
    script:
        "../../scripts/train_shard.py"


# The same for shards that need no GPU, unless a cluster's profile has only `train`.
use rule train as train_cpu with:
    output:
        receipt=touch(receipt("{shard}.cpu")),
    priority: 0
    conda:
        "../../envs/cpu.yaml"
    resources:
        runtime=rounds.minutes,
        mem_mb=rounds.megabytes,
        gpu=0,


# One receipt for all shards, so that no script is handed thousands of paths.
rule collect:
    input:
        shards=rounds.shards,
    output:
        receipt=touch(receipt("trained")),
    localrule: True
