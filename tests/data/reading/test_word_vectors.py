"""Word vectors in the forms of word2vec, fastText and GloVe."""

import numpy as np
import pytest

from semdyn.errors import InputError

# Tokens of real vocabularies, which a reader of CSV would take for quotes, comments or numbers.
WORDS = ("#", ",", '"', "the", "The", '"we', 'said"', "1,000", "nan", ".\u00a0.", "猫", "total")
NAMES = tuple(word.replace("\u00a0", " ") for word in WORDS)
VALUES = np.random.default_rng(0).standard_normal((len(WORDS), 5)).astype("<f4")
COUNTS = f"{len(WORDS)} 5\n"
GLOVE = "".join(
    f"{word} {' '.join(map(repr, row.tolist()))}\n" for word, row in zip(WORDS, VALUES, strict=True)
)


def binary(end=b"\n"):
    pairs = zip(WORDS, VALUES, strict=True)
    return COUNTS.encode() + b"".join(f"{w} ".encode() + row.tobytes() + end for w, row in pairs)


@pytest.mark.parametrize(
    ("content", "file", "keys"),
    [
        (COUNTS + GLOVE.replace("\n", " \n"), "fasttext.vec", {}),
        (COUNTS + GLOVE, "word2vec.txt", {"header": False}),
        (COUNTS + GLOVE, "word2vec.txt", {"skip_rows": 1}),
        ("\ufeff" + (COUNTS + GLOVE + "\n").replace("\n", "\r\n"), "windows.vec", {}),
        (COUNTS + GLOVE, "word2vec.txt", {"layout": "vectors"}),
        (GLOVE, "glove.txt", {"layout": "vectors"}),
        (GLOVE.replace(" ", "\t"), "glove.tsv", {"layout": "vectors"}),
        (binary(), "word2vec.bin", {}),
        (binary(end=b""), "gensim.bin", {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_form_gives_the_vectors(read, content, file, keys):
    table = read(content, file, **keys)
    assert (table.item_names, table.feature_names) == (NAMES, None)
    assert table.values.tolist() == VALUES.tolist()
    part = read(content, file, keep_items=("猫", "The"), keep_features=("2-3",), **keys)
    assert (part.item_names, part.values.tolist()) == (("The", "猫"), VALUES[[4, 10], 1:3].tolist())


def test_only_the_chosen_words_are_read(read):
    content = "3 2\ncat 1 2\nnew york 3 4\ndog 5 6\n"
    assert read(content, keep_items=("cat", "dog")).values.tolist() == [[1, 2], [5, 6]]
    with pytest.raises(InputError, match="line 3: a word and 2 numbers"):
        read(content)


def test_two_whole_numbers_can_be_a_row(read):
    assert read("2 1\n3 4\n5 6\n", header=False).values.tolist() == [[2, 1], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("content", "file", "message"),
    [
        (COUNTS + GLOVE + "owl 1 2 3 4 5\n", "t.vec", "announces 12 words, but has 13"),
        ("cat 1 2\ndog 3 oops\n", "t.txt", "line 2, column 3: 'oops' is not a number"),
        ("cat 1 2\ndog 3 nan\n", "t.txt", "line 2, number 2: the value is missing"),
        ("cat,1,2\n", "t.csv", "holds no word vectors"),
        ("", "t.txt", "holds no word vectors"),
        (binary()[:-3], "t.bin", "cut short"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fasttext.bin", "not in word2vec's binary form"),
    ],
    ids=range(7),
)
def test_refusals(read, content, file, message):
    with pytest.raises(InputError, match=message):
        read(content, file, layout="vectors")
