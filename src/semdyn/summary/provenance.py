"""The netCDF attributes that say which code and which machines made a dataset."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from semdyn.store.ledger import FailedMeasure
from semdyn.store.origins import Origin, remarks, this_code
from semdyn.store.shards import Shard
from semdyn.wording import names_text

PACKAGES = ("torch", "numpy", "scipy", "xarray", "netCDF4", "dask", "snakemake")
SHOWN_FAILURES = 5
_ALIKE = ("version", "commit", "path", "device", "processor")


def provenance(
    shards: Sequence[Shard] = (), failed: Sequence[FailedMeasure] = ()
) -> dict[str, str]:
    """Return the attributes of a dataset made from some shards, or else in this process.

    `semdyn_version` and `git_commit` are those that trained the runs. If they differ, all are
    listed.
    """
    here = this_code()
    origins = [origin for shard in shards for origin in shard.origins]
    if not origins:
        origins = [here]
    attributes = {
        "semdyn_version": ", ".join(sorted({origin.version for origin in origins})),
        "git_commit": ", ".join(sorted({origin.commit for origin in origins})),
        "summarised_by": here.release,
    }
    if shards:
        attributes["trained_by"] = json.dumps(_grouped(shards))
    lines = [*remarks(shards), *(f"{each}." for each in failed[:SHOWN_FAILURES])]
    if lines:
        attributes["remarks"] = "\n".join(lines)
    return attributes | _libraries()


@cache
def _libraries() -> dict[str, str]:
    return {f"{name.lower()}_version": version(name) for name in PACKAGES}


def _grouped(shards: Sequence[Shard]) -> list[dict[str, Any]]:
    """Return one entry for each set of origins that differ only in their job."""
    groups: dict[Origin, list[tuple[str, str]]] = defaultdict(list)
    for shard in shards:
        for origin in shard.origins:
            groups[origin._replace(job="", fallbacks=())].append((origin.job, shard.first_name))
    return [
        {
            name: value
            for name, value in origin._asdict().items()
            if name not in ("job", "fallbacks")
        }
        | {"jobs": sorted({job for job, _ in own}), "shards": sorted({name for _, name in own})}
        for origin, own in sorted(groups.items())
    ]


def trained_by_rows(attributes: Mapping[Any, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and rows of a table of `trained_by`, with similar hosts in one row."""
    groups = defaultdict(list)
    for entry in json.loads(attributes.get("trained_by", "[]")):
        groups[tuple(entry[name] for name in _ALIKE)].append(entry)
    rows = [
        [
            *alike,
            names_text(sorted({entry["host"] for entry in entries}), 4),
            names_text(sorted({job for entry in entries for job in entry["jobs"]}), 4),
            len({name for entry in entries for name in entry["shards"]}),
        ]
        for alike, entries in groups.items()
    ]
    return [*_ALIKE, "hosts", "jobs", "shards"], rows
