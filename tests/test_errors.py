"""Messages keep their mentions of keys as data."""

import pickle

import pytest

from semdyn.cli.analyze_options import as_options
from semdyn.errors import InputError, Mention, keyed


def mentions(error):
    return [part for part in error.message.parts if isinstance(part, Mention)]


def test_a_message_reads_as_a_sweep_file_spells_its_keys():
    advice = keyed("Set `layout: long`, `omit_{what}s: [{n}]` or `header`.", what="item", n=3)
    error = InputError(advice, key="path")
    assert error.message == "Set layout: long, omit_items: [3] or header."
    assert str(error) == f"path: {error.message}"
    assert mentions(error) == [
        ("layout", "long", False),
        ("omit_items", "3", True),
        Mention("header"),
    ]


def test_mentions_outlast_wrapping_and_pickling():
    inner = InputError(keyed("set `header: false`"))
    outer = pickle.loads(pickle.dumps(InputError("a.csv: " + inner.message + ".", key="header")))
    assert outer.message.spelled(lambda mention: mention.key.upper()) == "a.csv: set HEADER."
    assert (str(outer), outer.key) == ("header: a.csv: set header: false.", "header")


def test_users_text_is_never_a_key():
    text = "`skip_rows: [2]` {0} {name}"
    error = InputError(text + keyed(" {name} `sheet: {name}`", name=text))
    assert error.message == f"{text} {text} sheet: {text}"
    assert mentions(error) == [Mention("sheet", text)]
    assert mentions(InputError(text)) == []


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("", "--layout: skip_rows.csv: set --no-header, --omit-items 'a cat' or --sheet"),
        (
            "neural",
            "--neural-key layout: skip_rows.csv: set --neural-key header=false, "
            "--neural-key omit_items='a cat' or --neural-key sheet=…",
        ),
    ],
)
def test_the_command_line_spells_mentions_as_options(role, expected):
    advice = keyed("set `header: false`, `omit_items: [{name}]` or `sheet`", name="a cat")
    with pytest.raises(InputError) as caught, as_options(role=role):
        raise InputError("skip_rows.csv: " + advice, key="layout")
    assert str(caught.value) == expected
