"""Limits from partitions and accounting, on a made-up site in the form that SLURM 22.05 prints."""

import pytest

from semdyn.cluster import limits
from semdyn.cluster.limits import Site

ANSWERS = {
    "partition": "PartitionName=cpu Default=YES QoS=N/A MaxTime=1-00:00:00 MaxMemPerCPU=4000\n"
    "PartitionName=gpu Default=NO QoS=cards MaxTime=02:00:00 MaxMemPerNode=UNLIMITED\n",
    "--exact": "cpu|256000|32|(null)|mixed\ngpu|64000|8|gpu:v100:2(S:0)|idle\n"
    "gpu|500000|64|gpu:a100-80gb:4(S:0-1),tmp:1T|drained\n",
    "config": "AccountingStorageType   = accounting_storage/slurmdbd\nClusterName   = north\n",
    "withassoc": "old|lab||normal|||0\nlab|lab||normal|08:00:00||\n",
    "qos": "normal||||||\ncards||01:00:00||||\nwall||00:30:00|cpu=2,mem=3G|||2\n"
    "long|PartitionTimeLimit|7-00:00:00||||\n",
}


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({}, {"minutes": 480, "megabytes": 128000, "threads": 32}),
        ({"qos": "wall"}, {"minutes": 30, "megabytes": 3072, "threads": 2, "jobs": 2}),
        ({"qos": "long"}, {"minutes": 7 * 24 * 60}),
        ({"slurm_account": "old"}, {"minutes": 24 * 60, "jobs": 0}),
        ({"slurm_partition": "gpu", "gpu": 1}, {"minutes": 60, "megabytes": 500000}),
        ({"slurm_partition": "gpu", "gres": "gpu:v100:1"}, {"megabytes": 64000, "threads": 8}),
        ({"slurm_partition": "cpu,gpu"}, {"minutes": 60, "megabytes": 128000}),
    ],
)
def test_the_limit_that_slurm_would_apply_counts(monkeypatch, job, expected):
    monkeypatch.setattr(limits, "ask", lambda words: ANSWERS[(ANSWERS.keys() & words).pop()])
    assert Site({}).limits(job).items() >= expected.items()


@pytest.mark.parametrize(
    ("setting", "partition", "megabytes"),
    [
        ("MaxMemPerNode = 9000", "gpu", 9000),
        ("MaxMemPerCPU = 100", "gpu", 6400),
        ("MaxMemPerNode = 9000", "cpu", 128000),  # which has a limit of its own
    ],
)
def test_the_clusters_limit_of_memory_is_a_default(monkeypatch, setting, partition, megabytes):
    answers = ANSWERS | {"config": setting}
    monkeypatch.setattr(limits, "ask", lambda words: answers[(answers.keys() & words).pop()])
    assert Site({}).limits({"slurm_partition": partition})["megabytes"] == megabytes


def test_nodes_that_save_power_or_are_planned_for_are_in_service(monkeypatch):
    serving = ["idle~", "idle#", "idle%", "idle!", "mixed-", "mixed@", "allocated+", "planned"]
    others = ["idle*", "idle$", "down~", "drained", "draining@", "maint", "fail", "inval"]
    lines = "\n".join(f"cpu|1000|2|(null)|{state}" for state in serving + others)
    monkeypatch.setattr(limits, "ask", lambda _: lines)
    assert [kind.in_service for kind in Site({}).nodes] == [True] * 8 + [False] * 8
