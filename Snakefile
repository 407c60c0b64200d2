# One round of semdyn: train the shards that the store lacks, summarise, draw.
# `snakemake --cores N` plans a round for each sweep in config/config.yaml.
# `semdyn run` and `semdyn submit` start this same DAG, as often as it takes.

from semdyn.controller.dag import Dag, log, receipt

# Not a `configfile:`: jobs on a cluster would read that again, whatever it says by then.
rounds = Dag(config, main=workflow.is_main_process, resources=workflow.resource_settings)


wildcard_constraints:
    prefix="(?:.*/)?",
    round="[0-9]{8}-[0-9]{6}-[0-9a-f]{6}",
    shard="[0-9a-f]{16}",


include: "workflow/rules/train.smk"
include: "workflow/rules/summarise.smk"
include: "workflow/rules/draw.smk"


onstart:
    rounds.start()


rule all:
    default_target: True
    input:
        reports=rounds.reports(),
    localrule: True
