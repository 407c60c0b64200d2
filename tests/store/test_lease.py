import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier, Event

import pytest

from semdyn import InputError
from semdyn.store import lease as leases
from semdyn.store.files import write_record
from semdyn.store.folder import Store
from semdyn.store.lease import STALE_SECONDS, Lease, Process, holder


@pytest.fixture(autouse=True)
def short_watch(monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(leases, "GLANCE_SECONDS", 0.02)
    monkeypatch.setattr(leases, "TAKEOVER_SECONDS", 0.02)


def leave(store, process, age=0):
    path = store.leases / "7.json"
    write_record(path, {"process": vars(process), "folder": store.identity()})
    os.utime(path, (time.time() - age,) * 2)


def test_a_live_sweep_refuses_a_second_controller_and_other_sweeps_do_not(tmp_path):
    store = Store(tmp_path / "a")
    with Lease(store), Lease(Store(tmp_path / "b")):
        assert holder(store).pid == os.getpid()
        with pytest.raises(InputError, match="already running"):
            Lease(store)
    assert holder(store) is None
    Lease(store).release()


def test_another_hosts_lease_holds_until_its_heartbeat_is_old(tmp_path):
    store, elsewhere = Store(tmp_path), Process("login2", 1, 0.0)
    leave(store, elsewhere, age=STALE_SECONDS - 30)
    with pytest.raises(InputError, match="login2"):
        Lease(store)
    leave(store, elsewhere, age=STALE_SECONDS + 1)
    Lease(store).release()


@pytest.mark.parametrize("ahead", [120, 3600, -3600])
def test_a_wrong_clock_neither_evicts_the_living_nor_spares_the_dead(tmp_path, monkeypatch, ahead):
    store, dead = Store(tmp_path), Event()
    leave(store, Process("login2", 1, 0.0), age=ahead)

    def beat():
        while not dead.wait(0.005):
            os.utime(store.leases / "7.json", (time.time() - ahead,) * 2)

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(leases, "GLANCE_SECONDS", 30)  # it ends at the first beat
        patch.setattr(leases, "TAKEOVER_SECONDS", 30)
        pool.submit(beat)
        try:
            assert holder(store).host == "login2"
            assert leases.disk_time(store) == pytest.approx(time.time() - ahead, abs=20)
            with pytest.raises(InputError, match="login2"):
                Lease(store)
        finally:
            dead.set()
    assert holder(store) is None
    Lease(store).release()


def test_a_lease_goes_with_a_moved_folder_and_not_with_a_copy(tmp_path):
    with Lease(Store(tmp_path / "a")):
        assert holder(Store(shutil.copytree(tmp_path / "a", tmp_path / "copy"))) is None
    leave(Store(tmp_path / "a"), Process.current())
    assert holder(Store((tmp_path / "a").rename(tmp_path / "moved")))


def test_a_later_process_with_the_same_pid_does_not_hold_the_lease(tmp_path):
    store, me = Store(tmp_path), Process.current()
    leave(store, replace(me, born=me.born - 100))
    Lease(store).release()


@pytest.mark.parametrize("attempt", range(10))
def test_one_of_many_takes_over_a_stale_lease(tmp_path, attempt):
    store, barrier = Store(tmp_path), Barrier(6)
    leave(store, Process("login2", 1, 0.0), age=1e6)

    def take(_):
        barrier.wait()
        try:
            return Lease(store)
        except InputError:
            return None

    with ThreadPoolExecutor(6) as pool:
        winners = [lease for lease in pool.map(take, range(6)) if lease]
    for lease in winners:
        lease.release()
    assert len(winners) == 1


def test_a_lease_needs_no_hard_links_and_holds_from_the_moment_that_it_is_named(
    tmp_path, monkeypatch
):
    store, rename, seen = Store(tmp_path), os.replace, []

    def slow(draft, path):  # the lease's file is still empty, as a released one is
        seen.append(holder(store))
        rename(draft, path)

    monkeypatch.delattr(os, "link")
    monkeypatch.setattr(os, "replace", slow)
    with Lease(store):
        assert [process.pid for process in seen] == [os.getpid()]
    assert holder(store) is None
