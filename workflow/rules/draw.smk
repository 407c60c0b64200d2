# For a small sweep this job also writes the summary, as starting another would take longer.
rule draw:
    input:
        results=receipt(rounds.before_drawing),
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
