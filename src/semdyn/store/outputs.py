"""The guard on all output: semdyn replaces only what it wrote, and only takes an empty folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from semdyn.errors import InputError
from semdyn.store.files import is_temporary, read_if_sound, replacing
from semdyn.store.folder import Store
from semdyn.store.signatures import written_by_semdyn
from semdyn.wording import names_text

_OTHER_NAME = "Name another place for the output"


def check_output(path: Path, *, sources: Iterable[Store] = (), owner: Store | None = None) -> None:
    """Refuse a file unless it is new, empty, or earlier output of semdyn.

    Args:
        path: The file to write.
        sources: The sweeps that it is made from. Their inputs are refused, whoever wrote them.
        owner: The sweep whose own figure or report it is. Others may not write to those.
    """
    _check_place(path, owner)
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder, a device or a broken link. {_OTHER_NAME}.")
    for store in sources:
        if any(path.samefile(file) for file in _inputs(store)):
            raise InputError(f"{path} is an input of the sweep {store.root}. {_OTHER_NAME}.")
    if owner and owner.holds_sweep and (path == owner.report or path in _published(owner)):
        return  # even if it is damaged
    if path.stat().st_size and not written_by_semdyn(path):
        raise InputError(
            f"{path} exists, and is not semdyn's own output. {_OTHER_NAME}, or move that file away."
        )


@contextmanager
def output(path: Path, *, owner: Store | None = None) -> Iterator[Path]:
    """Yield a temporary path that then replaces `path`, if `check_output` allows it."""
    check_output(path, owner=owner)
    with replacing(path) as temporary:
        yield temporary


def check_folder(store: Store) -> None:
    """Refuse a folder for a sweep, unless it is a sweep's already or holds nothing."""
    root = store.root
    _check_place(root)
    if os.path.lexists(root) and not root.is_dir():
        kind = "a file" if root.exists() else "a broken link"
        raise InputError(f"{root} is {kind}. Give the sweep another name or --results.")
    if not root.exists() or store.holds_sweep:
        return
    if others := [path.name for path in sorted(root.iterdir()) if not _harmless(store, path)]:
        raise InputError(
            f"{root} is not a sweep's folder, and holds {names_text(others, 4)}. Give the sweep "
            "another name or --results, or move that folder away."
        )


def _harmless(store: Store, path: Path) -> bool:
    """Whether it is a hidden file, an empty folder, or the lease of a start that was killed."""
    if not path.is_dir():
        return path.name.startswith(".")
    if path == store.leases:
        return all(
            is_temporary(file) or file == store.interpreter or file.stem.isdigit()
            for file in path.iterdir()
        )
    return not any(path.iterdir())


def _check_place(path: Path, owner: Store | None = None) -> None:
    """Refuse a path below a file, or among a sweep's own files, also by way of links."""
    if blocking := next((folder for folder in path.parents if folder.is_file()), None):
        raise InputError(f"{path}: {blocking} is a file. Give a folder.")
    as_given = os.path.normpath(path.absolute())
    by_its_folder = os.path.realpath(path.parent) + os.sep + path.name
    for spelling in map(Path, (as_given, by_its_folder, os.path.realpath(path))):
        for entry in (spelling, *spelling.parents):
            store = Store(entry.parent)
            if entry.name.lower() not in Store.entries() or not store.holds_sweep:
                continue
            if owner and owner.root.exists() and store.root.samefile(owner.root):
                continue
            if entry == store.figures and spelling != entry and spelling not in _published(store):
                continue  # users may keep further figures there
            raise InputError(
                f"{path} belongs to the sweep in {store.root}. Give a name outside that folder."
            )


def _published(store: Store) -> list[Path]:
    record = read_if_sound(store.published) or {"files": ()}
    return [store.root / name for name in record["files"]]


def _inputs(store: Store) -> Iterator[Path]:
    """The sweep file and the files that it names. A project that has moved is sought here."""
    with suppress(InputError):
        sweep = store.sweep()
        source = Path(sweep.source or "")
        folder = source.parent if os.path.isfile(source) else Path()  # noqa: PTH113
        for name in (str(source), *_strings(sweep.document)):
            if os.path.isfile(path := folder / os.path.expanduser(name)):  # noqa: PTH111, PTH113
                yield path


def _strings(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, Mapping | list):
        for entry in content.values() if isinstance(content, Mapping) else content:
            yield from _strings(entry)
