"""What the installed semdyn gives, in the form in which expected/ holds the release's answers."""

import contextlib
import hashlib
import inspect
import io
import json
import os
import re
import shutil
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
from ruamel.yaml import YAML

import semdyn
from semdyn.cli import main
from semdyn.data import MODELS
from semdyn.sweep.expansion import load

HERE = Path(__file__).parent
CONFIG = HERE.parents[1] / "config"
EXPECTED = HERE / "expected"


def sweep_file(document, folder):
    """Write a sweep into a folder, beside the files that it may name."""
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False
    yaml.dump(document, folder / "sweep.yaml")
    return folder / "sweep.yaml"


def ids(path):
    """The number of a sweep's points, the first id, and a digest of all ids."""
    found = [point.id for point in load(path).points]
    return f"{len(found)} {found[0]} {hashlib.sha256(' '.join(found).encode()).hexdigest()[:16]}"


def draws(data):
    """A model's tables for two seeds, and the spectrum that it expects."""
    keys = {key: tuple(x) if isinstance(x, list) else x for key, x in data.items()}
    model = MODELS[keys.pop("model")](**keys).settle(HERE / "inputs")
    tables = [model.table(seed) for seed in (0, 7)]
    found = {"values": np.stack([table.values for table in tables]), "spectrum": model.spectrum()}
    if tables[0].inputs is not None:
        found["inputs"] = np.stack([table.inputs for table in tables])
    return found


def results(document, folder):
    """Every numeric variable and coordinate of a simulation, as `name(dimensions)`."""
    dataset = semdyn.simulate(sweep_file(document, folder), device="cpu")
    return {
        f"{name}({', '.join(variable.dims)})": variable.values.astype(float)
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "fiub"
    }


def save_arrays(name, cases):
    """Store each case's arrays end to end: an archive's entry costs more than most of them."""
    shapes = {case: {k: x.shape for k, x in arrays.items()} for case, arrays in cases.items()}
    numbers = np.concatenate([x.ravel() for arrays in cases.values() for x in arrays.values()])
    np.savez_compressed(EXPECTED / name, shapes=json.dumps(shapes).encode(), numbers=numbers)


def load_arrays(name):
    """The inverse of `save_arrays`."""
    with np.load(EXPECTED / name) as archive:
        shapes, numbers = json.loads(archive["shapes"].item()), iter(archive["numbers"])
    return {
        case: {
            key: np.fromiter(numbers, float, int(np.prod(shape))).reshape(shape)
            for key, shape in arrays.items()
        }
        for case, arrays in shapes.items()
    }


def resolve(path):
    """The object that `module:name` or `module:name.member` stands for."""
    module, _, name = path.partition(":")
    found = import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def parameters(function):
    """Each parameter as `name` or `name=default`, and `*` before those that are keyword-only."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        kind, default = parameter.kind, parameter.default
        if kind is parameter.KEYWORD_ONLY and "*" not in found:
            found.append("*")
        text = {parameter.VAR_POSITIONAL: "*args", parameter.VAR_KEYWORD: "**keywords"}.get(
            kind, parameter.name
        )
        if default is not parameter.empty:
            plain = isinstance(default, str | int | float | tuple | None)
            text += f"={default!r}" if plain else "=…"
        found.append(text)
    return found


def help_text(*command):
    with (
        patch.dict(os.environ, COLUMNS="1000", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.suppress(SystemExit),
    ):
        main([*command, "--help"])
    return out.getvalue()


def arguments(command):
    """A command's arguments, each with the value that it takes, as `--help` lists them."""
    listed = re.findall(r"^  ([-A-Z]\S*(?: \S+)*)", help_text(command), re.MULTILINE)
    spellings = (spelling.partition(" ") for line in listed for spelling in line.split(", "))
    return {name: value for name, _, value in spellings}
