"""Writes expected/ from the semdyn that Python imports. That must be the release, 6027987:

    git worktree add ../release 6027987
    PYTHONPATH=../release/src python tests/release/record.py

Run it only to add a case. What is recorded already must come out the same.
"""

import inspect
import json
import re
import tempfile
from importlib import import_module
from pathlib import Path

import release_cases as cases
import release_probes as probes

import semdyn

PACKAGES = "analysis data data.reading estimates figures measures studies theory"
# What the release's manual shows beyond the `__all__` lists.
SHOWN = [
    "semdyn.figures.chart:Chart",
    "semdyn.figures.chart:View",
    "semdyn.figures.labels:NAMES",
    "semdyn.figures.plot:Plot",
    "semdyn.figures.registry:FIGURES",
    "semdyn.figures.style:legend",
    "semdyn.figures.style:panels",
]


def surface():
    packages = ["semdyn", *(f"semdyn.{name}" for name in PACKAGES.split())]
    exported = {package: sorted(import_module(package).__all__) for package in packages}
    paths = [f"{package}:{name}" for package, names in exported.items() for name in names]
    signatures, members = {}, {}
    for path in paths:
        thing = probes.resolve(path)
        if inspect.isclass(thing):
            members[path] = probes.members(thing)
            for name in members[path]:
                if inspect.isroutine(method := getattr(thing, name, None)) and callable(method):
                    signatures[f"{path}.{name}"] = probes.parameters(method)
        elif isinstance(thing, dict):
            members[path] = list(thing)
        if callable(thing) and path != "semdyn.figures:FigureWarning":
            signatures[path] = probes.parameters(thing)
    commands = re.findall(r"^    (\w+)", probes.help_text(), re.MULTILINE)
    return {
        "exported": exported,
        "shown": dict.fromkeys(SHOWN),
        "members": members,
        "signatures": signatures,
        "commands": {command: probes.arguments(command) for command in commands},
    }


def write_json(name, sections):
    """Write JSON with one line for each entry of each section."""

    def section(entries):
        lines = (json.dumps({key: x}, ensure_ascii=False)[1:-1] for key, x in entries.items())
        return "{\n  " + ",\n  ".join(lines) + "\n}"

    text = ",\n".join(f'"{title}": {section(entries)}' for title, entries in sections.items())
    (probes.EXPECTED / name).write_text(f"{{\n{text}\n}}\n", encoding="utf-8")


def record(folder):
    config = Path(semdyn.__file__).parents[2] / "config"
    shipped = [path for path in sorted(config.glob("*/*.yaml")) if path.name != "full.yaml"]
    ids = {
        "shipped": {path.relative_to(config).as_posix(): probes.ids(path) for path in shipped},
        "cases": {
            name: probes.ids(probes.sweep_file(sweep, folder)) for name, sweep in cases.IDS.items()
        },
    }
    write_json("ids.json", ids)
    write_json("surface.json", surface())
    probes.save_arrays("draws.npz", {name: probes.draws(x) for name, x in cases.MODELS.items()})
    found = {name: probes.results(sweep, folder) for name, sweep in cases.RESULTS.items()}
    probes.save_arrays("results.npz", found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
