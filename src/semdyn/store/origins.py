"""Origins: which code trained a shard, on what, and in which job."""

import hashlib
import json
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from semdyn.wording import counted, listed, sentence

_PACKAGE = Path(__file__).parents[1]
# The packages that decide a run's numbers.
NUMERIC = ("theory", "data", "engine", "measures")
UNRECORDED = "unrecorded"


class Origin(NamedTuple):
    """One job that worked on a shard. The defaults stand for a release that recorded nothing."""

    version: str = UNRECORDED
    commit: str = UNRECORDED
    code: str = UNRECORDED  # a digest of the `NUMERIC` sources, which tells plain wheels apart too
    path: str = UNRECORDED  # of the engine: compiled, kernel or torch; several, or none
    device: str = UNRECORDED  # cpu or cuda
    processor: str = UNRECORDED  # the name of that CPU or GPU
    host: str = UNRECORDED
    job: str = UNRECORDED  # SLURM's id, or `pid 123`
    numpy: str = UNRECORDED  # its version, on which the draws depend
    fallbacks: tuple[str, ...] = ()  # why it trained in a slower way than was planned

    @property
    def release(self) -> str:
        """The version, commit and code digest, in a few words."""
        if self.version == UNRECORDED:
            return "a release that did not record itself"
        if self.commit == "unknown":
            return f"{self.version} (code {self.code})"
        short = self.commit[:10] + self.commit[40:]  # which keeps a "-dirty" after the hash
        return f"{self.version} (commit {short}, code {self.code})"


class HasOrigins(Protocol):
    """Stored work that names the jobs behind it, such as a shard."""

    @property
    def origins(self) -> Sequence[Origin]:
        """The jobs that worked on it."""


def origins_from(records: Iterable[Sequence[Any]]) -> tuple[Origin, ...]:
    """Rebuild origins from JSON. A file that has none comes from an earlier release."""
    origins = tuple(Origin(*row)._replace(fallbacks=tuple(why)) for *row, why in records)
    return origins or (Origin(),)


@cache
def this_code() -> Origin:
    """Return the version, the commit and the code digest of the semdyn that is running."""
    sources = sorted(path for name in NUMERIC for path in (_PACKAGE / name).rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    return Origin(version("semdyn"), _commit(), code, numpy=np.__version__)


def _commit() -> str:
    checkout = _PACKAGE.parents[1]
    if (checkout / ".git").exists() and (checkout / "src" / "semdyn").is_dir():
        # Not `describe --dirty`: that locks the index, and a killed job would leave it locked.
        git = ["git", "--no-optional-locks", "-C", str(checkout)]
        with suppress(OSError, subprocess.CalledProcessError):
            commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
            changes = subprocess.check_output([*git, "status", "--porcelain", "-uno"])
            return f"{commit}-dirty" if changes else commit
    # pip notes the commit when it installs from a git URL. A plain wheel has none.
    origin = json.loads(distribution("semdyn").read_text("direct_url.json") or "{}")
    return str(origin.get("vcs_info", {}).get("commit_id", "unknown"))


def remarks(shards: Sequence[HasOrigins]) -> list[str]:
    """Return a sentence for each fallback, and for each difference in how shards were trained."""

    def tally(names: Callable[[Origin], Iterable[str]]) -> Counter[str]:
        return Counter(
            name
            for shard in shards
            for name in dict.fromkeys(name for origin in shard.origins for name in names(origin))
        )

    def shares(counts: Counter[str]) -> str:
        return listed(
            f"{counted(count, 'shard')} by {name}" for name, count in counts.most_common()
        )

    lines = [
        f"{sentence(fallback).rstrip('.')} ({counted(count, 'shard')})."
        for fallback, count in tally(lambda origin: origin.fallbacks).most_common()
    ]
    releases = tally(lambda origin: [origin.release])
    if len(releases) > 1:
        line = f"Different versions of semdyn made these results: {shares(releases)}."
        if len(tally(lambda origin: [origin.code])) == 1:
            line += " Their code for training and measuring is the same."
        lines.append(line)
    ways = tally(_ways)
    if len(ways) > 1:
        lines.append(
            f"The runs were trained in different ways, which round differently: {shares(ways)}."
        )
    return lines


def _ways(origin: Origin) -> list[str]:
    paths = [path for path in origin.path.split(", ") if path not in (UNRECORDED, "none")]
    return [f"the {path} path on {origin.processor}" for path in paths]
