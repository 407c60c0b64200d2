"""`salvage` turns the finished runs in a checkpoint into a shard, when its jobs keep dying."""

from semdyn.store.block import pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.shards import write_shard


def salvage(store: Store, manifest: Manifest) -> Manifest | None:
    """Commit a checkpoint's finished runs as a shard, and remove the checkpoint and the manifest.

    Returns the manifest of the remaining runs, not yet written, or None if there are none. No job
    of the shard may be alive.
    """
    try:
        saved = Checkpoint.read(store, manifest.name)
    except (DamagedError, FileNotFoundError):
        saved = None
    done = {run for block in saved.blocks for run in pairs(block.header.runs)} if saved else set()
    if saved and done:
        part = manifest.only(done)
        write_shard(store, part, saved.blocks, saved.seconds, saved.origins, saved.draws)
    store.checkpoint(manifest.name).unlink(missing_ok=True)
    store.manifest(manifest.name).unlink(missing_ok=True)
    rest = {*pairs(manifest.runs)} - done
    return manifest.only(rest) if rest else None
