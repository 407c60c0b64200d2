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
from semdyn.analysis import Analysis, AnalysisKeys, Comparison, ExponentFit
from semdyn.analysis.settings import checked
from semdyn.cli.analyze_errors import as_options
from semdyn.cli.analyze_options import JUDGEMENTS, MATRIX_KEYS, TABLE_KEYS, chosen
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
    keys = chosen(arguments, TABLE_KEYS) | chosen(arguments, declared(AnalysisKeys))
    with as_options():
        result = analysis.analyze(arguments.file, **keys)
    comparisons, rename = [], _once(arguments.rename, "--rename")
    for kind in kinds:
        compare, keys = getattr(analysis, f"compare_{kind}"), _own_keys(arguments, kind)
        for file, column in _sources(arguments, kind):
            with as_options(role=kind):
                comparisons.append(compare(result, file, rename=rename, **column, **keys))
    return _deliver(arguments, _folder_name(arguments.file), result, *comparisons)


def exponent(arguments: Namespace) -> bool:
    """Fit the power that takes one similarity matrix to the other."""
    with as_options():
        common = checked(Options, chosen(arguments, MATRIX_KEYS))
    matrices = []
    for side in ("behavioural", "neural"):
        file, own = getattr(arguments, side), _own_keys(arguments, side)
        with as_options(role=side):
            matrices.append(analysis.load_similarity(file, **common | own))
    rename = _once(arguments.rename, "--rename")
    with as_options():
        fit = analysis.fit_exponent(*matrices, rename=rename, seed=arguments.seed)
    name = f"{_folder_name(arguments.behavioural)}-against-{_folder_name(arguments.neural)}"
    return _deliver(arguments, name, fit)


def _sources(arguments: Namespace, kind: str) -> list[tuple[Path, dict[str, str]]]:
    """Each file of judgements with its column. A single file or column serves all of the others."""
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


def _own_keys(arguments: Namespace, role: str) -> dict[str, Any]:
    """The keys for reading the files of one role. Each mention of a list key adds an entry."""
    lists: dict[str, list[str]] = {}
    single = []
    for word, value in getattr(arguments, f"{role}_key"):
        if (name := word.replace("-", "_")) not in MATRIX_KEYS:
            raise InputError(f"--{role}-key: {word!r} is not known. {suggest(name, MATRIX_KEYS)}")
        if isinstance(MATRIX_KEYS[name].default, tuple):
            lists.setdefault(name, []).append(value)
        else:
            single.append((name, value))
    return {**lists, **_once(single, f"--{role}-key")}


def _once(pairs: Iterable[tuple[str, str]], option: str) -> dict[str, str]:
    """An option's pairs as a mapping, unless one name has two values."""
    found: dict[str, str] = {}
    for name, value in pairs:
        if (first := found.setdefault(name, value)) != value:
            raise InputError(f"{option} gives {name!r} both {first!r} and {value!r}. Keep one.")
    return found


def _folder_name(file: Path) -> str:
    """As `animals-csv`. Nothing in a sweep's folder has a hyphen, even if it is called analyses."""
    parts = (file.stem, file.suffix[1:9] or "table")
    safe = (re.sub(r"[^\w-]+", "_", part).encode()[:80].decode(errors="ignore") for part in parts)
    return "-".join(safe)


def _deliver(
    arguments: Namespace, name: str, result: Analysis | ExponentFit, *comparisons: Comparison
) -> bool:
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
        record = analysis.to_record(result, comparisons) | {"report": report and str(report)}
        print(json.dumps(record, allow_nan=False))
        return True
    width = min(max(shutil.get_terminal_size((100, 0)).columns, 72), 120)
    text = analysis.describe(result, comparisons, width=width)
    if report:
        text += f"\n\nReport, with figures: {printable(str(report))}"
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return True
