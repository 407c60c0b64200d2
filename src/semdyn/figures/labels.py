"""Words, symbols and units for keys, variables and their values. All of it is plain text."""

import math
import os
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axis import Axis


class Name(NamedTuple):
    """How a key or a variable is called."""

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
    "time": Name("time", "t", "t"),
    "strength": Name("strength", "a(t)", "a(t)"),
    "singular_value": Name("singular value", "s", "s"),
    "t_half": Name("half-rise time", "t_half", r"t_\mathrm{half}"),
    "t_trans": Name("transition time", "t_trans", r"t_\mathrm{trans}"),
    "t_tot": Name("total time", "t_tot", r"t_\mathrm{tot}"),
    "transition_ratio": Name(
        "transition ratio", "t_trans/t_tot", r"t_\mathrm{trans}\,/\,t_\mathrm{tot}"
    ),
}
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
}
_SPECIAL = {
    ("depth", "1"): "shallow (depth 1)",
    ("depth", "2"): "deep (depth 2)",
    ("init", "gaussian"): "Gaussian start",
    ("hidden", "1"): "1 hidden unit",
}
_UNITS = {"1": "", "": "", "tau": "τ"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MAX_VALUE_LENGTH = 24


def words(array: xr.DataArray) -> str:
    """What a coordinate or a variable is, without symbol or units."""
    name = str(array.name)
    return NAMES[name].words if name in NAMES else str(array.attrs.get("long_name", name))


def label(array: xr.DataArray, *, tex: bool = False) -> str:
    """Words, symbol and units: `time t (τ)`."""
    name = NAMES.get(str(array.name), Name(""))
    symbol = f"${name.tex}$" if tex and name.tex else name.symbol
    units = str(array.attrs.get("units", "1"))
    units = _UNITS.get(units, units)
    return " ".join(filter(None, [words(array), symbol, units and f"({units})"]))


def name_axis(axis: Axis, array: xr.DataArray, note: str = "") -> None:
    """Label a plot's axis. Only this module's own symbols are ever parsed as mathtext."""
    tex = str(array.name) in NAMES and "$" not in label(array) + note
    text = label(array, tex=True) if tex else wrapped(label(array))
    axis.set_label_text(f"{text}\n{wrapped(note)}" if note else text, parse_math=tex)


def wrapped(text: str, width: int = 34) -> str:
    """Text on at most three lines that fit beside a panel."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def value_text(value: Any) -> str:
    """A value as it is printed: `10⁻¹⁶`, `∞`, `0.25`, `true`."""
    value = np.asarray(value).item()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value).replace("-", "−")
    if not isinstance(value, float):
        text = str(value)
        return text if len(text) <= MAX_VALUE_LENGTH else f"…{text[1 - MAX_VALUE_LENGTH :]}"
    return number_text(value)


def number_text(value: float, digits: int = 4, *, power: bool = False) -> str:
    """A number, as a power of ten if it is very large or small, or if `power` asks for it."""
    sign, size = "−" if value < 0 else "", abs(value)
    if not math.isfinite(size):
        return "none" if math.isnan(size) else f"{sign}∞"
    if size == 0 or (1e-3 <= size < 1e5 and not power):
        return sign + np.format_float_positional(size, digits, fractional=False, trim="-")
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    factor = f"{float(mantissa):.{digits}g}×" if float(mantissa) != 1 else ""
    return f"{sign}{factor}10{str(int(exponent)).translate(_RAISED)}"


def value_texts(values: Iterable[Any]) -> list[str]:
    """Values that stand side by side, with as much detail as tells them apart."""
    items = [np.asarray(value).item() for value in values]
    texts = [value_text(item) for item in items]
    if len(set(texts)) == len(set(items)):
        return texts
    if isinstance(items[0], float):
        return [number_text(item, 12) for item in items]
    skip = max(0, len(os.path.commonprefix(items)) - 4)  # noqa: RUF071
    return [f"{'…' * (skip > 0)}{item[skip : skip + MAX_VALUE_LENGTH]}…" for item in items]


def setting(name: str, text: str) -> str:
    """A key at a printed value: `ε₀ = 10⁻⁶`, `200 items`."""
    if (name, text) in _SPECIAL:
        return _SPECIAL[name, text]
    if name in _PHRASES:
        return _PHRASES[name].format(text)
    return f"{NAMES.get(name, Name('')).symbol or name} = {text}"


def listed(parts: Iterable[str]) -> str:
    """`a, b and c`."""
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def sentence(text: str) -> str:
    """Text with a capital first letter, and the rest left as it is."""
    return text[:1].upper() + text[1:]
