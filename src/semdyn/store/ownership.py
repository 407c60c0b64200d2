"""A folder belongs to one sweep file, and another file of the same name may not take it over."""

import os
from pathlib import Path

from semdyn.bundled import ROOT
from semdyn.errors import InputError
from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.outputs import check_folder
from semdyn.sweep.sweep import Sweep


def check_owner(store: Store, sweep: Sweep) -> None:
    """Refuse a folder that is not semdyn's, or that belongs to another sweep file.

    A sweep file may continue a folder in three cases:

    - It is the same file as before, however it was edited.
    - The earlier file is gone, so that this may be the same one in a new place.
    - It asks for all the runs and figures that the earlier file did.
    """
    check_folder(store)
    if sweep.source is None or not store.sweep_file.exists():
        return
    new, relative = Path(sweep.source), read_if_sound(store.source_file)
    root = store.root.resolve()
    beside = Path(os.path.normpath(root / relative)) if relative else None
    if beside == new:  # also where the whole project was moved or copied
        return
    try:
        old = store.sweep()
    except InputError:  # it is damaged, and only a sweep file can fix that
        return
    places = [Path(place) for place in (beside, old.source) if place]
    earlier = [place for place in places if place.is_absolute() and _may_exist(place)]
    if not earlier or any(_same_file(place, new) for place in earlier) or _covers(sweep, old):
        return
    if not relative and _shared_depth(root, new) > _shared_depth(root, earlier[0]):
        return  # a project of format 3 or before, which was copied with its results
    raise InputError(
        f"{store.root} holds the sweep of {earlier[0]}, and {new} is another file of that name. "
        "Give it another `name:`, or other --results. If it is meant to replace the first file, "
        "move that one away."
    )


def claim(store: Store, sweep: Sweep) -> None:
    """Record that a folder belongs to a sweep's file. The caller holds the lease."""
    check_owner(store, sweep)  # another file may have come first since the start was checked
    if sweep.source:
        store.shards.mkdir(exist_ok=True)  # so that a copy without it can be detected
        write_record(store.source_file, os.path.relpath(sweep.source, store.root.resolve()))


def _may_exist(path: Path) -> bool:
    try:
        return path.is_file()
    except PermissionError:  # it is a colleague's
        return True


def _same_file(earlier: Path, new: Path) -> bool:
    """Whether two paths are one file. A bundled sweep is the same in every installation."""
    shipped = ROOT.resolve() / "config"
    if new.is_relative_to(shipped):
        own = new.relative_to(shipped.parent).parts
        if earlier.parts[-len(own) :] == own:
            return True
    return os.access(earlier, os.F_OK) and earlier.samefile(new)


def _covers(new: Sweep, old: Sweep) -> bool:
    """Whether a sweep has all the runs and figures of another."""
    figures = new.document.get("figures", [])
    return (
        {point.id for point in old.points} <= {point.id for point in new.points}
        and {*old.seeds} <= {*new.seeds}
        and all(figure in figures for figure in old.document.get("figures", []))
    )


def _shared_depth(one: Path, other: Path) -> int:
    return len(Path(os.path.commonpath([one, other])).parts)
