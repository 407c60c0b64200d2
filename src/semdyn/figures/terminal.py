"""The sections of a report as plain text."""

import re
import textwrap
from collections.abc import Sequence

from semdyn.figures.page import Notice, PageTable, Section
from semdyn.terminal import text_table, wrap

_INDENT = "  "
# A number, or what stands in for one: a dash, or `stays` for an illusion that never ends.
_NUMERIC_CELL = re.compile(r"[−\d.,e+%]*|–|stays")


def as_text(title: str, sections: Sequence[Section], width: int) -> str:
    """Return a report's paragraphs and tables as text for a terminal, wrapped to `width`."""
    width -= len(_INDENT)
    blocks = [title]
    for section in sections:
        parts = []
        for part in section.parts:
            if isinstance(part, PageTable):
                parts.append(_table_text(part, width))
            elif isinstance(part, Notice):
                parts.append("\n".join(wrap(f"Note: {part.text}", width)))
            elif isinstance(part, str):
                parts.append("\n".join(wrap(part, width)))
        if parts:
            blocks.append(f"{section.title}\n" + textwrap.indent("\n\n".join(parts), _INDENT))
    return "\n\n".join(blocks)


def _table_text(table: PageTable, width: int) -> str:
    rows = [row for row in table.rows if row]
    header = [table.header] if table.header else []
    columns = max(map(len, [*header, *rows]), default=0)
    numeric = [
        column
        for column in range(columns)
        if all(_NUMERIC_CELL.fullmatch(str(row[column])) for row in rows)
    ]
    return text_table([*header, *rows], right=numeric, width=width)
