"""A finished figure, and its files."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from multiprocessing import get_context
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, NullFormatter, ScalarFormatter

from semdyn.figures.scales import log_formatter
from semdyn.figures.style import DPI, style
from semdyn.store.folder import Store
from semdyn.store.outputs import check_output, output, written_by_semdyn
from semdyn.wording import number_text

FORMATS = ("png", "pdf", "svg")


@dataclass(frozen=True, eq=False)
class Plot:
    """A finished figure, with its title and caption.

    `name` names its files. The general figures leave out the variables that it `shows` `along`
    these dimensions. `semdyn.plot` gives it the `table` of what was drawn.

    Example:
        >>> Plot("capacity", "What a narrow network cannot learn", "Points are means.", figure)
    """

    name: str
    title: str
    caption: str
    figure: Figure
    shows: tuple[str, ...] = ()
    along: tuple[str, ...] = ()
    table: pd.DataFrame | None = None

    @property
    def stem(self) -> str:
        """The name, made safe for a file."""
        return re.sub(r"[^\w-]", "_", self.name)

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The content of its `png` and `pdf` files. The same figure gives the same bytes."""
        return {suffix: self._rendered(suffix, self.stem) for suffix in ("png", "pdf")}

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as a .png, .pdf or .svg file. It replaces none that semdyn did not write."""
        with output(Path(path)) as temporary:
            temporary.write_bytes(self._rendered(Path(path).suffix[1:].lower()))

    def _repr_png_(self) -> bytes:
        return self._rendered("png")

    def _rendered(self, suffix: str, stem: str = "") -> bytes:
        """Only a file that is signed with its own `stem` is ever removed by `save_plots`."""
        notes: dict[str, dict[str, Any]] = {
            "png": {"Software": _signature(stem)},
            "pdf": {"Title": self.title, "CreationDate": None},
            "svg": {"Title": self.title, "Date": None},
        }
        file, dpi = io.BytesIO(), DPI if suffix == "png" else 300
        with style():
            _settle(self.figure)
            self.figure.savefig(file, format=suffix, dpi=dpi, metadata=notes[suffix])
        return file.getvalue()


_INHERITED: list[Plot] = []


def _files_of(index: int) -> dict[str, bytes]:
    return _INHERITED[index].files


def render_together(plots: Sequence[Plot], workers: int) -> None:
    """Have forked processes render the plots' files. What they cannot is left to `Plot.files`."""
    if min(workers, len(plots)) < 2 or sys.platform != "linux":  # elsewhere a fork is not safe
        return
    _INHERITED[:] = plots
    with ProcessPoolExecutor(min(workers, len(plots)), mp_context=get_context("fork")) as pool:
        futures = [pool.submit(_files_of, index) for index in range(len(plots))]
    _INHERITED.clear()
    for plot, future in zip(plots, futures, strict=True):
        if not future.exception():
            vars(plot)["files"] = future.result()


def _settle(figure: Figure) -> None:
    """Lay a figure out once, and not again for each format."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # it would write mathtext
                axis.set_major_formatter(log_formatter(axis))
                axis.set_minor_formatter(NullFormatter())
            elif isinstance(axis.get_major_formatter(), ScalarFormatter):
                # Powers at each tick: a common factor would run into the title.
                size = max(map(abs, axis.get_view_interval()))
                if not 1e-3 <= size < 1e6:
                    axis.set_major_formatter(lambda value, _: number_text(value, power=True))
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def _signature(stem: str) -> str:
    return f"semdyn figure <{stem.encode('ascii', 'backslashreplace').decode()}>"


def check_plots(plots: Iterable[Plot], folder: Path, owner: Store | None = None) -> None:
    """Refuse plots whose files in a folder would replace a user's own."""
    for plot in plots:
        for suffix in plot.files:
            check_output(folder / f"{plot.stem}.{suffix}", owner=owner)


def save_plots(plots: Iterable[Plot], folder: Path, *, owner: Store | None = None) -> list[Path]:
    """Write each plot as PNG and PDF, and remove the others that an earlier call wrote there.

    Args:
        plots: Plots with distinct names.
        folder: Where they go. A user's own files there stay, as does a figure that was renamed.
        owner: The sweep whose own figures they are, if any.

    Returns:
        The paths written.

    Example:
        >>> save_plots(draw(summary), Path("figures"))
    """
    plots, written = list(plots), []
    check_plots(plots, folder, owner)
    for plot in plots:
        for suffix, content in plot.files.items():
            path = folder / f"{plot.stem}.{suffix}"
            if path in written:
                raise ValueError(f"two plots are named {plot.name}")
            with output(path, owner=owner) as temporary:
                temporary.write_bytes(content)
            written.append(path)
    for path in set(folder.glob("*.png")) - set(written):
        if path.is_file() and _signed(path):
            if written_by_semdyn(path.with_suffix(".pdf")):
                path.with_suffix(".pdf").unlink()
            path.unlink(missing_ok=True)
    return written


def _signed(path: Path) -> bool:
    with path.open("rb") as file:
        return _signature(path.stem).encode() in file.read(2048)
