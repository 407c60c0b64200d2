"""Writes reference/keys.md from the declarations of keys and variables. Run it with `make docs`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import Field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from semdyn.data import MODELS, Model
from semdyn.data.reading import Options
from semdyn.data.reading.options import SideFile
from semdyn.engine.training.settings import DamageKeys
from semdyn.keys import declared
from semdyn.measures import AUTOMATIC, EXTRAS, Variable, core
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.figure_list import FigureKeys
from semdyn.sweep.sampling import SampleKeys
from semdyn.sweep.schema import CONDITIONS, SECTIONS
from semdyn.sweep.values import Reader

PAGE = Path(__file__).parent / "reference" / "keys.md"
NOUNS = {
    int: "whole number",
    float: "number",
    bool: "true, false",
    str: "text",
    tuple: "list",
    dict: "vector",
    SideFile: "mapping",
}
KEY_COLUMNS = ["key", "values", "default", "meaning"]
VARIABLE_COLUMNS = ["variable", "dimensions", "meaning"]
SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    columns = list(header)
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def kind_text(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(f"`{word}`" for word in get_args(kind))
    if kind in NOUNS:
        return NOUNS[kind]
    return NOUNS[get_origin(kind)]


def key_row(name: str, entry: Field[Any]) -> list[str]:
    kinds = ", ".join(map(kind_text, Reader.of(entry).kinds))
    bounds = " and ".join(f"{SIGNS[n]} {x:g}" for n, x in entry.metadata["bounds"].items())
    default = entry.default
    unset = default in (None, "", ()) or (default == 0 and _excludes_zero(entry))
    shown = "" if unset else f"`{str(default).lower() if isinstance(default, bool) else default}`"
    need = f" Needs {CONDITIONS[name].needs}." if name in CONDITIONS else ""
    return [
        f"`{name}`",
        f"{kinds}; {bounds}" if bounds else kinds,
        shown,
        entry.metadata["doc"] + need,
    ]


def _excludes_zero(entry: Field[Any]) -> bool:
    bounds = entry.metadata["bounds"]
    return bool(bounds.get("gt", -1) >= 0 or bounds.get("ge", 0) > 0)


def keys(entries: Mapping[str, Field[Any]]) -> str:
    return table(KEY_COLUMNS, (key_row(*e) for e in entries.items()))


def variable_row(name: str, variable: Variable, *, has_twin: bool) -> list[str]:
    marks = ""
    if has_twin:
        marks += "ᵗ"
    if not variable.in_summary:
        marks += "°"
    meaning = variable.long_name
    if variable.units != "1":
        meaning += f", in {variable.units.replace('tau', 'τ')}"
    return [f"`{name}`{marks}", ", ".join(variable.dims), meaning]


def variable_rows(found: Mapping[str, Variable]) -> list[list[str]]:
    twins = {f"{name}_theory" for name in found}
    return [
        variable_row(name, variable, has_twin=f"{name}_theory" in found)
        for name, variable in found.items()
        if name not in twins
    ]


def by_measure(header: list[str], rows: Mapping[str, list[list[str]]]) -> str:
    """Join several measures' rows in one table. Each is named beside its first row."""
    named = []
    for name, own in rows.items():
        for number, row in enumerate(own):
            named.append([f"`{name}`" if number == 0 else "", *row])
    return table(["measure", *header], named)


def model_keys(name: str, shared: Iterable[str]) -> str:
    """List a model's own keys. Those for reading a file are many, and get one phrase."""
    names = [key for key in declared(MODELS[name]) if key not in shared]
    reading = declared(Options)
    if reading.keys() <= set(names):
        return "`path`, and all keys from `header` on"
    return ", ".join(f"`{key}`" for key in names)


def parts() -> Iterator[str]:
    yield "# Reference of keys and variables"
    yield (
        "`make docs` writes this page from the code. [The guide](../guide/sweeps.md) explains a "
        "sweep file."
    )
    yield "## `data`"
    own = {name for model in MODELS.values() for name in declared(model)} - {*declared(Model)}
    yield keys({name: entry for name, entry in SECTIONS["data"].items() if name not in own})
    yield "Each model takes these as well:"
    yield table(["model", "keys"], ([f"`{n}`", model_keys(n, declared(Model))] for n in MODELS))
    # A key that means something else to another model gets a row for each meaning.
    rows = {
        (name, entry.metadata["doc"]): key_row(name, entry)
        for model in MODELS.values()
        for name, entry in declared(model).items()
        if name in own
    }
    yield table(KEY_COLUMNS, rows.values())
    sections = {
        **SECTIONS,
        "phases": declared(DamageKeys),
        "sample": declared(SampleKeys),
        "refine": declared(RefineKeys),
        "figures": declared(FigureKeys),
    }
    for name, entries in sections.items():
        if name != "data":
            yield f"## `{name}`"
            if name == "phases":
                yield "A [phase](../guide/phases.md) takes any key of `data` or `train`, and these:"
            if name == "figures":
                yield "A list of [figures](../guide/figures.md), each with these keys:"
            yield keys(entries)
    yield "## Variables of every run"
    yield (
        "Each also has the sweep's axes and `seed` as dimensions, as has `status`. Those marked ᵗ "
        "have a closed-form twin, `<name>_theory`. Those marked ° are in the trajectories, and the "
        "others in the summary."
    )
    yield table(VARIABLE_COLUMNS, variable_rows(core.VARIABLES | {"epoch": core.EPOCH}))
    yield "These measures are taken wherever they apply:"
    yield by_measure(VARIABLE_COLUMNS, {m.name: variable_rows(m.variables) for m in AUTOMATIC})
    yield "## Measures for `record.extra`"
    yield "[measures.md](measures.md) explains each. Some take options:"
    options = {
        name: [key_row(*entry) for entry in declared(kind).items()] for name, kind in EXTRAS.items()
    }
    yield by_measure(KEY_COLUMNS, options)
    yield "They record these variables:"
    recorded = {
        name: variable_rows({**kind.variables, **kind.occasional}) for name, kind in EXTRAS.items()
    }
    yield by_measure(VARIABLE_COLUMNS, recorded)


def render() -> str:
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
