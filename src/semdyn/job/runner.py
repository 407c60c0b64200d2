"""Runs one shard to its end, or to a checkpoint if the job is told to stop.

The job repeats `ShardWork.step`. Between steps it checks for a stop signal and the timer.
At the end it commits the shard, and only then deletes the checkpoint, so a kill at any moment
leaves one of the two. `job.work` explains why a resumed job gives the same bits.
"""

import os
import platform
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from semdyn.engine.paths import kernel_refusals
from semdyn.errors import last_line
from semdyn.job.device import HeldDevice, hold_device
from semdyn.store.block import group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.job_records import Failure, metered, write_failures
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, this_code
from semdyn.store.rounds import Round
from semdyn.store.shards import read_sidecar, verify, write_shard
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
    """Run a shard's job, and return whether it has finished.

    If it has not, a signal has stopped it and a checkpoint holds its work. Runs and measures that
    raise are written to the shard's record of failures. A GPU job draws and measures on `cores`
    cores.
    """
    store = Store(round_.store.root.absolute())  # the user's code runs in a folder of its own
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
    """Train and store the shard. Return the failed runs by their error, or None if stopped."""
    if manifest.versions != current():
        print(OTHER_VERSIONS)
        return {OTHER_VERSIONS: pairs(manifest.runs)}
    # Loading the engine takes a while. By now the job can be found, and can be stopped cleanly.
    from semdyn.job.spread import spread

    store, settings, name = round_.store, round_.settings(), manifest.name
    saved, code = _read_checkpoint(round_, manifest), this_code()
    store.checkpoints.mkdir(exist_ok=True)
    with (
        hold_device(manifest.device_under(settings.device), settings.device) as held,
        metered(store, name, cores, held.device),
        tempfile.TemporaryFile(dir=store.checkpoints) as scratch,
        spread(
            cores if held.device != "cpu" else 1, manifest, held.device, saved, scratch, store
        ) as work,
    ):
        print(f"Training {manifest.n_runs:,} runs on {held.device}.", flush=True)
        earlier = [origin for source in work.sources for origin in source.origins]
        earlier += saved.origins if saved else []

        def origins() -> list[Origin]:
            return list(dict.fromkeys([*earlier, _origin(code, held, work.paths)]))

        began = time.monotonic() - (saved.seconds if saved else 0)
        del saved  # closes its file, whose disk space is then freed when it is replaced
        due, steps = time.monotonic() + settings.checkpoint_seconds, 0
        while not work.finished:
            stop = stopped()
            if stop or (steps and time.monotonic() >= due):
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
            report(work.progress, work.unmeasured, work.pace, _fallbacks(held))

        blocks = work.blocks
        if blocks:
            write_shard(store, manifest, blocks, time.monotonic() - began, origins(), work.draws)
    store.checkpoint(name).unlink(missing_ok=True)
    print(*_fallbacks(held), f"Finished in {time.monotonic() - began:.1f} s.", sep="\n")
    return work.errors


def _origin(code: Origin, held: HeldDevice, paths: set[str]) -> Origin:
    return code._replace(
        path=", ".join(sorted(paths)) or "none",
        device=held.device.partition(":")[0],
        processor=held.processor,
        host=platform.node(),
        job=os.environ.get("SLURM_JOB_ID", f"pid {os.getpid()}"),
        fallbacks=_fallbacks(held),
    )


def _fallbacks(held: HeldDevice) -> tuple[str, ...]:
    """Return the reasons why this job trains in a slower way than was planned."""
    refusals = (
        f"A job trained with torch in place of the CUDA kernel: {why}" for why in kernel_refusals()
    )
    return tuple(dict.fromkeys(filter(None, (held.fallback, *refusals))))


def _read_checkpoint(round_: Round, manifest: Manifest) -> Checkpoint | None:
    """Return the shard's checkpoint, or None if it is absent, damaged or from other draws."""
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
    """Yield a function that says whether a stop signal has arrived.

    The handlers only set a flag, so a second signal cannot cut a checkpoint short.
    """
    received = []
    kinds = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    before = {kind: signal.getsignal(kind) for kind in kinds}
    for kind in kinds:
        if kind != signal.SIGHUP or before[kind] != signal.SIG_IGN:  # respect nohup
            signal.signal(kind, lambda number, _: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


@contextmanager
def _reporting(round_: Round, name: str) -> Iterator[Report]:
    """Yield a function that takes the job's progress, and write that to its heartbeat.

    A thread does the writing, so the heartbeat stays fresh even during a long step.
    """
    latest: tuple[float, int, float, Sequence[str]] = (0.0, 0, 0.0, ())
    ended = threading.Event()

    def report(runs: float, unmeasured: int, pace: float, fallbacks: Sequence[str]) -> None:
        nonlocal latest
        latest = runs, unmeasured, pace, fallbacks

    def beat() -> None:
        began = time.monotonic()
        # Long jobs come in their hundreds, and report less often to spare the shared disk.
        while not ended.wait(min(REPORT_SECONDS + (time.monotonic() - began) / 100, 20)):
            with suppress(OSError):
                round_.report(name, *latest)

    round_.report(name, *latest)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield report
    finally:
        ended.set()
        thread.join()
        round_.retire(name)
