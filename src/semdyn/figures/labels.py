"""Text in figures: the labels of keys and variables, and names beside points."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import textalloc
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from semdyn.arrays import Array
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.style import GREY, INK
from semdyn.wording import short, value_texts


class Name(NamedTuple):
    """The words and the symbol for a key or a variable."""

    words: str
    symbol: str = ""
    tex: str = ""  # the symbol as mathtext, for axis labels


NAMES = {
    "eps0": Name("starting strength", "ε₀", r"\varepsilon_0"),
    "init_std": Name("starting weights' deviation", "σ", r"\sigma"),
    "init": Name("start"),
    "coherence": Name("coherence", "C", "C"),
    "n_items": Name("number of items"),
    "n_features": Name("number of features"),
    "aspect": Name("items per feature"),
    "hidden": Name("hidden units"),
    "flip": Name("flip probability"),
    "p": Name("density inside the category", "p", "p"),
    "q": Name("density outside the category", "q", "q"),
    "learning_rate": Name("learning rate", "λ", r"\lambda"),
    "relative_rate": Name("relative step", "λs₁", r"\lambda s_1"),
    "weight_decay": Name("weight decay", "γ", r"\gamma"),
    "t_max": Name("training time", "t_max", r"t_\mathrm{max}"),
    "lesion_units": Name("share of units lesioned"),
    "lesion_weights": Name("share of weights lesioned"),
    "group": Name("group"),
    "item_error": Name("item's error"),
    "group_error": Name("group's mean error"),
    "test_loss": Name("test loss"),
    "time": Name("time", "t", "t"),
    "epoch": Name("epoch"),
    "strength": Name("strength", "a(t)", "a(t)"),
    "singular_value": Name("singular value", "s", "s"),
    "t_half": Name("half-rise time", "t_half", r"t_\mathrm{half}"),
    "t_trans": Name("transition time", "t_trans", r"t_\mathrm{trans}"),
    "t_tot": Name("total time", "t_tot", r"t_\mathrm{tot}"),
    "transition_ratio": Name(
        "transition ratio", "t_trans/t_tot", r"t_\mathrm{trans}\,/\,t_\mathrm{tot}"
    ),
}
_COMMON_WORDS = ("p", "q", "flip", "aspect")
# Settings that read better as a phrase than as `key = value`.
_PHRASES = {
    "n_items": "{} items",
    "n_features": "{} features",
    "hidden": "{} hidden units",
    "init": "{} start",
    "depth": "depth {}",
    "mode": "mode {}",
    "level": "level {}",
    "category": "category {}",
    "phase": "phase {}",
    "seed": "seed {}",
}
# Phrases for single values, by key and printed value.
_SPECIAL = {
    ("depth", "1"): "shallow (depth 1)",
    ("depth", "2"): "deep (depth 2)",
    ("init", "gaussian"): "Gaussian start",
    ("hidden", "1"): "1 hidden unit",
}
_UNITS = {"1": "", "": "", "tau": "τ"}


def words(array: xr.DataArray) -> str:
    """Return the words for a coordinate or a variable, without its symbol or units."""
    return _name_of(array).words


def _name_of(array: xr.DataArray) -> Name:
    name = str(array.name)
    # Only our own keys have a description. A user's `p` may be a module's rate of dropout.
    is_users = name in _COMMON_WORDS and "description" not in array.attrs
    if name in NAMES and not is_users:
        return NAMES[name]
    return Name(str(array.attrs.get("long_name", name)))


def label(array: xr.DataArray, *, tex: bool = False) -> str:
    """Return the axis label of a coordinate or a variable.

    Args:
        array: The coordinate or variable.
        tex: Whether to write its symbol as mathtext.

    Returns:
        Its words, symbol and units.

    Example:
        >>> label(summary.t_half)
        'half-rise time t_half (τ)'
    """
    name = _name_of(array)
    symbol = f"${name.tex}$" if tex and name.tex else name.symbol
    units = str(array.attrs.get("units", "1"))
    units = _UNITS.get(units, units)
    parts = [words(array), symbol, f"({units})" if units else ""]
    return " ".join(part for part in parts if part)


def name_axis(axis: Axis, array: xr.DataArray, note: str = "") -> None:
    """Label a panel's axis. Only semdyn's own symbols are ever parsed as mathtext.

    Args:
        axis: A panel's `xaxis` or `yaxis`.
        array: The coordinate or variable that it shows.
        note: A second line.

    Example:
        >>> name_axis(axes.xaxis, summary.eps0)
    """
    # Only a subscript of letters needs mathtext, which is slow. It is upright, like all other text.
    name = _name_of(array)
    tex = "_" in name.symbol and "$" not in label(array) + note
    text = wrapped(label(array))
    if tex:
        symbol = name.tex.replace(r"\mathrm", "")
        text = label(array).replace(name.symbol, rf"$\mathregular{{{symbol}}}$")
    axis.set_label_text(f"{text}\n{wrapped(note)}" if note else text, parse_math=tex)


def tick_names(array: xr.DataArray, dim: str) -> list[str]:
    """Return the names of one run's positions along a dimension, or else their numbers from 1."""
    texts = [""] * array.sizes[dim]
    for name in (f"{dim}_name", dim):
        if name in array.coords and not any(texts):
            texts = value_texts(array[name].values)
    return [text if text else str(number) for number, text in enumerate(texts, 1)]


def wrapped(text: str, width: int = 34) -> str:
    """Wrap text into at most three lines, which fit beside a panel."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def is_entry(dim: str) -> bool:
    """Return whether a dimension only numbers the entries of an array, as `weight_dim1` does."""
    return bool(re.search(r"_dim\d+$", dim))


def setting(name: str, text: str) -> str:
    """Return a key and its printed value as a phrase, such as `ε₀ = 10⁻⁶` or `200 items`."""
    if (name, text) in _SPECIAL:
        return _SPECIAL[name, text]
    if is_entry(name):
        return f"entry {text}"
    if name in _PHRASES:
        return _PHRASES[name].format(text)
    if name in NAMES and NAMES[name].symbol:
        return f"{NAMES[name].symbol} = {text}"
    return f"{name} = {text}"


_MAX_OBSTACLES = 1500  # of the points to avoid, since each costs time
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3}


def name_points(axes: Axes, points: Array, names: Sequence[str], *, avoid: Array) -> None:
    """Write names beside (point, 2) points, as far as they fit. Earlier points come first.

    A name covers no other name, no named point and no point of `avoid`, and a line leads to its
    point. Call this last, once the panel's limits and labels are set.
    """
    limits = axes.dataLim.frozen()
    obstacles = np.concatenate([points, avoid[evenly_spaced(len(avoid), _MAX_OBSTACLES)]])
    _, _, texts, _ = textalloc.allocate(
        axes,
        *points.T,
        [short(name) for name in names],
        x_scatter=obstacles[:, 0],
        y_scatter=obstacles[:, 1],
        textsize=6.5,
        textcolor=INK,
        linecolor=GREY,
        linewidth=0.4,
        margin=0.004,
        max_distance=0.25,
        draw_all=False,
        avoid_label_lines_overlap=True,
    )
    for text in filter(None, texts):
        text.set(bbox=_BACKING, in_layout=False)
    axes.dataLim.set(limits)  # the lines to the names must not move the points
