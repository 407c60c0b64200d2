"""Writes expected/ from the semdyn that Python imports. That must be the release, 6027987:

    git worktree add ../release 6027987
    PYTHONPATH=../release/src python tests/release/record.py

Run it only to add a case. What is recorded already must come out the same.
"""

import json
import tempfile
from pathlib import Path

import release_cases as cases
import release_probes as probes

import semdyn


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
    probes.save_arrays("draws.npz", {name: probes.draws(x) for name, x in cases.MODELS.items()})
    found = {name: probes.results(sweep, folder) for name, sweep in cases.RESULTS.items()}
    probes.save_arrays("results.npz", found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
