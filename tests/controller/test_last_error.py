"""The cause of a job's death, from the logs of SLURM and Snakemake."""

import pytest
from driving import TINY, opened, write

from semdyn.controller.post_mortem import last_error


def report(shard, message):
    return f"[Mon Jan  4 03:00:00 2027]\nError in rule train:\n    message: {message}\n  {shard}\n"


STATE = "SLURM-job '7' failed, SLURM status is: '{}'."
ENDING = "WorkflowError:\nAt least one job did not complete successfully.\n"
STEP = "srun: error: node1: task 0: Exited with exit code 1\n"


@pytest.mark.parametrize(
    ("of_slurm", "of_snakemake", "cause"),
    [
        ("srun: fatal: no configuration\n" + ENDING, "", "srun: fatal: no configuration"),
        ("slurm_script: 3: /env/python: not found\n", "", "/env/python: not found"),
        (
            'ImportError in file "Snakefile", line 5:\nGLIBC_2.34 is missing\n' + STEP + ENDING,
            "",
            "line 5: GLIBC_2.34 is missing",
        ),
        ("Illegal instruction\n", report("abc", STATE.format("FAILED")), "Illegal instruction"),
        (None, report("abc", STATE.format("FAILED")) + ENDING, "can the nodes write"),
        (None, "WorkflowError:\nArrays are disabled.\n", "WorkflowError: Arrays are disabled."),
        (
            None,
            "sacct: error: no database\n"
            + report("abc", STATE.format("NODE_FAIL"))
            + report("xyz", "sbatch: error: Invalid qos specification"),
            "NODE_FAIL",
        ),
        (
            None,
            "SLURM could not launch a job: held\n" + report("abc", STATE.format("CANCELLED")),
            "could not launch",
        ),
    ],
)
def test_the_line_that_says_why_is_found(tmp_path, of_slurm, of_snakemake, cause):
    round_, _ = opened(write(tmp_path, TINY), tmp_path / "r")
    logs = round_.store.slurm_logs(round_.name)
    write(logs.parent, of_snakemake, "snakemake.log")
    if of_slurm:
        write(logs, of_slurm, "rule_train/abc/7.log")
    assert cause in last_error(round_, ["abc"])[0]
