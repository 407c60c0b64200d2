"""The summary, the figures and the report, and whether they are up to date."""

from contextlib import suppress

from semdyn.store.files import DamagedError, checksum, read_record, write_record
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.shards import discard


def is_published(store: Store, ledger: Ledger, *, every_byte: bool = True) -> bool:
    """Whether all three show what the ledger holds, and are as they were written."""
    with suppress(DamagedError, FileNotFoundError):
        record = read_record(store.published)
        return record["state"] == ledger.state and all(
            checksum(store.root / name) == sha256 if every_byte else (store.root / name).exists()
            for name, sha256 in record["files"].items()
        )
    return False


def summarise(store: Store, workers: int) -> None:
    """Write summary.nc. A shard that proves damaged is set aside for the next round."""
    from semdyn.summary.gather import gather
    from semdyn.summary.netcdf import write_netcdf

    summary, ledger = gather(store, Ledger.read(store, store.sweep()), workers)
    for error in ledger.damage:
        print(f"{error}. It is set aside.")
        discard(store, error)
    write_netcdf(summary, store.summary)


def draw(store: Store, workers: int = 1) -> None:
    """Draw the figures and the report from summary.nc."""
    import xarray as xr

    from semdyn.figures import publish
    from semdyn.summary.trajectories import trajectories

    summary = xr.load_dataset(store.summary, engine="netcdf4")
    paths = publish(summary, trajectories(store, Ledger.read(store, store.sweep())), store, workers)
    files = {str(path.relative_to(store.root)): checksum(path) for path in (store.summary, *paths)}
    record = {"state": summary.attrs["state"], "files": files}
    write_record(store.published, record)
