import random

from semdyn.terminal import text_table


def test_columns_are_aligned_on_the_side_that_is_asked_for():
    rows = [["sweep", "runs", "state"], ["pets", 8, "complete"], ["all", 1200, ""]]
    assert text_table(rows, right=[1]).splitlines() == [
        "sweep  runs  state",
        "pets      8  complete",
        "all    1200",
    ]


def test_a_wrapped_table_fits_its_width_and_keeps_every_word():
    rng = random.Random(0)
    for _ in range(50):
        words = [f"w{number}" for number in range(120)]
        cuts = sorted(rng.sample(range(120), 5))
        cells = [" ".join(words[a:b]) for a, b in zip([0, *cuts], [*cuts, 120], strict=True)]
        width = rng.randrange(40, 100)
        text = text_table([cells[:3], cells[3:]], width=width)
        assert max(map(len, text.splitlines())) <= width
        assert sorted(text.split()) == sorted(words)
