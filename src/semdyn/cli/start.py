"""The commands `run`, `submit`, `resume` and `cancel`."""

import shlex
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from semdyn.cli.arguments import load_all, options_of
from semdyn.cli.status import describe
from semdyn.controller.loop import finish
from semdyn.controller.recovery import freeze, in_charge
from semdyn.errors import InputError
from semdyn.monitor.sweep_status import SweepStatus
from semdyn.planning.options import Options
from semdyn.planning.plan import make_plan
from semdyn.store.folder import Store
from semdyn.store.lease import STALE_SECONDS, BusyError, ask_to_stop, holder
from semdyn.store.ledger import Ledger
from semdyn.sweep.sweep import Sweep


def say(text: str) -> None:
    """Tell the user at once, also through a pipe."""
    print(text, flush=True)


def run(arguments: Namespace) -> bool:
    """Run sweeps here, one after another."""
    sweeps = load_all(arguments.sweeps, arguments.results, arguments.settings)
    return start(sweeps, options_of(arguments, cluster=False))


def submit(arguments: Namespace) -> bool:
    """Run sweeps on SLURM, side by side."""
    sweeps = load_all(arguments.sweeps, arguments.results, arguments.settings)
    return start(sweeps, replace(options_of(arguments, cluster=True), detached=not arguments.wait))


def start(sweeps: Sequence[tuple[Store, Sweep]], options: Options) -> bool:
    """Start sweeps as the options say. Returns whether all are complete, or safely detached."""
    _check_slurm(options)
    for store, sweep in sweeps:
        make_plan(store, Ledger.read(store, sweep), options)  # refuses a run that cannot fit
    here = not options.on_cluster or (len(sweeps) == 1 and not options.detached)
    outcomes, frozen, refusals = [], [], []
    for store, sweep in sweeps:
        try:
            if here:
                outcomes.append(_control(store, options, sweep))
            else:
                with in_charge(store, say):
                    freeze(store, sweep, options)
                frozen.append(store)
        except BusyError as error:  # which is no reason to hold the other sweeps up
            refusals.append(str(error))
    outcomes += [_detach(store) for store in frozen] if options.detached else _side_by_side(frozen)
    if refusals:
        raise InputError("\n".join(refusals))
    return all(outcomes)


def resume(arguments: Namespace) -> bool:
    """Go on with the frozen sweep, under the options that it was started with."""
    store = Store.existing(arguments.folder)
    options = Options.read(store)
    _check_slurm(options)
    if options.detached and not arguments.wait:
        with in_charge(store, say):
            store.sweep()
        return _detach(store)
    return _control(store, options)


def cancel(arguments: Namespace) -> bool:
    """Stop the controller, on whatever host it is, and then any job that it left."""
    store = Store.existing(arguments.folder)
    if controller := holder(store):
        say(f"Stopping the controller (pid {controller.pid} on {controller.host}).")
        ask_to_stop(store)
        deadline = time.monotonic() + 2 * STALE_SECONDS
        while holder(store) and time.monotonic() < deadline:
            time.sleep(0.1)
    with in_charge(store, say):
        say(f"Nothing of {store.root} is running. `semdyn resume {_quoted(store)}` goes on.")
    return True


def _check_slurm(options: Options) -> None:
    if options.on_cluster and not shutil.which("sbatch"):
        raise InputError(
            "there is no sbatch on this machine. Submit from a cluster's login node, or use "
            "`semdyn run` to run here."
        )


def _control(store: Store, options: Options, sweep: Sweep | None = None) -> bool:
    """Control a sweep from this process, until it is done or can get no further."""
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with in_charge(store, say) as lease:
        if sweep:
            freeze(store, sweep, options)
        try:
            ledger = finish(store, lease, options, say)
        except KeyboardInterrupt:
            say(f"`semdyn resume {_quoted(store)}` goes on from here.")
            raise
    say(describe(SweepStatus(store, ledger)))
    return ledger.complete


def _controller_command(store: Store) -> list[str]:
    return [sys.executable, "-m", "semdyn", "resume", "--wait", str(store.root.absolute())]


def _detach(store: Store) -> bool:
    """Start a controller in a session of its own, and see that it has taken charge."""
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


def _side_by_side(stores: Sequence[Store]) -> list[bool]:
    processes = [subprocess.Popen(_controller_command(store)) for store in stores]
    try:
        return [process.wait() == 0 for process in processes]
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def _quoted(store: Store) -> str:
    return shlex.quote(str(store.root))
