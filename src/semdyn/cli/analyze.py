"""The commands `analyze` and `exponent`."""

import json
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from semdyn import analysis
from semdyn.analysis import Analysis, Comparison, ExponentFit
from semdyn.analysis.loading import AnalysisKeys, checked
from semdyn.cli.analyze_options import JUDGEMENTS, MATRIX_KEYS, TABLE_KEYS, as_options, given_keys
from semdyn.data.reading import Options
from semdyn.errors import InputError, suggest
from semdyn.keys import declared
from semdyn.wording import printable


def analyze(arguments: Namespace) -> bool:
    """Analyse a table, and compare it with whatever judgements are given."""
    kinds = [kind for kind in JUDGEMENTS if getattr(arguments, kind)]
    for kind in JUDGEMENTS.keys() - kinds:
        for detail in ("column", "key"):
            if getattr(arguments, f"{kind}_{detail}", None):
                raise InputError(f"--{kind}-{detail} needs --{kind} FILE.")
    if arguments.rename and not kinds:
        raise InputError("--rename needs --typicality, --acquisition or --similarity.")
    keys = given_keys(arguments, TABLE_KEYS) | given_keys(arguments, declared(AnalysisKeys))
    with as_options():
        result = analysis.analyze(arguments.file, **keys)
    rename = _as_mapping(arguments.rename, "--rename")
    comparisons = []
    for kind in kinds:
        compare = getattr(analysis, f"compare_{kind}")
        keys = _reader_keys(arguments, kind)
        for file, column in _files_and_columns(arguments, kind):
            with as_options(role=kind):
                comparisons.append(compare(result, file, rename=rename, **column, **keys))
    return _report(arguments, _folder_name(arguments.file), result, *comparisons)


def exponent(arguments: Namespace) -> bool:
    """Fit the power that takes one similarity matrix to the other."""
    with as_options():
        common = checked(Options, given_keys(arguments, MATRIX_KEYS))
    matrices = []
    for side in ("behavioural", "neural"):
        keys = common | _reader_keys(arguments, side)
        with as_options(role=side):
            matrices.append(analysis.load_similarity(getattr(arguments, side), **keys))
    rename = _as_mapping(arguments.rename, "--rename")
    with as_options():
        fit = analysis.fit_exponent(*matrices, rename=rename, seed=arguments.seed)
    name = f"{_folder_name(arguments.behavioural)}-against-{_folder_name(arguments.neural)}"
    return _report(arguments, name, fit)


def _files_and_columns(arguments: Namespace, kind: str) -> list[tuple[Path, dict[str, str]]]:
    """Pair the files of judgements with their columns. A single file or column is used for all."""
    files, names = getattr(arguments, kind), getattr(arguments, f"{kind}_column", [])
    columns = [{"column": name} for name in names] or [{}]
    if 1 in (len(files), len(columns)):
        return list(product(files, columns))
    if len(files) != len(columns):
        raise InputError(
            f"--{kind} names {len(files)} files, and --{kind}-column {len(columns)} columns. "
            "Give one column for all files, or one for each."
        )
    return list(zip(files, columns, strict=True))


def _reader_keys(arguments: Namespace, role: str) -> dict[str, Any]:
    """Return the keys given with `--ROLE-key`. Repeating a key that takes a list adds to it."""
    lists: dict[str, list[str]] = {}
    single = []
    for word, value in getattr(arguments, f"{role}_key"):
        name = word.replace("-", "_")
        if name not in MATRIX_KEYS:
            raise InputError(f"--{role}-key: {word!r} is not known. {suggest(name, MATRIX_KEYS)}")
        if isinstance(MATRIX_KEYS[name].default, tuple):
            lists.setdefault(name, []).append(value)
        else:
            single.append((name, value))
    return {**lists, **_as_mapping(single, f"--{role}-key")}


def _as_mapping(pairs: Iterable[tuple[str, str]], option: str) -> dict[str, str]:
    """Turn an option's pairs into a mapping, and refuse two values for one name."""
    found: dict[str, str] = {}
    for name, value in pairs:
        first = found.setdefault(name, value)
        if first != value:
            raise InputError(f"{option} gives {name!r} both {first!r} and {value!r}. Keep one.")
    return found


def _folder_name(file: Path) -> str:
    """Return a safe name for the folder of a file's report, such as `animals-csv`.

    The hyphen keeps it apart from the files of a sweep that happens to be called `analyses`.
    """
    parts = (file.stem, file.suffix[1:9] or "table")
    safe = (re.sub(r"[^\w-]+", "_", part).encode()[:80].decode(errors="ignore") for part in parts)
    return "-".join(safe)


def _report(
    arguments: Namespace, name: str, result: Analysis | ExponentFit, *comparisons: Comparison
) -> bool:
    """Write the report, unless it is not wanted, and print the result as text or JSON."""
    report = None
    if not arguments.no_report:
        folder = arguments.to or arguments.results / "analyses" / name
        try:
            report = analysis.write_report(folder, result, comparisons)
        except OSError as error:
            raise InputError(
                f"cannot write the report in {printable(str(folder))}: {error.strerror}. "
                "Choose another place with --to, or use --no-report."
            ) from None
    if arguments.json:
        record = analysis.to_record(result, comparisons) | {
            "report": str(report) if report else None
        }
        print(json.dumps(record, allow_nan=False))
        return True
    width = min(max(shutil.get_terminal_size((100, 0)).columns, 72), 120)
    text = analysis.describe(result, comparisons, width=width)
    if report:
        text += f"\n\nReport, with figures: {printable(str(report))}"
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return True
