"""The examples in the docstrings of public names run, for the packages that need no files."""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

PACKAGES = [import_module(f"semdyn.{name}") for name in ("theory", "measures", "data")]
PUBLIC = {name: package for package in PACKAGES for name in package.__all__}


def examples(name):
    return doctest.DocTestParser().get_examples(getattr(PUBLIC[name], name).__doc__ or "")


@pytest.mark.parametrize("name", [name for name in PUBLIC if examples(name)])
def test_the_example_runs(name):
    scope = {"np": np, "Path": Path, **vars(PUBLIC[name])}
    for example in examples(name):
        exec(example.source, scope)


def test_every_closed_form_has_an_example():
    assert [name for name in PACKAGES[0].__all__ if not examples(name)] == ["Transition"]
