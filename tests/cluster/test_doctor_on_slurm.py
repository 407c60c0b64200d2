"""`semdyn doctor --profile` against a real SLURM, whose GPUs are not real."""

import pytest
from driving import call, write

pytestmark = [pytest.mark.usefixtures("slurm"), pytest.mark.xdist_group("slurm")]

SITE = """
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 1
latency-wait: 1
set-resources: {train: {slurm_partition: gpu}, train_cpu: {slurm_partition: cpu}}
"""


def test_each_kind_of_job_examines_its_node(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write(tmp_path, SITE, "site/config.yaml")
    lines = call(tmp_path, "doctor", "--profile", "site", expect=1).stdout.splitlines()
    assert lines[0].startswith("ok    CPU job  it started")
    assert "test runs a second" in lines[2]
    faults = [line for line in lines if line.startswith("MEND")]
    assert "meant for CUDA" in faults[0]
    assert "the job sees none" in faults[1]
    assert len(list(tmp_path.glob("semdyn-doctor-*"))) == 1  # that of the failed job
