"""The commands `run`, `submit`, `resume` and `cancel`."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from semdyn.bundled import SLURM_COMMANDS
from semdyn.cli.arguments import job_options, load_sweeps
from semdyn.cli.plan import preflight
from semdyn.cli.status import describe
from semdyn.cluster.admission import admit, with_cluster_limits
from semdyn.cluster.queue import cancel_orphans, forget_jobs, out_of_sight, restore_environment
from semdyn.controller.convergence import convergence_note
from semdyn.controller.loop import run_to_the_end
from semdyn.controller.recovery import freeze, stop_jobs, take_control
from semdyn.controller.status import SweepStatus
from semdyn.data.limits import require_training_memory
from semdyn.errors import InputError, SetbackError
from semdyn.planning.options import JobOptions
from semdyn.planning.reasons import announce
from semdyn.planning.redrawing import refuse_changed_draws
from semdyn.planning.updating import resumable
from semdyn.store.files import FULL_DISK
from semdyn.store.folder import Store
from semdyn.store.lease import STALE_SECONDS, BusyError, Lease, ask_to_stop, holder
from semdyn.store.ledger import Ledger
from semdyn.store.outputs import claim
from semdyn.sweep.sweep import Sweep

ON_END_TIMEOUT_SECONDS = 600


def say(text: str) -> None:
    """Print a message at once, even into a pipe."""
    try:
        print(text, flush=True)
    except OSError as error:  # a log on a full disk must not keep jobs from being stopped
        if error.errno not in FULL_DISK:
            raise


def run(arguments: Namespace) -> bool:
    """Run sweeps here, one after another."""
    with require_training_memory(not arguments.memory_gb):
        sweeps = load_sweeps(arguments.sweeps, arguments.results, arguments.settings)
    options = replace(job_options(arguments, cluster=False), on_end=arguments.on_end)
    return start(sweeps, options, advise=True)


def submit(arguments: Namespace) -> bool:
    """Run sweeps on SLURM, side by side."""
    sweeps = load_sweeps(arguments.sweeps, arguments.results, arguments.settings)
    options = job_options(arguments, cluster=True)
    options = replace(options, detached=not arguments.wait, on_end=arguments.on_end)
    return start(sweeps, options, advise=True)


def start(
    sweeps: Sequence[tuple[Store, Sweep]], options: JobOptions, *, advise: bool = False
) -> bool:
    """Start sweeps as the options say. Returns whether all are complete, or safely detached.

    One controller runs in this process. Several on a cluster each get a process of their own, as
    does a detached one. With `advise`, the user is told of runs that did not converge.
    """
    _check_slurm(options)
    options = with_cluster_limits(options, say)
    plans = preflight(sweeps, options, say)
    admit(options, (job for plan in plans for job in plan.jobs), say)
    in_this_process = not options.on_cluster or (len(sweeps) == 1 and not options.detached)
    outcomes, frozen, refusals = [], [], []
    for store, sweep in sweeps:
        try:
            if in_this_process:
                outcomes.append(_control(store, options, sweep, advise=advise))
            else:
                with take_control(store, say):
                    claim(store, sweep)
                    freeze(store, sweep, options)
                frozen.append(store)
        except BusyError as error:  # one busy folder must not hold up the other sweeps
            refusals.append(str(error))
    if options.detached:
        outcomes += [_detach(store) for store in frozen]
    else:
        outcomes += _control_side_by_side(frozen)
    if refusals:
        raise InputError("\n".join(refusals))
    return all(outcomes)


def resume(arguments: Namespace) -> bool:
    """Go on with the frozen sweep, under the options that it was started with."""
    store = Store.existing(arguments.folder)
    options = JobOptions.read(store)
    _check_slurm(options)
    if options.environment is not None:
        restore_environment(options.environment)
    detach = options.detached and not arguments.wait
    ledger = Ledger.read(store, store.sweep())
    if not ledger.complete:  # these refuse before anything is touched
        ledger = replace(ledger, sweep=resumable(ledger))
        refuse_changed_draws(ledger)
        if detach:  # or else only the controller's log would say so
            announce(ledger, say)
    if detach or arguments.on_end is not None:
        with take_control(store, say):
            if arguments.on_end is not None:
                options = replace(options, on_end=arguments.on_end)
                options.write(store)
    return _detach(store) if detach else _control(store, options, advise=True)


def cancel(arguments: Namespace) -> bool:
    """Stop the controller, on whatever host it is, and then any job that it left."""
    deleted = Store(Path(arguments.folder))
    if not deleted.sweep_file.exists() and cancel_orphans(deleted, say):
        return True
    store = Store.existing(arguments.folder)
    controller = holder(store)
    if controller:
        say(f"Stopping the controller (pid {controller.pid} on {controller.host}).")
        try:
            ask_to_stop(store)
        except PermissionError:
            raise SetbackError(
                f"You may not write to {store.root}, so its controller goes on. Ask its owner to "
                "run `semdyn cancel`."
            ) from None
        deadline = time.monotonic() + 2 * STALE_SECONDS
        while holder(store) and time.monotonic() < deadline:
            time.sleep(0.1)
    with ExitStack() as held:
        lease = None
        with suppress(OSError):  # the disk is full, or the folder is a colleague's
            lease = held.enter_context(Lease(store))
        stop_jobs(store, say)
        if lease:  # or else a new controller may just have announced its own
            forget_jobs(store)
    if out_of_sight(store):
        raise SetbackError(
            f"{store.root} may still have jobs on SLURM, and there is no squeue on this machine. "
            "Run `semdyn cancel` on the cluster's login node."
        )
    say(f"Nothing of {store.root} is running. `semdyn resume {_quoted(store)}` goes on.")
    return True


def _check_slurm(options: JobOptions) -> None:
    if not options.on_cluster:
        return
    if not shutil.which("sbatch"):
        raise InputError(
            "there is no sbatch on this machine. Submit from a cluster's login node, or use "
            "`semdyn run` to run here."
        )
    for wrapper in (SLURM_COMMANDS / name for name in ("sbatch", "scontrol", "srun")):
        if not os.access(wrapper, os.X_OK):  # a shell would skip it, and run SLURM's own
            raise InputError(
                f"{wrapper} is missing or cannot be run, and jobs are started through it. Give it "
                "`chmod +x`, or install semdyn again, on a disk that lets programs run."
            )


def _stop_on_hangup() -> None:
    """Treat a closed terminal as Ctrl-C, except under `nohup`."""
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _control(
    store: Store, options: JobOptions, sweep: Sweep | None = None, *, advise: bool
) -> bool:
    """Control a sweep from this process, until it is done or can get no further."""
    _stop_on_hangup()
    how_to_resume = f"`semdyn resume {_quoted(store)}` goes on from here."
    outcome = None  # the text for `--on-end`, which does not run if the user stopped the sweep
    complete = False
    try:
        with take_control(store, say) as lease:
            if sweep:
                claim(store, sweep)
                freeze(store, sweep, options)
            try:
                ledger = run_to_the_end(store, lease, options, say)
            except KeyboardInterrupt:
                if not (lease.revoked or os.isatty(0)):
                    # Neither `cancel` nor Ctrl-C did this. Login nodes end long processes.
                    outcome = (
                        f"The controller of {store.root} was ended by a signal. {how_to_resume}"
                    )
                say(how_to_resume)
                raise
        outcome, complete = describe(SweepStatus(store, ledger)), ledger.complete
        note = convergence_note(store) if advise else None
        if note:
            outcome += f"\n{note}"
        say(outcome)
        return complete
    except BusyError:
        raise
    except Exception as error:
        if outcome is None:
            outcome = f"The controller of {store.root} gave up: {error}\n{how_to_resume}"
        raise
    finally:
        if options.on_end and outcome:
            _run_on_end(options.on_end, store, outcome, complete=complete)


def _run_on_end(command: str, store: Store, outcome: str, *, complete: bool) -> None:
    """Run the command of `--on-end`, with the outcome as its input. A failure is only reported."""
    variables = {
        "SEMDYN_SWEEP": store.root.absolute().name,
        "SEMDYN_FOLDER": str(store.root.absolute()),
        "SEMDYN_OUTCOME": "complete" if complete else "incomplete",
    }
    try:
        subprocess.run(
            command,
            shell=True,
            input=f"{outcome}\n".encode(errors="replace"),
            env=os.environ | variables,
            timeout=ON_END_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        say(f"--on-end: {error}")


def _controller_command(store: Store) -> list[str]:
    return [sys.executable, "-m", "semdyn", "resume", "--wait", str(store.root.absolute())]


def _detach(store: Store) -> bool:
    """Start a controller in a session of its own, and wait until it holds the lease."""
    store.controller_log.parent.mkdir(exist_ok=True)
    with store.controller_log.open("ab") as log:
        process = subprocess.Popen(
            _controller_command(store),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    while process.poll() is None and not holder(store):
        time.sleep(0.05)
    if process.returncode:
        say(f"The controller of {store.root} has ended at once. See {store.controller_log}.")
        return False
    say(
        f"Submitted {store.root}. You can log out; the controller writes to "
        f"{store.controller_log}.\nWatch it with `semdyn status {_quoted(store)} --watch`."
    )
    return True


def _control_side_by_side(stores: Sequence[Store]) -> list[bool]:
    """Run a controller for each sweep, and return which of them completed.

    Each has its own process group, so Ctrl-C reaches it once, through this process. A second signal
    would interrupt it while it stops its jobs.
    """
    _stop_on_hangup()
    processes = [subprocess.Popen(_controller_command(store), process_group=0) for store in stores]
    try:
        return [process.wait() == 0 for process in processes]
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def _quoted(store: Store) -> str:
    return shlex.quote(str(store.root))
