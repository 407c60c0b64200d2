"""Times `model: corpus` on one core: `python benchmarks/corpus.py`.

The text has 10⁷ words, drawn independently from 200,000 by Zipf's law, which makes more distinct
pairs than real text does. One word in a hundred has an accent. Counting includes reading the file.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from common import figure, print_table, processor, timed, use_one_core

use_one_core()

import numpy as np  # noqa: E402

from semdyn.data.corpus import Corpus  # noqa: E402

WORDS, DISTINCT, LINE = 10**7, 200_000, 100
VOCABULARIES = (2000, 10_000)
TARGET_SECONDS = 15


def write_text(path: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    letters = rng.integers(ord("a"), ord("z") + 1, (DISTINCT, 8), dtype=np.uint32)
    letters[50::100, 1] = ord("é")
    letters[np.arange(8) >= np.log2(np.arange(DISTINCT) + 64)[:, None] - 4] = 0  # 2 to 8 letters
    words = letters.view("U8")[:, 0].astype(object)
    frequencies = 1 / np.arange(1, DISTINCT + 1)
    drawn = rng.choice(DISTINCT, (WORDS // LINE, LINE), p=frequencies / frequencies.sum())
    with path.open("w", encoding="utf-8") as file:
        file.writelines(" ".join(words[line]).capitalize() + ".\n" for line in drawn)


def row(folder: Path, vocabulary: int) -> list[str]:
    write_text(folder / "text.txt", seed=vocabulary)  # a new text, of which nothing is cached
    seconds, model = timed(lambda: Corpus(path="text.txt", vocabulary=vocabulary).settle(folder))
    pairs = len(model.attachment["counts"])
    return [f"{vocabulary:,}", f"{pairs:,}", figure(seconds), figure(seconds / TARGET_SECONDS)]


def rows() -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        for vocabulary in VOCABULARIES:
            yield row(Path(folder), vocabulary)


if __name__ == "__main__":
    print(processor())
    print_table(["vocabulary", "distinct pairs", "counting, s", f"of {TARGET_SECONDS} s"], rows())
