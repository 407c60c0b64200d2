"""Runs one shard to its end, or to a checkpoint if it is told to stop."""

import os
import platform
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from semdyn.engine.paths import distrust
from semdyn.errors import last_line
from semdyn.job.device import HeldDevice, claimed
from semdyn.store.block import group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.failures import Failure, write_failures
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, this_code
from semdyn.store.rounds import Round
from semdyn.store.shards import read_sidecar, verify, write_shard
from semdyn.store.usage import metered
from semdyn.sweep.draws import conflict
from semdyn.sweep.versions import current

Report = Callable[[float, int, float, Sequence[str]], None]  # the entries of a `Progress`
REPORT_SECONDS = 1.0
# However short the timer, at most about this share of a job goes to writing checkpoints.
CHECKPOINT_SHARE = 0.5
OTHER_VERSIONS = (
    "The job's semdyn measures or trains in another way than the one that planned it. Install "
    "the same release on every node, and run or submit the sweep file again."
)


def run_shard(round_: Round, name: str, cores: int = 1) -> bool:
    """Returns whether the shard is finished; if not, a checkpoint holds what was done.

    A job on a card spreads its other work over its `cores`.
    """
    store = Store(round_.store.root.absolute())  # own code runs in a folder of its own
    round_ = replace(round_, store=store)
    with suppress(DamagedError, FileNotFoundError):
        verify(store, name, read_sidecar(store, name).sha256)
        print("The shard is already stored.")
        return True
    manifest = Manifest.read(store, name)
    log = str(store.log(round_.name, name).relative_to(store.root))
    write_failures(store, name, [])
    try:
        with _stop_signal() as stopped, _reporting(round_, name) as report:
            errors = _work(round_, manifest, cores, stopped, report)
    except Exception as error:
        with suppress(OSError):  # the disk may be the cause
            failure = Failure(manifest.runs, last_line(error), log, of_job=True)
            write_failures(store, name, [failure])
        raise
    failures = [
        Failure(group_by_point(runs), line, log, of_job=False)
        for line, runs in (errors or {}).items()
    ]
    if store.sidecar(name).exists() and errors is not None:
        failures += [
            Failure(runs, line, log, of_job=False, measure=measure)
            for block in read_sidecar(store, name).blocks
            for measure, lines in block.get("failed", {}).items()
            for line, runs in lines.items()
        ]
    write_failures(store, name, failures)
    return errors is not None


def _work(
    round_: Round,
    manifest: Manifest,
    cores: int,
    stopped: Callable[[], bool],
    report: Report,
) -> dict[str, list[tuple[str, int]]] | None:
    """The runs that failed, by their error; or None if the job was stopped."""
    if manifest.versions != current():
        print(OTHER_VERSIONS)
        return {OTHER_VERSIONS: pairs(manifest.runs)}
    # Loading the engine takes a while. By now the job can be found, and can be stopped cleanly.
    from semdyn.job.spread import spread

    store, settings, name = round_.store, round_.settings(), manifest.name
    saved, code = _read_checkpoint(round_, manifest), this_code()
    store.checkpoints.mkdir(exist_ok=True)
    with (
        claimed(manifest.device_under(settings.device), settings.device) as claim,
        metered(store, name, cores, claim.device),
        tempfile.TemporaryFile(dir=store.checkpoints) as scratch,
        spread(
            cores if claim.device != "cpu" else 1, manifest, claim.device, saved, scratch, store
        ) as work,
    ):
        print(f"Training {manifest.n_runs:,} runs on {claim.device}.", flush=True)
        earlier = [origin for source in work.sources for origin in source.origins]
        earlier += saved.origins if saved else []

        def origins() -> list[Origin]:
            return list(dict.fromkeys([*earlier, _origin(code, claim, work.paths)]))

        began = time.monotonic() - (saved.seconds if saved else 0)
        del saved  # or its file would keep its room on the disk once it is replaced
        due, steps = time.monotonic() + settings.checkpoint_seconds, 0
        while not work.finished:
            if (stop := stopped()) or (steps and time.monotonic() >= due):
                before = time.monotonic()
                if steps:
                    replace(work.checkpoint(before - began), origins=origins()).write(store, name)
                if stop:
                    print(f"Stopped by a signal after {work.progress:,.1f} runs.")
                    return None
                took = time.monotonic() - before
                due = before + max(settings.checkpoint_seconds + took, took / CHECKPOINT_SHARE)
            work.step()
            steps += 1
            report(work.progress, work.unmeasured, work.pace, _fallbacks(claim))

        if blocks := work.blocks:
            write_shard(store, manifest, blocks, time.monotonic() - began, origins(), work.draws)
    store.checkpoint(name).unlink(missing_ok=True)
    print(*_fallbacks(claim), f"Finished in {time.monotonic() - began:.1f} s.", sep="\n")
    return work.errors


def _origin(code: Origin, claim: HeldDevice, paths: set[str]) -> Origin:
    return code._replace(
        path=", ".join(sorted(paths)) or "none",
        device=claim.device.partition(":")[0],
        processor=claim.processor,
        host=platform.node(),
        job=os.environ.get("SLURM_JOB_ID", f"pid {os.getpid()}"),
        fallbacks=_fallbacks(claim),
    )


def _fallbacks(claim: HeldDevice) -> tuple[str, ...]:
    refusals = (
        f"A job trained with torch in place of the CUDA kernel: {why}" for why in distrust()
    )
    return tuple(dict.fromkeys(filter(None, (claim.fallback, *refusals))))


def _read_checkpoint(round_: Round, manifest: Manifest) -> Checkpoint | None:
    try:
        saved = Checkpoint.read(round_.store, manifest.name)
    except FileNotFoundError:
        return None
    except DamagedError as error:
        print(f"{error}; the shard starts over.")
        round_.store.set_aside(error.path)
        return None
    if conflict(saved.draws, manifest.draws or {}):
        print("The checkpoint was made from other data or draws; the shard starts over.")
        round_.store.checkpoint(manifest.name).unlink()
        return None
    print(f"Resuming from a checkpoint, {saved.seconds:.1f} s in.")
    for line, runs in saved.errors.items():
        print(f"An earlier job failed in {len(pairs(runs))} runs; see its log. {line}")
    return saved


@contextmanager
def _stop_signal() -> Iterator[Callable[[], bool]]:
    """Signals only raise a flag, so a second one cannot cut a checkpoint short."""
    received = []
    kinds = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    before = {kind: signal.getsignal(kind) for kind in kinds}
    for kind in kinds:
        if kind != signal.SIGHUP or before[kind] != signal.SIG_IGN:  # nohup means it
            signal.signal(kind, lambda number, _: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


@contextmanager
def _reporting(round_: Round, name: str) -> Iterator[Report]:
    """Keep a sign of life fresh from a thread, so that it is so even within a long step."""
    latest, ended = [(0.0, 0, 0.0, ())], threading.Event()

    def beat() -> None:
        began = time.monotonic()
        # Long jobs come in their hundreds, and report less often to spare the shared disk.
        while not ended.wait(min(REPORT_SECONDS + (time.monotonic() - began) / 100, 20)):
            with suppress(OSError):
                round_.report(name, *latest[0])

    round_.report(name, *latest[0])
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield lambda *numbers: latest.__setitem__(0, numbers)
    finally:
        ended.set()
        thread.join()
        round_.retire(name)
