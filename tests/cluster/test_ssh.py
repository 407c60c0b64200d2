"""Pulls through an sshd of the tests' own, on loopback. It greets, as login scripts do."""

import getpass
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import xarray as xr
from driving import TINY, fill, results, until, write

from semdyn.cli import main
from semdyn.controller import rules
from semdyn.controller.recovery import take_control
from semdyn.store.folder import Store


@pytest.fixture(scope="module")
def ssh_command(need, tmp_path_factory):
    need("sshd", "ssh", "ssh-keygen")
    folder = tmp_path_factory.mktemp("ssh")
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True
        )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PidFile {folder}/pid
        StrictModes no
        PasswordAuthentication no
        ForceCommand printf 'Welcome!\\nNo newline'; eval "$SSH_ORIGINAL_COMMAND"
    """
    client = f"""
        Host cluster
        HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        IdentityFile {folder}/user
        UserKnownHostsFile {folder}/known
        StrictHostKeyChecking accept-new
        BatchMode yes
    """
    Path("/run/sshd").mkdir(exist_ok=True)
    sshd = shutil.which("sshd") or "/usr/sbin/sshd"
    with subprocess.Popen([sshd, "-D", "-f", write(folder, server, "server")]) as process:
        try:
            until((folder / "pid").exists, 30)
            yield f"ssh -F {write(folder, client, 'client')}"
        finally:
            process.terminate()


@pytest.fixture
def pull(ssh_command, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SEMDYN_SSH", ssh_command)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def pull(root, *options):
        capsys.readouterr()
        assert main(["pull", f"cluster:{root}", "--to", str(tmp_path / "a.nc"), *options]) == 0
        return xr.load_dataset(tmp_path / "a.nc"), capsys.readouterr().out

    return pull


def test_only_what_is_new_and_asked_for_is_moved(pull, tmp_path, monkeypatch):
    sweep, store = write(tmp_path, TINY), Store(tmp_path / "it's $(a) sweep")
    fill(sweep, store.root, jobs=1, runs_per_job=3)
    with take_control(store, print):
        pass

    def mirrored():
        return {p.name: p.stat().st_ino for p in tmp_path.glob("cache/semdyn/*/shards/*.nc")}

    summary, _ = pull(store.root)
    assert (summary.status == 1).sum() == 3
    assert mirrored() == {}
    assert "Moved 0 kB" in pull(store.root)[1]
    xr.testing.assert_equal(pull(store.root, "--trajectories")[0], results(store.root))
    first = mirrored()

    fill(sweep, store.root, runs_per_job=3)
    rules.summarise(store, 1)
    monkeypatch.setattr("semdyn.figures.report.FIGURES", [])
    rules.draw(store)
    store.interpreter.unlink()  # a finished summary needs no Python on the other side
    assert (pull(store.root)[0].status == 0).all()
    assert mirrored() == first
    xr.testing.assert_equal(pull(store.root, "--trajectories")[0], results(store.root))
    assert len(mirrored()) == 2
    assert first.items() < mirrored().items()


def test_without_python_there_the_shards_are_reduced_here(pull, tmp_path):
    fill(write(tmp_path, TINY), tmp_path / "r")
    assert (pull(tmp_path / "r")[0].status == 0).all()


def test_a_wrong_folder_is_named(pull, tmp_path, capsys):
    assert main(["pull", f"cluster:{tmp_path}/absent"]) == 2
    assert "absent holds no sweep" in capsys.readouterr().err


def test_shards_that_cannot_be_read_are_not_taken_for_none(pull, tmp_path, capsys):
    root = tmp_path / "r"
    fill(write(tmp_path, TINY), root)
    (root / "shards").rename(tmp_path / "away")
    (root / "shards").symlink_to("/a disk that is not mounted")
    for folder in (f"cluster:{root}", root):
        assert main(["pull", str(folder), "--to", str(tmp_path / "a.nc")]) == 1
    assert main(["status", str(root)]) == 1
    assert capsys.readouterr().err.count(f"{root}") == 3
    assert not (tmp_path / "a.nc").exists()


def test_a_cache_that_cannot_be_written_is_named(pull, tmp_path, capsys):
    write(tmp_path, "a file", "cache")
    assert main(["pull", f"cluster:{tmp_path}"]) == 2
    assert "Give --mirror DIR" in capsys.readouterr().err
