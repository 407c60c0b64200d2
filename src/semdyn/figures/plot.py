"""A finished figure, and its files."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from multiprocessing import get_context
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text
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

    Args:
        name: The name of its files.
        title: The first words of its caption on a page.
        caption: The rest of the caption.
        figure: The matplotlib figure. In labels and titles that are set later, `$…$` is maths.
        shows: The variables that it shows.
        along: The dimensions along which it shows them. Later automatic figures do not show the
            same variables along the same dimensions again.
        table: The numbers that are drawn, if `semdyn.plot` made it.

    Attributes:
        stem: The name, made safe for a file.
        files: The content of its files, under `png` and `pdf`. Equal figures give equal bytes.

    Methods:
        save(path): Write it as a .png, .pdf or .svg file. A user's own file is never replaced.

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

    def __post_init__(self) -> None:
        _allow_maths(self.figure)

    @property
    def stem(self) -> str:
        return re.sub(r"[^\w-]", "_", self.name)

    @cached_property
    def files(self) -> dict[str, bytes]:
        with _laid_out(self.figure):
            return {suffix: self._render(suffix, self.stem) for suffix in ("png", "pdf")}

    def save(self, path: str | PathLike[str]) -> None:
        with output(Path(path)) as temporary, _laid_out(self.figure):
            temporary.write_bytes(self._render(Path(path).suffix[1:].lower()))

    def _repr_png_(self) -> bytes:
        with _laid_out(self.figure):
            return self._render("png")

    def _render(self, suffix: str, stem: str = "") -> bytes:
        """Return the content of a file.

        A PNG file is signed with its `stem`. `save_plots` removes an old file only if it still has
        the name in its signature, so a copy or a renamed file is safe.
        """
        metadata: dict[str, dict[str, Any]] = {
            "png": {"Software": _signature(stem)},
            "pdf": {"Title": self.title, "CreationDate": None},
            "svg": {"Title": self.title, "Date": None},
        }
        dpi = DPI if suffix == "png" else 300
        file = io.BytesIO()
        with _lean_fonts() if suffix == "pdf" else nullcontext():
            self.figure.savefig(file, format=suffix, dpi=dpi, metadata=metadata[suffix])
        return file.getvalue()


# Forked workers find the plots here, so that no figure has to be pickled.
_INHERITED: list[Plot] = []


def _files_of(index: int) -> dict[str, bytes]:
    return _INHERITED[index].files


def render_in_parallel(plots: Sequence[Plot], workers: int) -> None:
    """Fill each plot's cached `files` in forked processes.

    A plot that fails there is rendered again when its `files` are read, which raises the error.
    """
    if min(workers, len(plots)) < 2 or sys.platform != "linux":  # elsewhere a fork is not safe
        return
    import_module("fontTools.subset")  # once here, and not in each worker

    _INHERITED[:] = plots
    with ProcessPoolExecutor(min(workers, len(plots)), mp_context=get_context("fork")) as pool:
        futures = [pool.submit(_files_of, index) for index in range(len(plots))]
    _INHERITED.clear()
    for plot, future in zip(plots, futures, strict=True):
        if not future.exception():
            vars(plot)["files"] = future.result()


def _use_plain_tick_labels(figure: Figure) -> None:
    """Write very large and very small ticks as powers of ten, in plain text."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # it would write mathtext
                axis.set_major_formatter(log_formatter(axis))
                axis.set_minor_formatter(NullFormatter())
            elif isinstance(axis.get_major_formatter(), ScalarFormatter):
                # Each tick has its own power, since a common factor would run into the title.
                size = max(map(abs, axis.get_view_interval()))
                if not 1e-3 <= size < 1e6:
                    axis.set_major_formatter(lambda value, _: number_text(value, power=True))


@contextmanager
def _laid_out(figure: Figure) -> Iterator[None]:
    """Lay a figure out once for all formats that the block renders, and anew for the next block."""
    engine = figure.get_layout_engine()
    with style():
        _use_plain_tick_labels(figure)
        if engine is not None:
            engine.execute(figure)
        figure.set_layout_engine(None)
        try:
            yield
        finally:
            figure.set_layout_engine(engine)


@contextmanager
def _lean_fonts() -> Iterator[None]:
    """Embed fonts without their tables for typesetting, which take most of a small PDF's time.

    A PDF places each glyph itself, so no reader uses them. matplotlib has no setting for this, so
    they are dropped as it has fontTools load the font.
    """
    from fontTools import subset

    load_font = subset.load_font

    def load_lean_font(*arguments: Any, **options: Any) -> Any:
        font = load_font(*arguments, **options)
        for table in {"GDEF", "GPOS", "GSUB", "MATH", "kern"}.intersection(font.keys()):
            del font[table]
        return font

    subset.load_font = load_lean_font
    try:
        yield
    finally:
        subset.load_font = load_font


def _allow_maths(figure: Figure) -> None:
    """Switch mathtext on for labels, titles and legends, with the dollars in them now escaped."""
    artists = [*figure.texts, *(text for box in figure.legends for text in box.get_texts())]
    for axes in figure.axes:
        artists += [axes.xaxis.label, axes.yaxis.label]
        artists += [child for child in axes.get_children() if isinstance(child, Text)]
    for text in artists:
        if not text.get_parse_math():
            text.set_text(text.get_text().replace("$", r"\$"))
            text.set_parse_math(True)


def _signature(stem: str) -> str:
    return f"semdyn figure <{stem.encode('ascii', 'backslashreplace').decode()}>"


def check_plots(plots: Iterable[Plot], folder: Path, owner: Store | None = None) -> None:
    """Render plots, and raise an error if their files in a folder would replace a user's own."""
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
    plots = list(plots)
    written = []
    check_plots(plots, folder, owner)
    for plot in plots:
        for suffix, content in plot.files.items():
            path = folder / f"{plot.stem}.{suffix}"
            if path in written:
                raise ValueError(f"two plots are named {plot.name}")
            with output(path, owner=owner) as temporary:
                temporary.write_bytes(content)
            written.append(path)
    _remove_old_plots(folder, keep=written)
    return written


def _remove_old_plots(folder: Path, keep: Iterable[Path]) -> None:
    for path in set(folder.glob("*.png")) - set(keep):
        if path.is_file() and _is_signed(path):
            if written_by_semdyn(path.with_suffix(".pdf")):
                path.with_suffix(".pdf").unlink()
            path.unlink(missing_ok=True)


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        return _signature(path.stem).encode() in file.read(2048)
