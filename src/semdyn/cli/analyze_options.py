"""The options of `analyze` and `exponent`, and their errors in the command line's words."""

import argparse
import shlex
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from semdyn.analysis.loading import TRAINING_KEYS, UNUSED_KEYS, AnalysisKeys
from semdyn.data.from_file import FromFile
from semdyn.data.reading import Options
from semdyn.errors import InputError, Mention
from semdyn.keys import declared
from semdyn.sweep.values import Reader
from semdyn.wording import printable

Keys = Mapping[str, Field[Any]]
TABLE_KEYS: Keys = {
    name: entry
    for name, entry in declared(FromFile).items()
    if name not in ("path", *TRAINING_KEYS)
}
MATRIX_KEYS: Keys = {
    name: entry for name, entry in declared(Options).items() if name not in UNUSED_KEYS
}
JUDGEMENTS = {
    "typicality": "ratings of one category's members",
    "acquisition": "ages of acquisition",
    "similarity": "similarities between pairs of items",
}


def option(key: str) -> str:
    """Return the command-line option for a key."""
    return f"--{key.replace('_', '-')}"


def given_keys(arguments: Namespace, keys: Keys) -> dict[str, Any]:
    """Return the values, still as text, of those `keys` that the command line gives."""
    return {name: getattr(arguments, name) for name in keys if hasattr(arguments, name)}


def _add_keys(group: _ArgumentGroup, keys: Keys) -> None:
    """Add an option for each key, with the form and the help that its declaration implies."""
    for name, entry in keys.items():
        kinds = Reader.of(entry).kinds
        text = entry.metadata["doc"].replace("`", "").rstrip(".")
        words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
        if entry.default not in (None, ()):
            text += f" (default: {str(entry.default).lower()})"
        form: dict[str, Any] = {"metavar": {int: "N", float: "X"}.get(kinds[0], "TEXT")}
        if bool in kinds:
            form = {"action": argparse.BooleanOptionalAction}
        elif isinstance(entry.default, tuple):
            form |= {"action": "extend", "nargs": "+"}
        elif words:
            form = {"metavar": f"{{{','.join(words)}}}"}
        text = f"{text[0].lower()}{text[1:]}".replace("%", "%%")
        group.add_argument(option(name), default=argparse.SUPPRESS, help=text, **form)


def _pair(text: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not (left and equals and right):
        raise argparse.ArgumentTypeError(f"give two parts joined by =, not {text!r}")
    return left, right


def _add_pairs(group: _ArgumentGroup, name: str, form: str, text: str) -> None:
    group.add_argument(name, type=_pair, action="append", default=[], metavar=form, help=text)


def _add_output(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print only JSON")
    text = "the report gets a folder in DIR/analyses (default: results)"
    group.add_argument("--results", type=Path, default=Path("results"), metavar="DIR", help=text)
    where = group.add_mutually_exclusive_group()
    where.add_argument("--to", type=Path, metavar="DIR", help="write the report in this folder")
    where.add_argument("--no-report", action="store_true", help="write nothing")


def _add_analyze(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.add_argument("file", type=Path, metavar="FILE", help="a table of items × features")
    _add_output(parser)
    _add_keys(parser.add_argument_group("the analysis"), declared(AnalysisKeys))
    people = parser.add_argument_group("against people")
    for kind, what in JUDGEMENTS.items():
        many: dict[str, Any] = {"action": "append", "default": []}
        text = f"{what}; repeat it for more files"
        people.add_argument(f"--{kind}", **many, type=Path, metavar="FILE", help=text)
        if kind != "similarity":
            text = "their column, or one for each file (default: the only one, or mean)"
            people.add_argument(f"--{kind}-column", **many, metavar="NAME", help=text)
        _add_pairs(people, f"--{kind}-key", "KEY=VALUE", "how to read that file, as in sheet=2")
    _add_pairs(people, "--rename", "OLD=NEW", "take the rated item OLD for the table's NEW")
    _add_keys(parser.add_argument_group("reading the table"), TABLE_KEYS)


def _add_exponent(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s BEHAVIOURAL NEURAL [options]"
    for side, what in (("behavioural", "people's judgements"), ("neural", "activity patterns")):
        parser.add_argument(side, type=Path, metavar=side.upper(), help=f"similarities of {what}")
    _add_output(parser)
    test = parser.add_argument_group("the test")
    test.add_argument("--seed", default=0, metavar="N", help="seeds the bootstrap (default: 0)")
    _add_pairs(test, "--rename", "OLD=NEW", "take the behavioural item OLD for the neural NEW")
    one = parser.add_argument_group("reading one file")
    for side in ("behavioural", "neural"):
        _add_pairs(one, f"--{side}-key", "KEY=VALUE", "a key from below, as in layout=long")
    _add_keys(parser.add_argument_group("reading both files"), MATRIX_KEYS)


ADD_OPTIONS = {"analyze": _add_analyze, "exponent": _add_exponent}


@contextmanager
def as_options(*, role: str = "") -> Iterator[None]:
    """Reword any `InputError` so that it names command-line options in place of sweep keys.

    `role` is set while a file other than the table is read. With `similarity`, for example, the key
    `sheet` becomes `--similarity-key sheet=…`.
    """

    def spell(mention: Mention) -> str:
        key = mention.key
        value = shlex.quote(mention.value) if mention.value else ""
        if role:
            return f"--{role}-key {key}={value or '…'}"
        if key == "header" and value:
            return "--no-header" if value == "false" else "--header"
        return f"{option(key)} {value}".rstrip()

    try:
        yield
    except InputError as error:
        if not role:
            prefix = f"{option(error.key)}: " if error.key and error.key != "path" else ""
        elif error.key in MATRIX_KEYS:
            prefix = f"--{role}-key {error.key}: "
        else:
            prefix = f"--{role}-column: " if error.key == "column" else ""
        lines = (prefix + error.message.spelled(spell)).split("\n")
        raise InputError("\n".join(map(printable, lines))) from None
