rule draw:
    input:
        summary=receipt("summary"),
    output:
        receipt=touch(receipt("report")),
    log:
        log("report"),
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    threads: 4
    script:
        "../../scripts/draw_figures.py"
