"""A sweep with phases is drawn however little of it is done."""

import pytest
from driving import fill, write

from semdyn import open_summary, open_trajectories
from semdyn.figures import draw

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.slow]

SWEEP = """
data: {model: four_items, holdout: 0.2}
train: {algorithm: gd, learning_rate: 0.05, epochs: 100}
record: {snapshots: 8, extra: [errors]}
phases: {first: {}, cut: {lesion_units: [0.25, 0.5], epochs: 0}, relearn: {}}
seeds: 2
"""


def test_a_round_that_trained_only_the_first_phase_and_then_the_whole_sweep(tmp_path):
    path, root = write(tmp_path, SWEEP), tmp_path / "out"
    for jobs, done in (1, 2), (None, 8), (None, 12):
        fill(path, root, jobs=jobs, runs_per_job=1)
        summary, trajectories = open_summary(root), open_trajectories(root)
        assert (summary.status == 0).sum() == done
        names = {plot.name for plot in draw(summary, trajectories)}
        assert {"test_loss", "time_course", "status" if done < 12 else "item_error"} <= names
