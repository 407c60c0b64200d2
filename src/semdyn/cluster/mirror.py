"""Mirrors a sweep's folder over ssh. The other side needs only a POSIX shell and tar."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import xarray as xr

from semdyn.errors import InputError, SetbackError
from semdyn.store.files import (
    checksum,
    is_record,
    is_temporary,
    read_if_sound,
    replacing,
    write_record,
)
from semdyn.store.folder import Store
from semdyn.store.job_records import read_failures
from semdyn.store.ledger import Ledger
from semdyn.store.outputs import check_output
from semdyn.store.shards import Shard, scan
from semdyn.summary.netcdf import read_netcdf
from semdyn.sweep.point import digest

_ADDRESS = re.compile(r"(?P<host>[^-/:\s][^/:\s]*):(?P<folder>.*)")
_RECORD = re.compile(r"(\d+ \d+) \./((?:sweep|published|(?:shards|failures)/[0-9a-f]+)\.json)")
_NO_SWEEP, _UNREADABLE, _SSH_FAILED = 66, 77, 255
# The line after which the output is ours. A login script may print anything before it.
_BEGIN = "semdyn-output-begins"


@dataclass(frozen=True)
class Remote:
    """A sweep's folder on another host."""

    host: str
    folder: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parse `HOST:DIR`. Any other text gives None, as does the name of a local file."""
        match = None if Path(text).exists() else _ADDRESS.fullmatch(text)
        if not match:
            return None
        folder = re.sub(r"^~(/|$)", "", match["folder"])  # ssh starts at home
        return cls(match["host"], folder or ".")

    def default_mirror(self) -> Path:
        """Return the folder in the user's cache that keeps the copy between pulls."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "semdyn")
        try:
            cache.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=cache).close()
        except OSError as error:
            raise InputError(
                f"What is pulled is kept in {cache}, which cannot be written ({error.strerror}). "
                "Give --mirror DIR, or set XDG_CACHE_HOME."
            ) from None
        return cache / digest([self.host, self.folder.rstrip("/")])

    @contextmanager
    def output(self, script: str, lines: Sequence[str] = ()) -> Iterator[IO[bytes]]:
        """Run a shell script in the remote folder, with `lines` as input, and yield its output."""
        folder = shlex.quote(self.folder if self.folder[0] == "/" else f"./{self.folder}")
        script = (
            f"echo; echo {_BEGIN}; test -d {folder} || exit {_NO_SWEEP}; "
            f"cd {folder} || exit {_UNREADABLE}; test -f sweep.json || exit {_NO_SWEEP}; {script}"
        )
        ssh = shlex.split(os.environ.get("SEMDYN_SSH", "ssh"))
        with tempfile.TemporaryFile() as given:
            given.write("".join(f"{line}\n" for line in lines).encode())
            given.seek(0)
            command = [*ssh, self.host, f"sh -c {shlex.quote(script)}"]
            with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE) as process:
                assert process.stdout
                begun = f"{_BEGIN}\n".encode() in iter(process.stdout.readline, b"")
                yield process.stdout
                process.stdout.read()
        if process.returncode == _NO_SWEEP:
            raise InputError(f"{self.host}:{self.folder} holds no sweep. Give a sweep's folder.")
        if process.returncode == _UNREADABLE:
            raise SetbackError(f"Some of {self.host}:{self.folder} cannot be read; see above.")
        if process.returncode == _SSH_FAILED or not begun:
            raise SetbackError(f"ssh to {self.host} failed. Check that `ssh {self.host}` works.")


class Mirror:
    """A local store with what has been pulled so far. Only new and changed files are fetched.

    Its index has the `cksum` of each record that was fetched. A shard's sidecar is such a record,
    so a changed sidecar marks the shard as stale.
    """

    def __init__(self, remote: Remote, root: Path) -> None:
        self.remote, self.store = remote, Store(root)
        self.moved = 0  # bytes
        self._index = self.store.mirror_index
        if not (is_record(self._index) or is_record(self.store.mirror_address)):
            if root.is_dir() and not all(map(is_temporary, root.iterdir())):
                raise InputError(
                    f"--mirror {root}: it holds other files. Give a new or empty folder."
                )
            check_output(self._index)
        if self.store.options_file.exists():
            raise InputError(f"--mirror {root}: a sweep has been run in it. Give a new folder.")

    def update_records(self) -> None:
        """Bring the sweep and the sidecars up to date."""
        # A file may vanish while it is listed, so only an unreadable one that exists is a fault.
        find = (
            "for f in . shards failures; do test ! -e $f -a ! -h $f || ls $f/. >/dev/null "
            f"|| exit {_UNREADABLE}; done; for f in ./*.json ./shards/* ./failures/*; do "
            f'test -r "$f" -o ! -e "$f" || cat "$f" || exit {_UNREADABLE}; done; '
            "find ./*.json ./shards/ ./failures/ -name '*.json' -exec cksum {} + 2>/dev/null"
        )
        with self.remote.output(find) as listing:
            lines = listing.read().decode(errors="replace").replace("//", "/").splitlines()
        theirs = {match[2]: match[1] for match in map(_RECORD.fullmatch, lines) if match}
        ours: dict[str, str] = read_if_sound(self._index) or {}
        root = self.store.root
        self._check_source(ours, theirs)
        stale = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        write_record(self._index, {name: ours[name] for name in ours.keys() - stale})
        for name in stale:
            (root / name).unlink(missing_ok=True)
            if name.startswith("shards/"):
                (root / name).with_suffix(".nc").unlink(missing_ok=True)
        write_record(self.store.mirror_address, vars(self.remote))
        self._fetch([name for name in theirs if not (root / name).exists()])
        write_record(self._index, theirs)
        if not self.store.sweep_file.exists():
            raise SetbackError(f"{self.remote.host} sent no sweep. Are find, cksum and tar there?")

    def _check_source(self, ours: Mapping[str, str], theirs: Mapping[str, str]) -> None:
        """Refuse to drop every shard for a folder that has lost its own, or for another sweep."""
        held = {name for name in ours if name.startswith("shards/")}
        if not held or any(ours[name] == theirs.get(name) for name in held):
            return
        there, root = f"{self.remote.host}:{self.remote.folder}", self.store.root
        address = read_if_sound(self.store.mirror_address) or vars(self.remote)
        same_folder = Path(address["folder"]) == Path(self.remote.folder)
        if address["host"] != self.remote.host or not same_folder:
            raise InputError(
                f"--mirror {root} holds {address['host']}:{address['folder']}, and {there} has "
                "other results. Give a new folder."
            )
        if "sweep.json" in theirs and not any(name.startswith("shards/") for name in theirs):
            raise InputError(
                f"{there} has nothing in shards/, where its results are kept. What was pulled "
                f"before stays in {root}. Pull again once it has results."
            )

    def update_shards(self) -> None:
        """Fetch the sweep's shards that are not here yet."""
        here = {shard.name for shard in scan(self.store)[0]}
        paths = (self.store.shard(s.name) for s in self._ledger().used if s.name not in here)
        self._fetch([str(path.relative_to(self.store.root)) for path in paths])

    def summary(self) -> xr.Dataset | None:
        """Return the summary without fetching shards, or None if the other side cannot make it.

        It tries the local copy, then the remote summary.nc, and then the remote Python.
        """
        state, path = self._ledger().state, self.store.summary
        with suppress(OSError):
            cached = read_netcdf(path)
            if cached.attrs["state"] == state:
                return cached
        published = read_if_sound(self.store.published)
        if published and published["state"] == state:
            self._fetch([path.name])
            with suppress(FileNotFoundError):
                if checksum(path) == published["files"][path.name]:
                    return read_netcdf(path)
        # In mid-sweep, the Python that runs the sweep reduces its shards where they lie.
        python = self.store.interpreter.relative_to(self.store.root)
        script = (
            f'd=$(mktemp -d) && "$(cat {python})" -m semdyn pull . --to "$d/{path.name}" '
            f'>/dev/null && tar -cf - -C "$d" {path.name}; rm -rf "$d"'
        )
        path.unlink(missing_ok=True)
        self._unpack(script, [], [path.name])
        return read_netcdf(path) if path.exists() else None

    def _ledger(self) -> Ledger:
        """Build the other side's ledger from its sidecars."""
        sidecars = map(read_if_sound, sorted(self.store.shards.glob("*.json")))
        shards = [Shard(**sidecar) for sidecar in sidecars if sidecar]
        return Ledger(self.store, self.store.sweep(), shards, [], read_failures(self.store))

    def _fetch(self, names: Sequence[str]) -> None:
        if names:
            self._unpack("tar -cf - -T -", names, names)

    def _unpack(self, script: str, lines: Sequence[str], names: Sequence[str]) -> None:
        """Run a script that prints a tar archive, and store the named files, each atomically."""
        wanted = set(names)
        with (
            self.remote.output(script, lines) as stream,
            suppress(tarfile.ReadError),  # what did not arrive is missing, and is reported as that
            tarfile.open(fileobj=stream, mode="r|") as archive,
        ):
            for member in archive:
                if member.name in wanted and member.isfile():
                    data, path = archive.extractfile(member), self.store.root / member.name
                    assert data
                    with replacing(path) as temporary, temporary.open("wb") as file:
                        shutil.copyfileobj(data, file)
                    self.moved += member.size
