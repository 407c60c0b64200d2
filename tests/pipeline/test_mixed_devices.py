"""A workstation with a fake GPU: CPU and GPU jobs in one sweep."""

import json
import os
from pathlib import Path

import xarray as xr
from driving import call, results, write

import semdyn

SWEEP = """
data: {model: four_items}
train: {algorithm: gd, learning_rate: 0.01, epochs: [1, 100000]}
record: {snapshots: 5}
seeds: 24
"""


def test_both_devices_train_and_the_results_say_which(tmp_path):
    paths = [str(Path(__file__).with_name("fake_gpu")), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    path, root = write(tmp_path, SWEEP), tmp_path / "results" / "sweep"
    said = call(tmp_path, "run", path, "--cores", "4", env=environment).stdout

    attributes = semdyn.open_summary(root).attrs
    jobs = {entry["device"]: entry for entry in json.loads(attributes["trained_by"])}
    assert jobs.keys() == {"cpu", "cuda"}
    assert jobs["cuda"]["processor"] == "Fake A100"
    (receipt,) = root.glob(f"work/*/{jobs['cuda']['shards'][0]}*.done")
    assert receipt.suffixes == [".done"]  # of the rule `train`
    fallback = "A job trained with torch in place of the CUDA kernel: it differs from the CPU"
    assert fallback in said
    assert fallback in (root / "report.html").read_text()
    alone = semdyn.simulate(path, device="cpu")
    xr.testing.assert_equal(results(root).loss.variable, alone.loss.variable)
