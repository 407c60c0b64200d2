# The shard itself is not declared: Snakemake deletes an output when its job starts or fails.
rule train:
    output:
        receipt=touch(receipt("{shard}")),
    log:
        log("{shard}"),
    conda:
        "../../envs/cuda.yaml"
    threads: rounds.threads
    resources:
        runtime=rounds.minutes,
        mem_mb=rounds.megabytes,
        gpu=rounds.gpus,
    script:
        "../../scripts/train_shard.py"


# One receipt for all shards, so that no script is handed thousands of paths.
rule collect:
    input:
        shards=rounds.shards,
    output:
        receipt=touch(receipt("trained")),
    localrule: True
