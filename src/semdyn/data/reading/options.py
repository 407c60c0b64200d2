"""The keys that say how to read a table's file and its side files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

from semdyn.errors import InputError, Mention, keyed
from semdyn.keys import given, key

# As the value of `item_column`, `feature_column` or `value_column`: the file has no such column.
NO_COLUMN = "none"


class SideFile(str):
    """The path of a side file together with the keys that say how to read it.

    A side file gives the names, frequencies or groups of a table's items. This value is a string
    that spells the mapping, so it can label an axis as a bare path does.

    Args:
        entries: `path`, and keys such as `sheet`, `item_column` or `value_column`.

    Attributes:
        entries: That mapping.

    Example:
        >>> SideFile({"path": "kinds.csv", "group_columns": ("realm", "kind")})
        '{path: kinds.csv, group_columns: [realm, kind]}'
    """

    entries: dict[str, Any]

    def __new__(cls, entries: Mapping[str, Any]) -> Self:
        text = ", ".join(f"{name}: {_spelled(value)}" for name, value in entries.items())
        self = super().__new__(cls, f"{{{text}}}")
        self.entries = dict(entries)
        return self

    def __getnewargs__(self) -> tuple[Any]:
        return (self.entries,)


def entries_of(file: str | Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a side file's keys, whether it is given as a mapping or as a bare path."""
    if isinstance(file, SideFile):
        return file.entries
    return file if isinstance(file, Mapping) else {"path": file}


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    return repr(text) if set(text) & set(",:#[]{}") else text


@dataclass(frozen=True, kw_only=True)
class CellKeys:
    """The keys that say how to find the cells in a text file or a workbook, whatever they hold."""

    header: bool = key(True, "Whether the first row names the columns; false for bare numbers.")
    sheet: str | None = key(None, "The sheet of a workbook, by name or position.")
    separator: str | None = key(
        None, "`comma`, `semicolon`, `tab`, `space` or one character (default: as the file shows)."
    )
    quotes: Literal["auto", "enclose", "text"] = key(
        "auto",
        "Whether double quotes enclose cells, or are plain text. With `auto` they enclose cells, "
        "but a cell that seems to swallow rows is refused.",
    )
    decimal: Literal["point", "comma"] | None = key(
        None, "The decimal mark, needed where numbers such as 1,234 leave it open."
    )
    encoding: str = key("utf-8-sig", "The encoding of text files, such as cp1252 or utf-16.")
    skip_rows: int | None = key(
        None, "Lines above the table (default: those that look like a title).", ge=0
    )
    skip_footer: int = key(0, "Rows of notes below the table, not counting empty ones.", ge=0)


@dataclass(frozen=True, kw_only=True)
class Options(CellKeys):
    """The keys that say how to read a file. They are also the keys of the data model `table`.

    The arguments are the keys, by keyword; the reference of keys describes each. Columns,
    items and features go by name, or else by position from 1.

    Example:
        >>> Options(layout="long", value_column="rating", omit_items=("oak", "1-3")).layout
        'long'
    """

    layout: Literal["wide", "transposed", "long", "vectors"] = key(
        "wide",
        "Each row of the file is an item, a feature, an (item, feature) pair, or a word vector.",
    )
    item_column: str | None = key(
        None, "The column of item names, by name or position (default: the first), or `none`."
    )
    feature_column: str | None = key(
        None, "The column of feature names in a long or transposed file, by name or position."
    )
    value_column: str | None = key(
        None,
        "The column of frequencies, of ratings, or of a long file's values; "
        "`none` counts each row of a long file as 1.",
    )
    duplicates: Literal["error", "sum", "mean", "max", "keep"] = key(
        "error", "Refuse or merge repeated pairs and names; `keep` numbers repeated names."
    )
    spellings: Literal["error", "merge", "keep"] = key(
        "error", "Refuse, merge or keep apart a long file's names that differ as Dog and dog do."
    )
    missing: Literal["error", "zero", "mean", "mask"] = key(
        "error",
        "Refuse blanks, NaN and Inf, fill them with 0 or with the feature's mean, or, in a sweep, "
        "`mask` them out of the loss.",
    )

    variable: str | None = key(
        None, "The matrix in a MATLAB, .npz or netCDF file, such as `data` or `study.ratings`."
    )
    recode: tuple[str, ...] = key(
        (), "What codes in the cells stand for, such as `x=1`, `absent=0` or `-999=missing`."
    )

    item_names_from: str | SideFile | None = key(
        None,
        "A file with one item name per line, or a variable beside the matrix, or a mapping such "
        "as `{path: items.csv, item_column: Name}`.",
    )
    feature_names_from: str | SideFile | None = key(
        None, "The features' names, in any form that `item_names_from` takes."
    )
    input_columns: tuple[str, ...] = key(
        (), "The columns of a pattern file that are inputs, such as `1-12`. The rest are targets."
    )
    context_columns: tuple[str, ...] = key(
        (), "Those of `input_columns` that enter at the second hidden layer, such as `9-12`."
    )
    input_names_from: tuple[str | SideFile, ...] = key(
        (), "Files that together name the inputs. A pattern is then named by its active inputs."
    )

    omit_columns: tuple[str, ...] = key(
        (), "Columns of the file that are no part of the table: names, positions or ranges."
    )
    keep_items: tuple[str, ...] = key((), "Use only these items: names, positions or ranges.")
    omit_items: tuple[str, ...] = key((), "Leave out these items.")
    keep_features: tuple[str, ...] = key((), "Use only these features: names, positions or ranges.")
    omit_features: tuple[str, ...] = key((), "Leave out these features.")
    binarize_above: float | None = key(None, "Turn values above this into 1 and the rest into 0.")

    content: Literal["features", "similarity"] = key(
        "features", "Whether the file holds features, or similarities between pairs of items."
    )
    self_similarity: float | None = key(
        None, "Each item's similarity to itself, in place of the file's diagonal.", gt=0
    )
    asymmetric: Literal["error", "mean"] = key(
        "error", "Refuse similarities that depend on the order of a pair, or average the two."
    )
    indefinite: Literal["error", "clip"] = key(
        "error", "Refuse similarities with negative eigenvalues, or set those to 0."
    )


_SIMILARITY_ONLY = ("self_similarity", "asymmetric", "indefinite")
_FEATURES_ONLY = (
    "keep_features",
    "omit_features",
    "feature_names_from",
    "input_columns",
    "binarize_above",
)
# The keys that apply only to some layouts.
LAYOUTS = {
    "item_column": ("wide", "long"),
    "feature_column": ("long", "transposed"),
    "value_column": ("long",),
    "spellings": ("long",),
    "input_columns": ("wide",),
    "item_names_from": ("wide", "transposed", "vectors"),
    "feature_names_from": ("wide", "transposed", "vectors"),
    "omit_columns": ("wide", "transposed", "long"),
    "skip_footer": ("wide", "transposed", "long"),
}


def check_options(options: Options) -> None:
    """Refuse keys that would have no effect: they show that the file is misunderstood."""
    for name in given(options):
        if name in LAYOUTS and options.layout not in LAYOUTS[name]:
            first, *others = LAYOUTS[name]
            raise InputError(
                keyed("has no meaning with `layout: {it}`. ", it=options.layout)
                + keyed("Set `layout: {first}`", first=first)
                + "".join(f" or {layout}" for layout in others)
                + ", or remove it.",
                key=name,
            )
        if name in _SIMILARITY_ONLY and options.content != "similarity":
            raise InputError(keyed("needs `content: similarity`."), key=name)
        if name in _FEATURES_ONLY and options.content != "features":
            raise InputError(keyed("has no meaning with `content: similarity`."), key=name)
        if name in ("input_names_from", "context_columns") and not options.input_columns:
            raise InputError(keyed("needs `input_columns`."), key=name)
    if options.missing == "mask" and options.content == "similarity":
        message = keyed("features are made from whole similarities. Set `missing: zero` or mean.")
        raise InputError(message, key="missing")


@dataclass(frozen=True, kw_only=True)
class SideKeys(Options):
    """The keys of a side file, which gives the frequencies, groups or names of a table's items."""

    path: str = key("", "The file, relative to the sweep file.")
    group_columns: tuple[str, ...] = key((), "The columns of labels, broad to fine.")


# The keys that have a meaning for any side file, and those that have one for some.
_ANY_SIDE_FILE = (
    *("path", "sheet", "separator", "quotes", "encoding"),
    *("header", "skip_rows", "skip_footer", "item_column"),
)
_BY_NAME = ("omit_columns", "spellings")
_SIDE_FILES = {
    "frequency_from": (*_BY_NAME, "value_column", "decimal", "recode", "duplicates", "missing"),
    "groups_from": (*_BY_NAME, "group_columns"),
    "against": (
        *(*_BY_NAME, "layout", "feature_column", "value_column", "decimal", "recode", "variable"),
        *("duplicates", "item_names_from", "keep_items", "omit_items", "content"),
        *_SIMILARITY_ONLY,
    ),
}


@contextmanager
def side_keys(file: str | Mapping[str, Any], key: str, **defaults: Any) -> Iterator[SideKeys]:
    """Yield the keys of the side file under `key`, for a block that reads it.

    An error in the block is blamed on `key`. If it advises a key, it also shows that this belongs
    in the side file's mapping: beside the table's own keys it would not apply.
    """
    entries = entries_of(file)
    known = (*_ANY_SIDE_FILE, *_SIDE_FILES.get(key, ()))
    for name in entries:
        if name not in known:
            fault = f"{name} has no meaning for this file. Its keys are {', '.join(known)}."
            raise InputError(fault, key=key)
    try:
        yield SideKeys(**{**defaults, **entries})
    except InputError as error:
        message = str(error.message)
        advice = [p for p in error.message.parts if isinstance(p, Mention) and p.key in known]
        if advice and advice[0].key not in entries:
            first = advice[0]
            one_choice = first.value and [part.key for part in advice].count(first.key) == 1
            entry = first if one_choice else Mention(first.key, "…")
            example = f"{SideFile(entries).removesuffix('}')}, {entry}}}"
            message += " This file's keys go with its path, as in "
            message += keyed("`{key}: {example}`.", key=key, example=example)
        raise InputError(message, key=key) from None
