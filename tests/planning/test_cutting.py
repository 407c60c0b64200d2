from dataclasses import replace

import pytest
from driving import planned, write
from hypothesis import given, settings
from hypothesis import strategies as st

from semdyn import InputError
from semdyn.job.batches import batch_groups
from semdyn.store.block import pairs

PLANTED = "data: {model: planted, n_items: [100, 800], aspect: 0.625, coherence: [1, 2, 3]}\n"


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seeds=st.integers(1, 60),
    runs_per_job=st.none() | st.integers(1, 50),
    job_minutes=st.floats(0.001, 10),
    cores=st.integers(1, 9),
)
def test_every_run_is_in_exactly_one_shard(tmp_path_factory, seeds, **options):
    folder = tmp_path_factory.getbasetemp()
    _, plan = planned(write(folder, PLANTED + f"seeds: {seeds}"), folder / "none", **options)
    runs = [run for manifest in plan.manifests for run in pairs(manifest.runs)]
    assert len(runs) == len(set(runs)) == 6 * seeds
    if options["runs_per_job"]:
        assert len(plan.manifests) == -(-6 * seeds // options["runs_per_job"])
    assert not (folder / "none").exists()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seeds=st.integers(1, 300), size=st.integers(1, 70))
def test_batches_hold_each_run_once_and_large_ones_fill_the_lanes(tmp_path_factory, seeds, size):
    folder = tmp_path_factory.getbasetemp()
    sweep = write(folder, f"data: {{model: four_items}}\nseeds: {seeds}")
    (manifest,) = planned(sweep, folder / "none", runs_per_job=seeds)[1].manifests
    batches = [batch for (batch,) in batch_groups(replace(manifest, batch_sizes=[size]), {})]
    assert [seed for batch in batches for _, seed in batch] == list(range(seeds))
    assert all(0 < len(batch) <= size for batch in batches)
    assert size < 24 or all(len(batch) % 8 == 0 for batch in batches[:-1])


def test_shards_are_cut_to_the_time_and_memory_of_a_job(tmp_path):
    sweep = write(tmp_path, PLANTED + "seeds: 1000")
    _, roomy = planned(sweep, tmp_path / "r", job_minutes=2, device="cuda", memory_gb=40)
    _, tight = planned(sweep, tmp_path / "r", job_minutes=2, device="cuda", memory_gb=1)
    assert len(roomy.manifests) > 3
    assert max(manifest.seconds for manifest in roomy.manifests) < 1.25 * 120
    assert tight.memory <= 1e9 < roomy.memory


def test_a_run_that_cannot_fit_is_refused(tmp_path):
    sweep = write(tmp_path, "data: {model: planted, n_items: 20000, aspect: 0.5, coherence: 2}")
    with pytest.raises(InputError, match=r"needs about .* GB.*--memory-gb"):
        planned(sweep, tmp_path / "r", memory_gb=16)
