"""The table of a text, against a plain count and the checked spectrum of WikiText-2."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pytest
import realdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import eigsh

import semdyn
from semdyn.data import MODELS, corpus
from semdyn.data.reading import word_pairs
from semdyn.errors import InputError
from semdyn.sweep.expansion import expand

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "The café sells fine crêpes.\nÉlise likes the café, and the crêpes cost 12 francs.\n"


@pytest.fixture
def model_of(tmp_path):
    def model_of(content=TEXT, name="text.txt", **keys):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return MODELS["corpus"](path=name, **keys).settle(tmp_path)

    return model_of


def plain_table(documents, vocabulary, window):
    """The words, M and P + Q, one pair at a time."""
    frequency = Counter(word for document in documents for word in document)
    words = sorted(frequency, key=lambda word: (-frequency[word], word))[:vocabulary]
    counts = np.zeros((len(words), len(words)))
    for document in documents:
        kept = [words.index(word) for word in document if word in words]
        for at, first in enumerate(kept):
            for distance, second in enumerate(kept[at + 1 : at + 1 + window], 1):
                counts[first, second] += window + 1 - distance
    p = (counts + counts.T) / (2 * counts.sum())
    q = np.outer(p.sum(axis=1), p.sum(axis=1))
    return tuple(words), 2 * (p - q) / (p + q), p + q


@pytest.mark.parametrize("seed", range(8))
def test_the_table_equals_a_plain_count_however_the_text_is_cut(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(word_pairs, "BLOCK_CHARACTERS", int(rng.integers(12, 90)))
    monkeypatch.setattr(word_pairs, "BLOCK_PAIRS", int(rng.integers(200, 900)))
    lexicon = ["a", "be", "sea", "naïve", "7", "42", "дом", "हिन्दी", "zoo", "it", "on", "up"]
    documents = [rng.choice(lexicon, size).tolist() for size in (90, 0, 1, 3, 60)]
    gaps = [" ", " ", ", ", "_ ", " <UNK> "] + ["\n"] * (seed % 4 > 1)
    texts = ["".join(word.upper() + rng.choice(gaps) for word in words) for words in documents]
    keys = {"vocabulary": int(rng.integers(3, 14)), "window": int(rng.integers(1, 18))}
    words, values, weights = plain_table(documents, **keys)
    if seed % 2:
        (tmp_path / "text").write_text("\n#doc\n".join(texts), encoding="utf-8")
        keys["document_break"] = "^#(d)oc$"
    else:
        (tmp_path / "text" / "more").mkdir(parents=True)
        (tmp_path / "text" / ".DS_Store").write_bytes(b"\0\1")
        for name, text in zip(["a.txt", "b.txt", "c", "d.md", "more/e.txt"], texts, strict=True):
            (tmp_path / "text" / name).write_text(text, encoding="utf-8")
    keys |= {"path": "text", "omit_words": ("<unk>",), "weighted": True}
    model = MODELS["corpus"](**keys).settle(tmp_path)
    table = model.table(0)
    assert table.item_names == table.feature_names == words
    assert_allclose(table.values, values, atol=1e-14)
    assert_allclose(table.entry_weights, weights / weights.mean(), rtol=1e-14)
    assert_allclose(model.spectrum(), np.linalg.svdvals(values), atol=1e-13)
    assert_allclose(model.input_spectrum()[1], weights.max() / weights.mean())


def test_a_large_vocabulary_is_planned_from_its_leading_modes(model_of, monkeypatch):
    monkeypatch.setattr(corpus, "FULL_SVD_LIMIT", 20)
    monkeypatch.setattr(corpus, "LEADING_MODES", 5)
    model = model_of(" ".join(map(str, np.random.default_rng(0).zipf(1.3, 900))), vocabulary=40)
    _, s, vt = np.linalg.svd(model.table(0).values)
    assert_allclose(model.spectrum(), np.append(s[:5], [s[4]] * 35))
    assert_allclose(np.abs(vt[:5] @ model.analyzers()), np.eye(5), atol=1e-9)
    assert np.isnan(model.spectrum_theory()[5:]).all()


def test_the_spectrum_of_wikitext(tmp_path):
    """The checked values are for the letters a to z, so all others are blanked for them."""
    folder, title = realdata.path("wikitext2"), "^ = [^=].* = $"
    for file in folder.iterdir():
        (tmp_path / file.name).write_text(re.sub(r"[^\0-\x7f]", " ", file.read_text("utf-8")))
    for path, tolerance in (tmp_path, 0.005), (folder, 0.2):
        keys = {"vocabulary": 2000, "omit_words": ("<unk>",), "document_break": title}
        values = MODELS["corpus"](path=str(path), **keys).settle(tmp_path).table(0).values
        ends = eigsh(values, 6, which="BE", v0=np.ones(2000), tol=1e-6)[0]
        assert_allclose(ends[:2:-1], [418.97, 314.19, 303.59], rtol=0, atol=tolerance)
        assert -2712 - tolerance < ends[0] < -2710.5
        assert round(np.mean(values == -2), 2) == 0.70


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (TEXT.encode("utf-8-sig"), {}),
        (TEXT.replace("\n", "\r\n"), {}),
        (TEXT.replace("\n", "\r"), {}),
        (unicodedata.normalize("NFD", TEXT), {}),
        (TEXT.upper().replace(" ", "\u00a0"), {}),
        (TEXT.replace("fi", "ﬁ").replace("sells", "sel\u00adls").replace("12", "１２"), {}),
        (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), {"encoding": "utf-16"}),
        (TEXT.replace("likes", "likes don't<unk>Thé"), {"omit_words": ("Don't", "<unk>", "thé")}),
    ],
)
def test_text_as_people_save_it_gives_the_clean_counts(content, keys, model_of):
    clean, other = model_of(), model_of(content, "other.txt", **keys)
    assert clean == other and clean.names[0][:3] == ("the", "café", "crêpes")
    for name, part in clean.attachment.items():
        assert_array_equal(other.attachment[name], part)


@pytest.mark.parametrize(
    ("content", "keys", "key", "words"),
    [
        (TEXT.encode("cp1252"), {}, "encoding", "text.txt is not utf-8"),
        (TEXT.encode("utf-16"), {}, "encoding", "utf-16"),
        (TEXT, {"name": "book.rtf"}, "path", "Save it as .txt"),
        (TEXT, {"name": "book.txt.gz"}, "path", "Unpack"),
        ("", {}, "path", "fewer than two"),
        ("one\ntwo\n", {"document_break": "$"}, "path", "no document has two words"),
        (TEXT, {"document_break": "* *"}, "document_break", "regular expression"),
    ],
)
def test_bad_text_is_refused_with_its_cause(content, keys, key, words, model_of):
    with pytest.raises(InputError, match=words) as error:
        model_of(content, **keys)
    assert error.value.key == key


def test_too_much_text_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(3 * 10**9)  # a hole, which takes no space
    with pytest.raises(InputError, match=r"3\.0 GB of text, and the limit is 2"):
        MODELS["corpus"](path="huge.txt").settle(tmp_path)


def test_a_word_that_is_always_alone_has_a_row_of_zeros(model_of):
    model = model_of("a b a\nc\n", document_break="$")
    assert not model.table(0).values[2].any()
    assert_allclose(model.spectrum(), np.linalg.svdvals(model.table(0).values)[:2])


def test_a_sweep_reads_once_and_counts_once_for_each_window_and_jobs_need_no_text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT + "once", encoding="utf-8")
    data = {"model": "corpus", "path": "text.txt", "weighted": [False, True], "window": [2, 3]}
    steps = word_pairs._read_words, word_pairs.count_pairs
    for step in steps:
        step.cache_clear()
    sweep = expand({"name": "x", "data": data | {"center": ["none", "grand"]}}, tmp_path)
    (tmp_path / "text.txt").unlink()
    tables = [point.build_model().table(0) for point in sweep.points]
    assert [step.cache_info().misses for step in steps] == [1, 2]
    assert sum(table.entry_weights is not None for table in tables) == 4


def test_a_dense_network_learns_the_weighted_table(model_of, tmp_path):
    table = model_of(vocabulary=4, weighted=True).table(0)
    data = {"model": "corpus", "path": str(tmp_path / "text.txt"), "vocabulary": 4}
    run = semdyn.simulate(data=data | {"weighted": True}).squeeze("seed")
    assert_allclose(run.loss[0], np.sum(table.entry_weights * table.values**2) / 2, rtol=0.01)
    assert run.converged and run.loss_theory.isnull().all()
