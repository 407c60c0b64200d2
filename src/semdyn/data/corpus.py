"""The model `corpus`: how much more often than by chance words occur together in a text."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.model import Model
from semdyn.data.modes import FULL_SVD_LIMIT, LEADING_MODES, RESOLUTION, ExpectedModes, signed
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import declared, given, key

if TYPE_CHECKING:
    from scipy.sparse import coo_array

# Counting holds a word in 16 bits, and the counts of a block in 32.
MAX_VOCABULARY, MAX_WINDOW = 30_000, 100
_COUNTING_KEYS = ("path", "vocabulary", "window", "omit_words", "document_break", "encoding")


@dataclass(frozen=True, kw_only=True)
class Corpus(Model):
    """The symmetric table M = 2(P − Q)/(P + Q) of a text's most frequent words.

    P is the distribution of pairs of nearby words, and Q the product of its margins. `settle`
    counts the pairs, and jobs get only those counts.
    """

    name = "corpus"
    sampled = False

    path: str | None = key(None, "A text file, or a folder of them, each of which is a document.")
    vocabulary: int = key(
        1000, "How many of the most frequent words are kept.", ge=2, le=MAX_VOCABULARY
    )
    window: int = key(16, "The greatest distance at which words are paired.", ge=1, le=MAX_WINDOW)
    weighted: bool = key(False, "Whether each entry's loss is weighted by P + Q, with a mean of 1.")
    omit_words: tuple[str, ...] = key((), "Words and markers to drop, such as `[the, <unk>]`.")
    document_break: str | None = key(
        None, "A regular expression. Each match ends a document, and is dropped: `$` for each line."
    )
    encoding: str = key("utf-8-sig", "The encoding of text files, such as cp1252 or utf-16.")

    def settle(self, folder: Path) -> Self:
        """Count the text. The id then depends on the counts, and not on the files' names."""
        if not self.path and self.attachment:
            return super().settle(folder)
        if not self.path:
            raise InputError("the model `corpus` needs a text file, or a folder.", key="path")
        from semdyn.data.reading.formats import resolve
        from semdyn.data.reading.word_pairs import Text, count_pairs

        path = resolve(self.path, folder)
        text = Text.at(path, self.encoding, self.omit_words, self.document_break)
        counts = count_pairs(text, self.vocabulary, self.window)
        defaults = {name: declared(self)[name].default for name in _COUNTING_KEYS}
        return replace(self, attachment=counts, **defaults).settle(folder)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.attachment["words"]), len(self.attachment["words"])

    @cached_property
    def _template(self) -> Table:
        words, empty = tuple(self.attachment["words"].tolist()), np.empty((0, 0))
        return Table(empty, words, words, entry_weights=empty if self.weighted else None)

    def draw(self, rng: np.random.Generator) -> Table:
        pairs, margin = self._probabilities()
        values = pairs.toarray()
        total = np.outer(margin, margin)
        total += values
        # M = 4P/(P + Q) − 2, in place because it may be large. It is 0 for a word without pairs.
        paired = total > 0
        np.divide(values, total, out=values, where=paired)
        values *= 4
        np.subtract(values, 2, out=values, where=paired)
        total *= total.size / 2
        return replace(
            self._template, values=values, entry_weights=total if self.weighted else None
        )

    def _probabilities(self) -> "tuple[coo_array[np.float64], Array]":
        """Return P, which is sparse, and its margin."""
        from scipy import sparse

        parts = self.attachment
        upper = sparse.csr_array(
            (parts["counts"], parts["columns"], parts["row_starts"]), self.shape
        )
        counts = upper + sparse.triu(upper, 1, format="csr").T
        total = counts.sum()
        return sparse.coo_array(counts / total), counts.sum(axis=1) / total

    @property
    def planned_from_a_table(self) -> bool:
        """Whether other keys change M, so that planning cannot use its sparse form."""
        return bool(given(self).keys() - {"weighted"}) or self.has_frequencies

    @cached_property
    def _modes(self) -> ExpectedModes:
        """Find M's eigenvalues of largest size. It is a sparse matrix, less 2 in every entry."""
        if self.planned_from_a_table:
            return super()._modes
        from scipy.sparse.linalg import aslinearoperator, eigsh

        (pairs, margin), size = self._probabilities(), self.shape[0]
        totals = pairs.data + margin[pairs.row] * margin[pairs.col]
        pairs.data = 4 * pairs.data / totals
        paired = 1.0 * (margin[:, None] > 0)
        if size <= FULL_SVD_LIMIT:
            eigenvalues, vectors = np.linalg.eigh(pairs.toarray() - 2 * paired @ paired.T)
        else:
            constant = aslinearoperator(2 * paired) @ aslinearoperator(paired.T)
            start = np.random.default_rng(0).standard_normal(size)
            table = aslinearoperator(pairs.tocsr()) - constant
            eigenvalues, vectors = eigsh(table, LEADING_MODES, v0=start)
        sizes = np.abs(eigenvalues)
        order = np.argsort(-sizes)[: np.count_nonzero(sizes > RESOLUTION * sizes.max())]
        missing = size - len(order) if size > FULL_SVD_LIMIT and len(order) == LEADING_MODES else 0
        spectrum = np.pad(sizes[order], (0, missing), mode="edge") if missing else sizes[order]
        heaviest = max(totals.max(), margin.max() ** 2) * size**2 / 2 if self.weighted else 1
        gains = np.ones(len(spectrum))
        return ExpectedModes(spectrum, signed(vectors[:, order]), gains, float(heaviest))
