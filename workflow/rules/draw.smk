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
    script:
        "../../scripts/draw_figures.py"
