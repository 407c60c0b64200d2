"""No option of any command drops a value that it was given."""

import pytest

from semdyn.cli.parser import build_parser

COMMANDS = list(build_parser()._actions[-1].choices)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_option_given_twice_keeps_both_values_or_is_refused(command, capsys):
    parser = build_parser([command])
    actions = parser._actions[-1].choices[command]._actions
    places = ["place" for action in actions if not action.option_strings]
    for action in actions:
        action.required = not action.option_strings
    for action in (a for a in actions if a.option_strings and a.nargs != 0):
        flag, pairs = action.option_strings[0], "=" in str(action.metavar)
        values = list(action.choices or (("a=17", "b=23") if pairs else ("17", "23")))[:2]
        try:
            parsed, _ = parser.parse_known_args(
                [command, *places, flag, values[0], flag, values[1]]
            )
        except SystemExit:
            assert f"{flag}: is given twice" in capsys.readouterr().err
        else:
            assert all(value[-2:] in str(getattr(parsed, action.dest)) for value in values), flag


def test_set_refuses_two_values_for_one_key(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["plan", "s", "--set", "eps0=1", "--set", "network.eps0=2"])
    assert "give a list" in capsys.readouterr().err


def test_lists_are_joined_and_one_value_may_be_repeated():
    words = ["pull", "d", "--variables", "a,b", "--variables", "c", "--to", "o.nc", "--to", "o.nc"]
    parsed = build_parser().parse_args(words)
    assert (parsed.variables, parsed.to.name) == ("a,b,c", "o.nc")
