"""Takes charge of a sweep's folder, in whatever state the last controller left it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from semdyn.controller.queue import stop_jobs
from semdyn.errors import InputError
from semdyn.planning.options import Options
from semdyn.planning.plan import with_frozen_autos
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.shards import discard, verify
from semdyn.sweep.sweep import Sweep

Say = Callable[[str], None]


@contextmanager
def in_charge(store: Store, say: Say) -> Iterator[Lease]:
    """Hold the lease, with no job of an earlier controller alive."""
    if store.root.exists() and not store.root.is_dir():
        raise InputError(f"{store.root} is a file. Give the sweep another name or --results.")
    with Lease(store) as lease:
        stop_jobs(store, say)
        with suppress(OSError):  # `cancel` must work on a full disk
            store.interpreter.write_text(sys.executable)
        yield lease


def freeze(store: Store, sweep: Sweep, options: Options) -> None:
    """Make `sweep` the folder's sweep."""
    ledger = Ledger.read(store, sweep)  # this also refuses a folder of another format version
    options.write(store)
    store.freeze(with_frozen_autos(sweep, ledger))


def audit(store: Store, sweep: Sweep, say: Say, *, every_byte: bool = False) -> Ledger:
    """The ledger, once whatever is damaged has been named and set aside."""
    ledger = Ledger.read(store, sweep)
    damage = []
    for shard in ledger.used if every_byte else ():
        try:
            verify(store, shard.name, shard.sha256)
        except DamagedError as error:
            damage.append(error)
    ledger = ledger.without(damage) if damage else ledger
    for found in ledger.damage:
        say(f"{found}. It is set aside, and its runs are trained again.")
        discard(store, found)
    committed = {shard.name for shard in ledger.shards}
    for path in store.checkpoints.glob("*.npz"):
        try:
            if path.stem in committed:
                path.unlink(missing_ok=True)
            elif every_byte:
                Checkpoint.read(store, path.stem)
        except DamagedError as error:
            say(f"{error}. It is set aside, and its shard starts over.")
            store.set_aside(path)
    return ledger
