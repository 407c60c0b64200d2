"""A report's sections of text, tables and plots, and the web page that shows them offline."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from semdyn.figures.plot import Plot
from semdyn.store.folder import Store
from semdyn.store.outputs import output


@dataclass(frozen=True)
class Table:
    """A table in a report. Cells are shown as text, and integers are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Code:
    """Text whose line breaks and spaces matter, such as a sweep file."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A paragraph that the reader must not miss."""

    text: str


Part = str | Notice | Code | Table | Plot


@dataclass(frozen=True)
class Section:
    """A heading and the parts under it. A string is a paragraph, and is never read as markup."""

    title: str
    parts: Sequence[Part]


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    *,
    lead: str = "",
    owner: Store | None = None,
) -> Path:
    """Write a web page as one file, which loads nothing from anywhere else.

    Args:
        path: The file. One that semdyn did not write is not replaced.
        title: Its heading.
        sections: Its content. Sections without parts are left out.
        lead: A line under the title.
        owner: The sweep whose own report it is, if any.

    Returns:
        `path`.
    """
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    for kind in (Notice, Code, Table, Plot):
        environment.tests[kind.__name__] = lambda part, kind=kind: isinstance(part, kind)
    template = files("semdyn.figures").joinpath("page.html.jinja").read_text(encoding="utf-8")
    text = environment.from_string(template).render(
        title=title, lead=lead, sections=[section for section in sections if section.parts]
    )
    with output(path, owner=owner) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return path
