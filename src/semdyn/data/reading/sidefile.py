"""Names that are kept in a file of their own."""

import csv
import re
from pathlib import Path

from semdyn.data.reading.formats import check_file
from semdyn.data.reading.names import tidy
from semdyn.data.reading.text import open_text

_NUMBERED = re.compile(r'"?(\d+)"?(?:[,;]|[.:)]? ) ?(.+)')


def read_names(path: Path, encoding: str, *, key: str) -> list[str]:
    """One name per line. A count from 0 or 1 in front of every name is left out."""
    check_file(path, key)
    with open_text(path, encoding) as file:
        names = [name for line in file if (name := tidy(line))]
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    counts = [int(match[1]) for match in numbered]
    if counts in (list(range(len(names))), list(range(1, len(names) + 1))):
        names = [match[2] for match in numbered]
    return [
        tidy(next(csv.reader([name]))[0]) if re.fullmatch(r'"([^"]|"")*"', name) else name
        for name in names
    ]
