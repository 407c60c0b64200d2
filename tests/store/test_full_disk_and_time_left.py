"""What the user is told when the disk is full, and when their own measure is slow."""

import resource
from functools import partial
from types import SimpleNamespace

import pytest
from driving import TINY, call, fill, opened, write

from semdyn.cli import main
from semdyn.controller.status import SweepStatus
from semdyn.job import work
from semdyn.store.files import read_record, write_record
from semdyn.store.manifest import Manifest


@pytest.mark.slow
def test_a_netcdf_file_that_does_not_fit_is_blamed_on_the_disk(tmp_path):
    fill(write(tmp_path, TINY), tmp_path / "r")
    assert not main(["pull", str(tmp_path / "r"), "--to", str(tmp_path / "out.nc")])
    earlier = (tmp_path / "out.nc").read_bytes()
    for size in (0, 3000):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        done = call(tmp_path, "pull", "r", "--to", "out.nc", expect=1, preexec_fn=limit)
        assert "quota is full" in done.stderr
        assert (tmp_path / "out.nc").read_bytes() == earlier
        assert not list(tmp_path.glob(".*"))


def test_the_time_left_counts_a_slow_measure_in_running_and_waiting_shards(tmp_path, monkeypatch):
    write(tmp_path, "def own(seed):\n    return seed\n", "mine.py")
    sweep = write(tmp_path, "data: {model: four_items}\nrecord: {extra: [mine.py:own]}\nseeds: 20")
    round_, (first, _) = opened(sweep, tmp_path / "r", runs_per_job=10)
    assert SweepStatus.read(round_.store).seconds_left < 10

    # By this clock each run's measure takes a minute.
    clock, extended = SimpleNamespace(now=0), work.Trained.extended

    def slowly(*arguments):
        clock.now += 60
        return extended(*arguments)

    monkeypatch.setattr(work.Trained, "extended", slowly)
    monkeypatch.setattr(work, "time", SimpleNamespace(monotonic=lambda: clock.now))
    job = work.ShardWork(Manifest.read(round_.store, first.name), "cpu")
    while job.unmeasured > 7:
        job.step()
    round_.report(first.name, job.progress, job.unmeasured, job.pace)
    assert SweepStatus.read(round_.store).seconds_left == 60 * (7 + 10)


def test_status_counts_a_job_that_reports_no_pace(tmp_path):
    round_, [manifest] = opened(write(tmp_path, TINY), tmp_path / "r")
    round_.report(manifest.name, 2.0, 4, 60.0)
    [path] = round_.folder.glob("progress/*.json")
    record = read_record(path)
    del record["unmeasured"], record["pace"]
    write_record(path, record)
    report = SweepStatus.read(round_.store)
    assert report.working[manifest.name].runs == 2
    assert report.seconds_left < 10
