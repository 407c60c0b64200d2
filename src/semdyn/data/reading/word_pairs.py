"""Running text: its words, and how often they occur near each other.

The text is read once, a block at a time, and only a number for each word is kept. Pairs are counted
from those numbers, so another vocabulary or window does not read the text again.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from tqdm import tqdm

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_memory
from semdyn.data.reading.formats import (
    MATRICES,
    PACKED,
    PARQUET,
    UNSUPPORTED,
    WORKBOOKS,
    check_file,
)
from semdyn.data.reading.text import open_text
from semdyn.errors import InputError, keyed

MAX_TEXT_BYTES = 2 * 10**9  # about 350 million words of English
# The characters that are read at once, and the pairs that are counted at once.
BLOCK_CHARACTERS, BLOCK_PAIRS = 2**22, 2**24
# Peak bytes of memory for each byte of text, and for each distinct pair of words.
TEXT_BYTES, PAIR_BYTES = 3, 48
_NOT_PLAIN_TEXT = {
    *(".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".html", ".htm", ".xml", ".jsonl"),
    *(*MATRICES, *PARQUET, *UNSUPPORTED, *WORKBOOKS),
}
# A soft hyphen, the joiners and a byte order mark, none of which ends a word.
_INVISIBLE = "\u00ad\u200c\u200d\u2060\ufeff"
# This stands between documents. No text has it once the invisible characters are gone.
_BREAK = "\ufeff"
_WIDE = "utf-32-le"  # four bytes for every character


@dataclass(frozen=True)
class Text:
    """Files of text, and how to read them. Two that are equal have the same words."""

    digest: bytes  # of the files' content
    encoding: str
    omit_words: tuple[str, ...]
    document_break: str | None
    files: tuple[Path, ...] = field(compare=False)

    @classmethod
    def at(
        cls, path: Path, encoding: str, omit_words: Iterable[str], document_break: str | None
    ) -> Self:
        """Find a file, or the files in a folder. Refuse too much text before reading any."""
        files = _files_in(path) if path.is_dir() else [path]
        for file in files:
            _check_plain_text(file)
        size = sum(file.stat().st_size for file in files)
        cause = f"{path.name} holds {size / 1e9:,.1f} GB of text"
        if size > MAX_TEXT_BYTES:
            limit = f"the limit is {MAX_TEXT_BYTES / 1e9:g}"
            raise InputError(f"{cause}, and {limit}. {USE_LESS_DATA}", key="path")
        check_memory(TEXT_BYTES * size, cause, USE_LESS_DATA)
        digest = hashlib.sha256()
        for file in files:
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        omitted = tuple(sorted({_normalise(word) for word in omit_words}))
        return cls(digest.digest(), encoding, omitted, document_break, tuple(files))


def _files_in(folder: Path) -> list[Path]:
    """List the files at any depth, apart from hidden ones and an editor's backups."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not (file.is_dir() or file.name.endswith("~"))
    ]
    if not files:
        raise InputError(f"the folder {folder} holds no files. Add some text.", key="path")
    return files


def _check_plain_text(file: Path) -> None:
    check_file(file)
    suffix = file.suffix.lower()
    if suffix in _NOT_PLAIN_TEXT:
        fix = "Unpack it" if suffix in PACKED else "Save it as .txt"
        raise InputError(f"{file} is not plain text. {fix}, or leave it out.", key="path")


class _Words(NamedTuple):
    distinct: list[str]
    blocks: list[Array]  # the whole text, as indices into `distinct`, with −1 between documents


@lru_cache(maxsize=1)
def _read_words(text: Text) -> _Words:
    breaks, markers = _break_pattern(text.document_break), _marker_pattern(text.omit_words)
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    blocks, end = [], _BREAK.encode(_WIDE)
    with _progress("reading text", sum(file.stat().st_size for file in text.files)) as bar:
        for file in text.files:
            for block in _blocks(file, text.encoding, bar):
                clean = _BREAK.join(map(_normalise, _split_at(breaks, block)))
                words, order = _split_words(markers.sub(" ", clean) if markers else clean)
                found = [-1 if word[:4] == end else numbers[word] for word in words]
                blocks.append(np.array(found, np.int32)[order])
            blocks.append(np.array([-1], np.int32))
    return _Words([word.decode(_WIDE) for word in numbers], blocks)


def _split_words(text: str) -> tuple[list[bytes], Array]:
    """Return a text's distinct words in UTF-32, and the whole text as indices into them.

    A word is a run of characters of one `_kind`. Arrow finds the distinct runs where they lie, so
    only those become Python objects.
    """
    codes = np.frombuffer(text.encode(_WIDE), "<u4")
    occurs = np.bincount(codes)
    kind_of = np.zeros(len(occurs), np.int8)
    kind_of[occurs > 0] = [_kind(chr(code)) for code in np.flatnonzero(occurs)]
    kinds = kind_of.take(codes)
    edges = np.flatnonzero(np.diff(kinds, prepend=np.int8(-1), append=np.int8(-1)))
    if not kinds.any():
        return [], np.zeros(0, np.int32)
    buffers = [None, pa.py_buffer(codes.itemsize * edges), pa.py_buffer(codes)]
    runs = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    words = runs.filter(kinds[edges[:-1]] > 0).dictionary_encode()
    return words.dictionary.to_numpy(zero_copy_only=False).tolist(), words.indices.to_numpy()


def _kind(character: str) -> int:
    """Return 1 for a letter or its mark, 2 for a digit, 3 for a document's end, and otherwise 0."""
    if unicodedata.category(character)[0] in "LM":
        return 1
    if character.isdecimal():
        return 2
    return 3 if character == _BREAK else 0


def _blocks(file: Path, encoding: str, bar: "tqdm[Any]") -> Iterator[str]:
    """Yield a file's text in pieces that each end before a line break, or else before a space."""
    with open_text(file, encoding) as stream:
        rest, position = "", 0
        for more in iter(lambda: stream.read(BLOCK_CHARACTERS), ""):
            block = rest + more
            cut = len(block.rpartition("\n")[0].rstrip("\n"))
            if cut == 0:
                cut = block.rfind(" ")
            if cut <= 0 or len(more) < BLOCK_CHARACTERS:
                cut = len(block)
            yield block[:cut]
            rest = block[cut:]
            bar.update(stream.buffer.tell() - position)
            position = stream.buffer.tell()
        if rest:
            yield rest


def _break_pattern(document_break: str | None) -> re.Pattern[str] | None:
    if document_break is None:
        return None
    try:
        return re.compile(document_break, re.MULTILINE)
    except re.error as error:
        fault = f"cannot read this regular expression: {error.msg}."
        fix = "To mean a sign such as ( or * itself, put \\ before it."
        raise InputError(f"{fault} {fix}", key="document_break") from None


def _split_at(pattern: re.Pattern[str] | None, block: str) -> list[str]:
    """Return the text between the matches, without what the pattern's groups capture."""
    return pattern.split(block)[:: pattern.groups + 1] if pattern else [block]


def _marker_pattern(omitted: Iterable[str]) -> re.Pattern[str] | None:
    """Compile a pattern for omitted text that is no single word, such as `<unk>` or `don't`."""
    markers = [text for text in omitted if text and set(map(_kind, text)) != {1}]
    patterns = []
    for marker in sorted(markers, key=len, reverse=True):
        before = r"\b" if marker[:1].isalnum() else ""
        after = r"\b" if marker[-1:].isalnum() else ""
        patterns.append(before + re.escape(marker) + after)
    return re.compile("|".join(patterns)) if patterns else None


def _normalise(text: str) -> str:
    """Return text in lower case, with one spelling of accents, ligatures and wide letters."""
    for character in _INVISIBLE:
        text = text.replace(character, "")
    return unicodedata.normalize("NFKC", text).lower()


@lru_cache(maxsize=16)
def count_pairs(text: Text, vocabulary: int, window: int) -> dict[str, Array]:
    """Count how often the most frequent words occur within `window` words of each other.

    All other words are dropped first. A pair at distance k counts `window` + 1 − k times, in each
    of its two orders, and none spans two documents.

    Returns:
        The `words`, most frequent first, and the upper triangle of their counts as the `counts`,
        `columns` and `row_starts` of a CSR matrix. The counts are whole, so an id can hash them.
    """
    distinct, blocks = _read_words(text)
    numbers = np.concatenate(blocks)
    kept = _most_frequent(distinct, numbers, vocabulary, set(text.omit_words))
    size = len(kept)
    if size < 2:
        raise InputError("the text has fewer than two different words. Give more.", key="path")
    # The place after the last word's is that of a document's end.
    places = np.full(len(distinct) + 1, -1, np.int16)
    places[kept], places[-1] = np.arange(size), size
    ordered = sparse.csr_array((size, size), dtype=np.int64)
    step = BLOCK_PAIRS // window
    sequence = places[numbers]
    sequence = np.append(sequence[sequence >= 0], np.full(window, size, np.int16))
    with _progress("counting pairs", len(sequence) - window) as bar:
        for start in range(0, len(sequence) - window, step):
            part = sequence[start : start + step + window]
            ordered = sparse.csr_array(ordered + _count_following(part, size, window))
            cause, fix = f"the text has {ordered.nnz:,} pairs or more", "Use a smaller vocabulary."
            check_memory(PAIR_BYTES * ordered.nnz, cause, fix, key="vocabulary")
            bar.update(len(part) - window)
    upper = sparse.csr_array(sparse.triu(ordered + ordered.T))
    if not upper.nnz:
        fault = "no document has two words to pair. Give running text, or check "
        raise InputError(fault + keyed("`omit_words` and `document_break`."), key="path")
    upper.sort_indices()
    return {
        "words": np.array([distinct[number] for number in kept]),
        "counts": upper.data.astype(np.int64),
        "columns": upper.indices.astype(np.int32),
        "row_starts": upper.indptr.astype(np.int32),
    }


def _most_frequent(distinct: list[str], numbers: Array, size: int, omitted: set[str]) -> list[int]:
    """Return the numbers of the most frequent words. Ties go in alphabetical order."""
    counts = np.zeros(len(distinct) + 1, np.int64)  # the last counts the ends of documents
    np.add.at(counts, numbers, 1)
    least = np.sort(counts[:-1])[-size - len(omitted) :].min(initial=len(numbers))
    ranked = sorted((-counts[n], distinct[n], int(n)) for n in np.flatnonzero(counts[:-1] >= least))
    return [number for _, word, number in ranked if word not in omitted][:size]


def _count_following(part: Array, size: int, window: int) -> "sparse.csr_array[np.int32]":
    """Count the words that follow each word of `part`, whose last `window` only follow.

    `size` stands for the end of a document, and `part` is short enough for 32 bits to hold any
    count. Sorted by their first word, the windows are the rows of a sparse matrix with repeated
    entries. A product with the identity sums those, and is quicker than sorting them.
    """
    firsts = part[:-window]
    counts = np.bincount(firsts, minlength=size)[:size]
    order = np.argsort(firsts, kind="stable")[: counts.sum()]
    ends = np.append(np.flatnonzero(part == size), len(part))
    room = ends[np.searchsorted(ends, order)] - order - 1  # the words left in the document
    # Row r has the weights of a window with only r words in it.
    weights = np.tri(window + 1, window, -1, np.int32) * np.arange(window, 0, -1, dtype=np.int32)
    row_starts = window * np.cumsum(np.append(0, counts))
    repeated = sparse.csr_array(
        (
            weights.take(np.minimum(room, window), axis=0).ravel(),
            sliding_window_view(part[1:], window)[order].ravel().astype(np.int32),
            row_starts.astype(np.int32),
        ),
        (size, size + 1),
    )
    identity = sparse.eye_array(size + 1, size, dtype=np.int32, format="csr")
    return sparse.csr_array(repeated @ identity)


def _progress(what: str, total: int) -> "tqdm[Any]":
    """Return a progress bar, which appears only on a terminal and after a second."""
    form = "{desc}: {percentage:3.0f}%|{bar}| [{remaining} left]"
    return tqdm(desc=what, total=total, leave=False, delay=1, disable=None, bar_format=form)
