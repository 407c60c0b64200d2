rule summarise:
    input:
        trained=receipt("trained"),
    output:
        receipt=touch(receipt("summary")),
    log:
        log("summary"),
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    threads: 8
    script:
        "../../scripts/reduce_shards.py"
