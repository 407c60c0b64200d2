"""The sections of a report as plain text."""

import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from semdyn.figures.page import Notice, PageTable, Section

_INDENT, _GAP, _NARROWEST = "  ", "  ", 12
_NUMBER = re.compile(r"[−\d.,e+%]*|–|stays")


def as_text(title: str, sections: Sequence[Section], width: int) -> str:
    """Paragraphs and tables, wrapped to `width`."""
    blocks = [title]
    for section in sections:
        parts = []
        for part in section.parts:
            if isinstance(part, PageTable):
                parts.append("\n".join(_table(part, width - len(_INDENT))))
            elif isinstance(part, str | Notice):
                text = part if isinstance(part, str) else f"Note: {part.text}"
                parts.append("\n".join(_wrapped(text, width - len(_INDENT))))
        if parts:
            blocks.append(f"{section.title}\n" + textwrap.indent("\n\n".join(parts), _INDENT))
    return "\n\n".join(blocks)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def _table(table: PageTable, width: int) -> list[str]:
    rows = [[str(cell) for cell in row] for row in (table.header, *table.rows) if row]
    columns = list(zip(*rows, strict=True))
    widths = [max(1, *map(len, column)) for column in columns]
    while sum(widths) + len(_GAP) * (len(widths) - 1) > width and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    right = [all(map(_NUMBER.fullmatch, column[bool(table.header) :])) for column in columns]
    return [
        _GAP.join(
            piece.rjust(room) if numeric else piece.ljust(room)
            for piece, room, numeric in zip(pieces, widths, right, strict=True)
        ).rstrip()
        for row in rows
        for pieces in zip_longest(*map(_wrapped, row, widths), fillvalue="")
    ]
