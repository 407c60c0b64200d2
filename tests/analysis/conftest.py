import json

import pytest

from semdyn.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `semdyn` in an empty folder, and return its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def record(command):
    """The strict JSON that a command prints."""

    def run(*arguments):
        status, output, errors = command(*arguments, "--json", "--no-report")
        assert (status, errors) == (0, "")
        return json.loads(output, parse_constant=pytest.fail)

    return run
