"""Which columns of a long file hold the items, the features and the values."""

import re

from semdyn.data.reading.frame import Frame
from semdyn.data.reading.numbers import is_value
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.errors import InputError

_SAMPLE = 200
_BOOKKEEPING = re.compile(r"(?<![a-z])id(?![a-z])|participant|subject|respondent|rater|trial|rank")


def long_columns(frame: Frame, options: Options) -> tuple[int, int, int | None]:
    """The three columns; None where each row counts as 1. Any not chosen must be beyond doubt."""
    counted = (options.value_column or "").lower() == NO_COLUMN
    counted &= options.value_column not in frame.headings
    keys = ["item_column", "feature_column", *([] if counted else ["value_column"])]
    chosen = {
        key: frame.column(word, key) for key in keys if (word := getattr(options, key)) is not None
    }
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{', '.join(chosen)} must be different columns.", key=list(chosen)[-1])
    free = [int(column) for column in frame.columns if column not in chosen.values()]
    names_chosen = "item_column" in chosen and "feature_column" in chosen
    for column in list(free):
        if (key := f"{frame.headings[column].lower()}_column") in keys and key not in chosen:
            chosen[key] = column
            free.remove(column)

    unknown = [key for key in keys if key not in chosen]
    if unknown == ["value_column"] and (names_chosen or len(free) > 1):
        return chosen[keys[0]], chosen[keys[1]], _value_column(frame, free, chosen, options)
    if unknown:
        fits = len(unknown) - ("value_column" in unknown) <= len(free) <= len(unknown)
        guessed = dict(zip(unknown, free, strict=False))
        fits &= not options.header or all(frame.headings[column] for column in free)
        # Their order tells items from features only in a file that has its values last.
        if len(unknown) == 2 and free and "value_column" in chosen:
            fits &= chosen["value_column"] > free[-1]
        if not fits or any(_has_fractions(frame, guessed[k]) for k in keys[:2] if k in guessed):
            raise InputError(
                f"{frame.cells.source} has the columns {_listed(frame, list(frame.columns))}. "
                "A long file needs one of items and one of features: set item_column and "
                "feature_column.",
                key=unknown[0],
            )
        chosen |= guessed
    return chosen[keys[0]], chosen[keys[1]], chosen.get("value_column")


def _value_column(
    frame: Frame, free: list[int], chosen: dict[str, int], options: Options
) -> int | None:
    """The third of three columns if it holds values; None if no column could hold any but 1."""
    candidates = [column for column in free if _holds_values(frame, column, options)]
    if not candidates:
        return None
    last = len(free) == 1 and free[0] > max(chosen.values())
    if last and not _BOOKKEEPING.search(frame.headings[free[0]].lower()):
        return free[0]
    raise InputError(
        f"{frame.cells.source} may have values under {_listed(frame, candidates)}. Name the "
        f"column of values, or set value_column: {NO_COLUMN} to count each row as 1.",
        key="value_column",
    )


def _distinct(frame: Frame, column: int) -> set[str]:
    texts = frame.cells.column(column, frame.rows).unique()[:_SAMPLE].to_pylist()
    return {text.lower() for text in texts}


def _holds_values(frame: Frame, column: int, options: Options) -> bool:
    texts = _distinct(frame, column)
    if texts <= {"1", "1.0", "true", "yes"}:
        return False
    ticks = "" in texts and len(texts) == 2
    return ticks or bool(options.recode) or any(map(is_value, filter(None, texts)))


def _has_fractions(frame: Frame, column: int) -> bool:
    texts = _distinct(frame, column)
    return all(map(is_value, texts)) and any(re.search(r"\d[.,]\d", text) for text in texts)


def _listed(frame: Frame, columns: list[int]) -> str:
    return ", ".join(map(frame.label, columns[:8])) + (", …" if len(columns) > 8 else "")
