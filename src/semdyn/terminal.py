"""Tables as plain text, for a terminal."""

import textwrap
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

_GAP = "  "
_NARROWEST_COLUMN = 12


def text_table(
    rows: Iterable[Sequence[object]], *, right: Collection[int] = (), width: int | None = None
) -> str:
    """Return rows of equal length as lines of text, with their columns aligned.

    Args:
        rows: The cells of each row. A header is simply the first row.
        right: The indices of the columns to align on the right, as numbers are.
        width: If given, the widest columns are wrapped until the table fits. No column is
            wrapped to fewer than 12 characters.

    Example:
        >>> print(text_table([["sweep", "runs"], ["pets", 8]], right=[1]))
        sweep  runs
        pets      8
    """
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(1, *map(len, column)) for column in zip(*texts, strict=True)]
    if width is not None:
        available = width - len(_GAP) * (len(widths) - 1)
        while sum(widths) > available and max(widths) > _NARROWEST_COLUMN:
            widths[widths.index(max(widths))] -= 1
        texts = [line for row in texts for line in _wrap_row(row, widths)]
    lines = []
    for row in texts:
        cells = [
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        ]
        lines.append(_GAP.join(cells).rstrip())
    return "\n".join(lines)


def wrap(text: str, width: int) -> list[str]:
    """Break text into lines, but not at hyphens. Empty text gives one empty line."""
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def _wrap_row(row: Sequence[str], widths: Sequence[int]) -> list[list[str]]:
    return [list(line) for line in zip_longest(*map(wrap, row, widths), fillvalue="")]
