"""Does the schedule study's exponent κ, in t ∝ s^(−κ), depend on the table?

    python benchmarks/schedule.py

It trains that study's widest networks from its smallest start, on six hierarchies. See
docs/findings/schedule.md.
"""

from collections.abc import Iterator

from common import print_table

import semdyn
from semdyn.estimates.bootstrap import mean_interval
from semdyn.studies import STUDIES
from semdyn.studies.schedule import schedules
from semdyn.studies.study import spectrum, tied_blocks

# A branching, and the overlap of two items by the level of their last common ancestor.
HIERARCHIES = [
    ("2x2x2", (0.25, 0.5, 0.75)),  # the study's own
    ("2x2x2", (0.1, 0.7, 0.9)),
    ("2x2x2", (0.2, 0.3, 0.5)),
    ("2x4", (0.3, 0.6)),
    ("4x2", (0.3, 0.7)),
    ("3x3", (0.3, 0.6)),
]
ACTIVATIONS = ["linear", "tanh", "sigmoid", "relu"]


def rows() -> Iterator[list[str]]:
    """For each table: its levels' singular values, each activation's κ, and the runs in order."""
    for branching, similarity in HIERARCHIES:
        runs = semdyn.simulate(
            STUDIES["schedule"].sweep_file,
            data={"branching": branching, "similarity": dict(enumerate(similarity))},
            network={"activation": ACTIVATIONS, "hidden": 64, "eps0": 1e-6},
            train={"t_max": [40, 40, 160, 60]},
            record={"modes": 8 if branching == "3x3" else 7, "snapshots": 2},
        )
        s, found = spectrum(runs), schedules(runs)
        levels = ", ".join(f"{s[level[0]]:.2f}" for level in tied_blocks(s))
        kappas = (mean_interval(found["separation"].sel(activation=a).values) for a in ACTIVATIONS)
        ordered = f"{int(found['ordered'].sum())} of {found['ordered'].size}"
        yield [branching.replace("x", " × "), levels, *map(str, kappas), ordered]


if __name__ == "__main__":
    print_table(["branching", "singular values", *ACTIVATIONS, "in order"], rows())
