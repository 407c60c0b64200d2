"""The most that SLURM gives one job, by its partition, its QOS and its account.

By default SLURM accepts a job that is over these limits, also with `--test-only`, and then never
starts it. So they have to be read.
"""

import math
import os
import pwd
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from semdyn.cluster.profile import PARTITION
from semdyn.cluster.queue import QueueError, ask
from semdyn.cluster.resources import gpu_request, megabytes_of, minutes_of, text_of

Limits = dict[str, float]  # any of minutes, megabytes, threads, and `jobs` in the queue
Row = Mapping[str, str]
# sinfo's states of nodes that take jobs. Of its suffixes, only * (no response) and $ (maintenance)
# keep jobs away: the others are for saving power, reboots and the scheduler's plans.
_IN_SERVICE = re.compile(r"(idle|mixed|allocated|completing|planned|power\w+|reboot\w*)[^*$]*")


class NodeKind(NamedTuple):
    """A group of identical nodes in a partition."""

    partition: str
    megabytes: int
    cores: int
    gres: str
    in_service: bool

    def has(self, model: str | None, count: int) -> bool:
        """Return whether such a node has `count` GPUs of a model, or of any if that is None."""
        gpus = re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?(\d+)", self.gres)
        return sum(int(number) for kind, number in gpus if model in (None, kind)) >= count


class Accounting(NamedTuple):
    """What a cluster's accounting database says about the user."""

    associations: list[Row]  # those of the default account first
    qos: dict[str, Row]
    error: QueueError | None = None  # the database can be down while jobs still run


@dataclass(frozen=True, eq=False)
class Site:
    """A cluster's rules. Each part is fetched on first use, which may raise `QueueError`."""

    profile: Mapping[str, Any]

    @cached_property
    def config(self) -> Row:
        """The settings of the whole cluster."""
        return dict(re.findall(r"(\w+) += (.*)", ask(["scontrol", "show", "config"])))

    @cached_property
    def partitions(self) -> dict[str, Row]:
        """The settings of each partition."""
        lines = ask(["scontrol", "--all", "--oneliner", "show", "partition"]).splitlines()
        rows = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]
        return {row["PartitionName"]: row for row in rows if "PartitionName" in row}

    @cached_property
    def nodes(self) -> list[NodeKind]:
        """The kinds of node in all partitions."""
        lines = ask(["sinfo", "--all", "--exact", "--noheader", "--format=%R|%m|%c|%G|%T"])
        rows = re.findall(r"^(.*)\|(\d+)\+?\|(\d+)\+?\|(.*)\|(.*)$", lines, re.MULTILINE)
        return [
            NodeKind(name, int(megabytes), int(cores), gres, bool(_IN_SERVICE.fullmatch(state)))
            for name, megabytes, cores, gres, state in rows
            if int(cores)
        ]

    @cached_property
    def accounting(self) -> Accounting:
        """The user's associations, and each QOS."""
        if "slurmdbd" not in self.config.get("AccountingStorageType", ""):
            return Accounting([], {})
        fields = "Account,DefaultAccount,Partition,DefaultQOS,MaxWall,MaxTRES,MaxSubmit"
        login = pwd.getpwuid(os.getuid()).pw_name
        user = ["user", f"name={login}", "withassoc", f"cluster={self.config['ClusterName']}"]
        try:
            associations = _sacctmgr_show(user, fields)
            qos = _sacctmgr_show(
                ["qos"], "Name,Flags,MaxWall,MaxTRES,MaxTRESPerNode,MaxTRESPU,MaxSubmitPU"
            )
        except QueueError as error:
            return Accounting([], {}, error)
        associations.sort(key=lambda row: row["Account"] != row["DefaultAccount"])
        return Accounting(associations, {row["Name"]: row for row in qos})

    def partitions_of(self, job: Mapping[str, Any]) -> list[str]:
        """Return the partitions that a job names, or else the default one."""
        named = text_of(job, PARTITION)
        default = [name for name, row in self.partitions.items() if row.get("Default") == "YES"]
        return named.split(",") if named else default

    def nodes_for(self, job: Mapping[str, Any]) -> list[NodeKind]:
        """Return the nodes of a job's partitions that have the GPUs that it asks for."""
        names, gpus = self.partitions_of(job), gpu_request(job)
        return [kind for kind in self.nodes if kind.partition in names and kind.has(*gpus)]

    def limits(self, job: Mapping[str, Any]) -> Limits:
        """Return the limits within which a job can start in every one of its partitions."""
        return _tightest(self.limits_by_partition(job).values())

    def limits_by_partition(self, job: Mapping[str, Any]) -> dict[str, Limits]:
        """Return the limits of a job in each of its partitions."""
        names = self.partitions.keys() & self.partitions_of(job)
        return {name: self._limits_in(name, job) for name in sorted(names)}

    def _limits_in(self, name: str, job: Mapping[str, Any]) -> Limits:
        partition = self.partitions[name]
        association = self._association(name, job)
        qos = self._qos(association, job)
        flags = qos.get("Flags", "")
        partition_qos = self.accounting.qos.get(partition.get("QoS", ""), {})
        # Each limit is decided by the last of these that sets it, and not by the tightest.
        if "OverPartQOS" in flags:
            precedence = association, partition_qos, qos
        else:
            precedence = association, qos, partition_qos
        granted: Limits = {}
        for row in precedence:
            granted |= _limits_of(row)

        nodes = [kind for kind in self.nodes_for(job) if kind.partition == name]
        cores = max((kind.cores for kind in nodes), default=None)
        # A site that hands out whole nodes may leave their memory at SLURM's default of 1.
        node_memory = max((kind.megabytes for kind in nodes if kind.megabytes > 1), default=None)
        per_node, per_core = _memory_limits(partition)
        if not (per_node or per_core):  # a partition that sets neither shows UNLIMITED
            per_node, per_core = _memory_limits(self.config)
        minutes = minutes_of(partition["MaxTime"]) if "PartitionTimeLimit" not in flags else None
        return _tightest(
            [
                granted,
                {"minutes": minutes, "megabytes": per_node},
                {"megabytes": node_memory},
                {"threads": cores, "megabytes": per_core * cores if per_core and cores else None},
                {"threads": _count(partition.get("MaxCPUsPerNode"))},
            ]
        )

    def _association(self, partition: str, job: Mapping[str, Any]) -> Row:
        account = text_of(job, "slurm_account") or os.environ.get("SBATCH_ACCOUNT", "")
        for row in self.accounting.associations:
            if row["Partition"] in (partition, "") and account.lower() in ("", row["Account"]):
                return row
        return {}

    def _qos(self, association: Row, job: Mapping[str, Any]) -> Row:
        name = (
            self.profile.get("slurm-qos")
            or text_of(job, "qos")
            or os.environ.get("SBATCH_QOS")
            or association.get("DefaultQOS")
            or "normal"
        )
        return self.accounting.qos.get(name, {})


def _memory_limits(settings: Row) -> tuple[int | None, int | None]:
    """Return the most megabytes for a node and for a core. To SLURM, 0 means no limit."""
    per_node, per_core = (settings.get(name, "") for name in ("MaxMemPerNode", "MaxMemPerCPU"))
    return megabytes_of(per_node) or None, megabytes_of(per_core) or None


def _sacctmgr_show(what: list[str], fields: str) -> list[Row]:
    lines = ask(["sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={fields}"])
    names, rows = fields.split(","), (line.split("|") for line in lines.splitlines())
    return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]


def _limits_of(row: Row) -> Limits:
    """Return the limits that a QOS or an association sets."""
    tres = ",".join(value for name, value in row.items() if name.startswith("MaxTRES"))
    jobs = _count(row.get("MaxSubmit") or row.get("MaxSubmitPU"))
    return _tightest(
        [
            {"minutes": minutes_of(row.get("MaxWall", "")), "jobs": jobs},
            *({"megabytes": megabytes_of(size)} for size in re.findall(r"\bmem=([\w.]+)", tres)),
            *({"threads": _count(count)} for count in re.findall(r"\bcpu=(\d+)", tres)),
        ]
    )


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdigit() else None


def _tightest(several: Iterable[Mapping[str, float | None]]) -> Limits:
    tightest: Limits = {}
    for limits in several:
        for name, limit in limits.items():
            if limit is not None:
                tightest[name] = min(limit, tightest.get(name, math.inf))
    return tightest
