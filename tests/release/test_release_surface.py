"""Programs and scripts written against the release keep working.

A later version may add names, optional parameters, flags and choices. It may lose none, and move
no parameter that can be given by position. To withdraw a name, delete it from
expected/surface.json and give its upgrade step in the changelog.
"""

import inspect
import json
import runpy
from importlib import import_module
from itertools import takewhile

import pytest
import release_probes as probes
from driving import CHECKOUT

from semdyn.cli import main

SURFACE = json.loads((probes.EXPECTED / "surface.json").read_text(encoding="utf-8"))
LISTED_MEMBERS = runpy.run_path(str(CHECKOUT / "docs" / "make_surface.py"))["members"]


def public_members(kind):
    return [*LISTED_MEMBERS(kind), *inspect.signature(kind).parameters]


def test_every_name_is_still_exported():
    for package, names in SURFACE["exported"].items():
        assert set(names) - set(import_module(package).__all__) == set(), package
        for name in names:
            probes.resolve(f"{package}:{name}")


def test_classes_keep_their_members_and_registries_their_entries():
    lost = []
    for path, names in SURFACE["members"].items():
        thing = probes.resolve(path)
        present = thing if isinstance(thing, dict) else public_members(thing)
        lost += [f"{path}.{name}" for name in names if name not in present]
    assert lost == []


def test_every_call_still_binds():
    broken = [
        f"{path}: ({', '.join(old)}) became ({', '.join(new)})"
        for path, old in SURFACE["signatures"].items()
        if not accepts(new := probes.parameters(probes.resolve(path)), old)
    ]
    assert broken == []


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 c=2", True),
        ("a b=1 * e=0 c=2 **keywords", True),
        ("b=1 a=0 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=2 * c=2", False),
        ("a b=1", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_the_rule_for_signatures(new, verdict):
    assert accepts(new.split(), ["a", "b=1", "*", "c=2"]) is verdict


def accepts(new, old):
    """Whether every call of the old signature means the same under the new one."""

    def name(parameter):
        return parameter.partition("=")[0]

    def positional(signature):
        return [name(p) for p in takewhile(lambda p: not p.startswith("*"), signature)]

    kept = all(p in new or p in map(name, new) for p in old if p != "*")
    added = [p for p in new if name(p) not in map(name, old)]
    in_place = positional(new)[: len(positional(old))] == positional(old)
    return kept and in_place and all("=" in p or p.startswith("*") for p in added)


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_commands_keep_their_arguments(command):
    old, new = SURFACE["commands"][command], probes.arguments(command)
    assert probes.help_text(command).startswith(f"usage: semdyn {command}")
    assert [name for name in new if name.isupper()] == [name for name in old if name.isupper()]
    for name, value in old.items():
        assert name in new
        if "{" in value:
            assert choices(value) <= choices(new[name]), name
        else:  # whether it takes a value, may take one, or takes several
            shapes = [(bool(x), x.startswith("["), "..." in x) for x in (value, new[name])]
            assert shapes[0] == shapes[1], name


def choices(value):
    return set(value.strip("[{}]").split(","))


def test_the_version_flag(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out[0].isdigit()
