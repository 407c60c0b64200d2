"""Which device each run goes to, under the plan's assumptions about a GPU."""

from dataclasses import replace
from pathlib import Path

import pytest
from driving import CHECKOUT
from hypothesis import given, settings
from hypothesis import strategies as st

from semdyn import InputError
from semdyn.planning import placement
from semdyn.planning.cutting import cut, parts
from semdyn.planning.options import JobOptions, request
from semdyn.planning.plan import Outlook
from semdyn.store.block import pairs
from semdyn.sweep.expansion import expand, load

BOTH = {"jobs": 100, "set-resources": {"train": {"gpu": 1}, "train_cpu": {}}}
CLUSTER = JobOptions(device="auto", profile=BOTH)
RELEASED = JobOptions(device="cuda", profile={"jobs": 100, "set-resources": {"train": {"gpu": 1}}})
WORKSTATION = JobOptions(device="auto", cores=16, gpus=1, gpu_memory_gb=40, memory_gb=64)
SHORT, LONG = 100, 10**7
WIDE = {"model": "tree", "n_items": 1024, "n_features": 4096, "scale": "per_feature"}


def jobs_of(options, epochs, seeds, data=None, **network):
    train = {"algorithm": "gd", "learning_rate": 1e-3, "epochs": epochs}
    sections = {"data": data or {"model": "four_items"}, "network": network, "train": train}
    sweep = expand({"name": "a", "record": {"snapshots": 5}, "seeds": seeds} | sections, Path())
    return cut([(point, sweep.seeds) for point in sweep.points], options)


def epochs_on(device, jobs):
    return {p.settings.end for job in jobs if job.device == device for p in job.points}


def reasons(jobs):
    return {reason for job in jobs for reason in job.reasons}


@pytest.mark.parametrize("name", ["coherence", "transitions", "living_things"])
@pytest.mark.parametrize("options", [CLUSTER, WORKSTATION])
def test_the_shipped_sweeps_wait_for_no_gpu(name, options):
    sweep = load(CHECKOUT / "config" / "sweeps" / f"{name}.yaml")
    jobs = cut([(point, sweep.seeds) for point in sweep.points], options)
    assert {options.rule(job) for job in jobs} == {"train_cpu"}


def test_one_sweep_has_long_runs_on_a_gpu_and_short_ones_on_cores():
    jobs = jobs_of(CLUSTER, [SHORT, LONG], 10_000)
    assert (epochs_on("cuda", jobs), epochs_on("cpu", jobs)) == ({LONG}, {SHORT})
    assert {(CLUSTER.rule(job), job.threads) for job in jobs} == {("train", 4), ("train_cpu", 1)}
    assert Outlook(jobs, CLUSTER).reasons[:2] == [
        "10,000 runs on a GPU: a GPU is expected to beat 16 cores at them",
        f"10,000 runs on the CPU: {placement.SHORT}",
    ]


def test_a_few_small_networks_cannot_fill_a_gpu_but_a_few_large_ones_can():
    assert reasons(jobs_of(CLUSTER, 10**9, 8)) == {placement.FEW}
    large = jobs_of(CLUSTER, 2000, 8, WIDE, hidden=512, activation="tanh")
    assert {job.device for job in large} == {"cuda"}


def test_what_a_gpu_cannot_hold_stays_on_the_cpu():
    small = replace(WORKSTATION, gpu_memory_gb=0.6)
    jobs = jobs_of(small, 2000, 8, WIDE, hidden=512, activation="tanh")
    assert reasons(jobs) == {placement.LARGE}


def test_a_kernels_batch_leaves_room_for_torch_to_take_over():
    options = replace(RELEASED, memory_gb=2)
    job = jobs_of(options, LONG, 20_000, {"model": "tree", "n_features": 36}, hidden=16)[0]
    layout = job.points[0].layout
    history = 8 * layout.chunk * layout.state_size  # the bytes of a run's chunk of steps
    assert 1000 < job.batch_sizes[0] < 1e9 / history


def test_a_workstations_other_cores_train_and_end_with_the_gpu():
    jobs = jobs_of(WORKSTATION, LONG, 20_000)
    outlook = Outlook(jobs, WORKSTATION)
    (card,), cores = outlook.on("cuda"), outlook.on("cpu")
    assert card.threads + len(cores) == 16
    assert [job.seconds for job in cores] == pytest.approx([card.seconds] * len(cores), rel=0.2)
    for device in ("cpu", "cuda"):
        alone = replace(WORKSTATION, device=device)
        assert outlook.seconds < Outlook(jobs_of(alone, LONG, 20_000), alone).seconds


def test_no_core_takes_a_run_that_would_outlast_the_gpu():
    jobs = jobs_of(WORKSTATION, 2000, 16, WIDE, hidden=512, activation="tanh")
    assert {job.device for job in jobs} == {"cuda"}


def test_a_profile_without_train_cpu_keeps_its_gpu_for_every_job():
    (job,) = jobs_of(RELEASED, SHORT, 4)
    assert (job.device, RELEASED.rule(job)) == ("cuda", "train")
    assert replace(RELEASED, device="cpu").rule(job) == "train"
    assert "train_cpu" in Outlook([job], RELEASED).reasons[0]


def test_cutting_a_gpu_s_batch_finer_would_gain_nothing():
    (job,) = jobs_of(replace(RELEASED, job_minutes=1), 10**9, 32)
    assert job.seconds > 600


def test_equal_runs_leave_no_core_idle():
    assert [job.n_runs for job in jobs_of(JobOptions(cores=16), 10**9, 16)] == [1] * 16


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seeds=st.sampled_from([1, 7, 3000]),
    cores=st.integers(1, 24),
    gpus=st.integers(1, 3),
    gpu_speed=st.floats(0.05, 3),
    runs_per_job=st.sampled_from([None, 1000]),
)
def test_every_run_is_on_exactly_one_device_for_a_reason(seeds, **machine):
    jobs = jobs_of(JobOptions(device="auto", **machine), [SHORT, 10**6, 10**8], seeds)
    runs = [run for job in jobs for run in pairs(job.runs)]
    assert len(runs) == len(set(runs)) == 3 * seeds
    assert all(sum(job.reasons.values()) == job.n_runs for job in jobs)
    assert max(job.threads for job in jobs) <= machine["cores"]


def test_a_gpu_job_asks_for_the_memory_of_cuda_and_its_helpers():
    (job,) = jobs_of(RELEASED, SHORT, 4)
    on_card, on_core = (
        request(job, replace(RELEASED, device=device).job_settings()) for device in ("cuda", "cpu")
    )
    assert on_card.megabytes > 4000 + on_core.megabytes


@pytest.mark.parametrize("attempt", [1, 2, 9])
def test_shards_and_their_retries_fit_each_partition(attempt):
    limits = {
        "train": {"minutes": 30, "megabytes": 7000, "threads": 2},
        "train_cpu": {"minutes": 15, "megabytes": 1000},
    }
    options = replace(CLUSTER, limits=limits)
    jobs = jobs_of(options, LONG, 40_000) + jobs_of(replace(options, device="cpu"), LONG, 2000)
    for job in jobs:
        asked = request(job, options.job_settings(), attempt)
        assert all(getattr(asked, name) <= most for name, most in limits[asked.rule].items())
        assert job.seconds < 0.6 * 60 * asked.minutes
        assert job.memory < 1e6 * asked.megabytes
    assert {options.rule(job) for job in jobs} == {*limits}


def test_a_run_that_no_job_of_the_partition_can_hold_is_refused():
    with pytest.raises(InputError, match="choose a partition"):
        jobs_of(replace(CLUSTER, limits={"train_cpu": {"megabytes": 900}}), 10, 1, WIDE, hidden=512)


def test_parts_keep_phases_together_for_as_long_as_they_can():
    phases = {"first": {}, "then": {"weight_noise": [0.1, 0.2]}}
    sweep = expand(
        {"name": "a", "data": {"model": "four_items"}, "phases": phases, "seeds": 3}, Path()
    )
    (job,) = cut([(point, sweep.seeds) for point in sweep.points], JobOptions())
    thirds = parts(job, 5)
    assert [{seed for _, seed in pairs(part.runs)} for part in thirds] == [{0}, {1}, {2}]
    singles = [single for part in thirds for single in parts(part, 5)]
    assert sorted(run for single in singles for run in pairs(single.runs)) == sorted(
        pairs(job.runs)
    )
    assert len({single.name for single in singles}) == job.n_runs == 9
    assert parts(singles[0], 2) == []
