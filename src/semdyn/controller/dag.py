"""The Snakefile's targets, and the resources of its jobs.

It must load without torch or xarray, because each cluster job parses the Snakefile twice.
"""

import atexit
import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from semdyn.controller.recovery import audit, freeze, take_control
from semdyn.controller.rules import round_of
from semdyn.errors import InputError
from semdyn.planning.options import CHOICES, Request, local_options, request
from semdyn.planning.plan import Plan, make_plan
from semdyn.planning.reasons import announce
from semdyn.planning.refinement import latest_round
from semdyn.store.folder import LOG, RECEIPT, Store
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.outputs import check_owner, claim
from semdyn.store.rounds import JobSettings, Round
from semdyn.sweep.expansion import load
from semdyn.sweep.yaml_file import read_yaml

CONFIG = Path("config/config.yaml")
# Snakemake picks the rule for a shard by the name of its receipt.
RECEIPT_SUFFIXES = {"train": "", "train_cpu": ".cpu"}


def receipt(step: str) -> str:
    """Return the wildcard pattern of the file that tells Snakemake that a step is done."""
    return RECEIPT.replace("{step}", step)


def log(step: str) -> str:
    """Return the wildcard pattern of a step's log."""
    return LOG.replace("{step}", step)


class Dag:
    """The rounds of one Snakemake call, and the resources that their jobs ask for.

    The Snakefile is parsed in three situations. Under a controller, `config` names a round that is
    frozen already. Bare `snakemake` plans a round for each sweep in its config, and freezes them
    only in `start`, so that a dry run writes nothing. Inside a cluster job (`main` is false) there
    are no targets, and only that job's manifest is read.
    """

    def __init__(self, config: Mapping[str, Any], *, main: bool, resources: Any) -> None:
        self._rounds: list[Round] = []
        self._planned: dict[Round, Plan] = {}  # only with bare `snakemake`
        self._manifests: dict[tuple[Round, str], Manifest] = {}
        self._requests: dict[tuple[Round, str, int], Request] = {}
        self._last_step = config.get("last_step", "report")
        self.before_drawing = config.get("before_drawing", "summary")
        if main and "round" in config:
            self._rounds = [Round(Store(Path()), config["round"].removeprefix("r"))]
            _exit_with_controller(int(config["controller"]))
        elif main:
            try:
                defaults = read_yaml(CONFIG, typed=True) if CONFIG.exists() else {}
                self._plan({**defaults, **config}, resources)
            except InputError as error:
                raise WorkflowError(str(error)) from None

    def _plan(self, config: Mapping[str, Any], resources: Any) -> None:
        paths = config.get("sweeps", [])
        choices = {name: config[name] for name in CHOICES if config.get(name) is not None}
        self._options = local_options(cores=resources.cores, **choices)
        self._planned_settings = self._options.job_settings()
        # As under `submit`, a profile that knows only the rule `train` is meant for every shard.
        tuned = {*resources.overwrite_resources, *resources.overwrite_threads}
        if "train" in tuned and "train_cpu" not in tuned:
            if self._options.device == "auto":
                choices["device"] = "cuda"
                self._options = local_options(cores=resources.cores, **choices)
            self._planned_settings = replace(self._options.job_settings(), cpu_rule="train")
        for path in [paths] if isinstance(paths, str) else paths:
            sweep = load(Path(path))
            store = Store(Path(config.get("results", "results")) / sweep.name)
            sweep = latest_round(store, sweep)
            check_owner(store, sweep)
            plan = make_plan(store, Ledger.read(store, sweep), self._options)
            announce(plan.ledger, print)
            if plan.manifests or not plan.ledger.is_published(store):
                round_ = Round.new(store)
                self._rounds.append(round_)
                self._planned[round_] = plan
                self._manifests |= {(round_, each.name): each for each in plan.manifests}

    def start(self) -> None:
        """Take control and freeze the planned rounds. A dry run does not get here."""
        leases = ExitStack()
        atexit.register(leases.close)
        for round_, plan in self._planned.items():
            store, sweep = round_.store, plan.ledger.sweep
            try:
                leases.enter_context(take_control(store, print))
                claim(store, sweep)
            except InputError as error:
                raise WorkflowError(str(error)) from None
            store.tidy()
            freeze(store, sweep, self._options)
            audit(store, sweep, print)
            round_.open(plan.manifests, self._planned_settings)
        for round_ in self._rounds:
            round_.receipt("started").touch()

    def reports(self) -> list[str]:
        """Return the targets: the last receipt of each round."""
        return [str(round_.receipt(self._last_step)) for round_ in self._rounds]

    def shards(self, wildcards: Any) -> list[str]:
        """Return the receipts of a round's training jobs."""
        round_ = round_of(wildcards)
        plan = self._planned.get(round_)
        names = [manifest.name for manifest in plan.manifests] if plan else round_.shards()
        steps = (name + RECEIPT_SUFFIXES[self._request(round_, name).rule] for name in names)
        return [str(round_.receipt(step)) for step in steps]

    def threads(self, wildcards: Any) -> int:
        """Return the threads of a training job."""
        return self._request(round_of(wildcards), wildcards.shard).threads

    def gpus(self, wildcards: Any) -> int:
        """Return the GPUs of a local job of the rule `train`. On a cluster the profile decides."""
        return int(self._settings(round_of(wildcards)).local_gpu)

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Return the time limit of a training job."""
        return self._request(round_of(wildcards), wildcards.shard, attempt).minutes

    def megabytes(self, wildcards: Any, attempt: int) -> int:
        """Return the memory of a training job."""
        return self._request(round_of(wildcards), wildcards.shard, attempt).megabytes

    def _request(self, round_: Round, name: str, attempt: int = 1) -> Request:
        key = round_, name, attempt
        if key not in self._requests:
            manifest = self._manifests.get((round_, name))
            if manifest is None:
                manifest = Manifest.read(round_.store, name)
            self._requests[key] = request(manifest, self._settings(round_), attempt)
        return self._requests[key]

    def _settings(self, round_: Round) -> JobSettings:
        return self._planned_settings if round_ in self._planned else _stored_settings(round_)


_stored_settings = lru_cache(maxsize=8)(Round.settings)


def _exit_with_controller(controller: int) -> None:
    """End Snakemake if its controller is killed, so that it submits no more. Its jobs go on."""

    def watch() -> None:
        while os.getppid() == controller:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
