import json
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from driving import PHASED, fill, planned, write

import semdyn
from semdyn.errors import InputError
from semdyn.job.batches import batch_groups
from semdyn.job.work import ShardWork
from semdyn.planning.cost import Cost, Machine
from semdyn.planning.cutting import cut
from semdyn.planning.options import JobOptions
from semdyn.sweep.expansion import expand, load
from semdyn.sweep.point import points_from_json, points_to_json
from semdyn.sweep.versions import Changes


def sweep_of(count, **more):
    return {
        "name": "many",
        "data": {"model": "four_items"},
        "train": {"algorithm": "gd", "learning_rate": 0.05, "epochs": 2},
        "record": {"snapshots": 2},
        "phases": {f"p{n}": {} for n in range(count)},
        **more,
    }


def test_a_thousand_phases_need_no_recursion(tmp_path):
    sweep = expand(sweep_of(1000, record={"extra": ["weight_norm"]}), tmp_path)
    records = points_to_json(sweep.points[-1:])
    assert len(json.dumps(records)) < 1000 * 1000

    def last():
        [point] = points_from_json(records, {})
        return point

    assert last() == sweep.points[-1]
    assert last().training_id == sweep.points[-1].training_id
    assert last().layout == sweep.points[-1].layout
    assert last().first.id == sweep.points[0].id
    assert last().phase_start == 999 * 0.1
    assert [way.name for way in Changes.between({"gd": 99}, {}).to_training(last())] == ["gd"]
    [manifest] = cut([(last(), [0])], JobOptions())
    assert manifest.trainings == 1000
    sent = pickle.loads(pickle.dumps(replace(manifest, points=[last()])))
    assert len(sent.points[0].chain) == 1000
    with pytest.raises(InputError, match="the limit is 1,000"):
        expand(sweep_of(1001), tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_any_list_of_points_comes_back_with_its_earlier_phases(tmp_path, seed):
    text = PHASED.replace("20}}", "20}, last: {epochs: [3, 4]}}")
    points = random.Random(seed).choices(load(write(tmp_path, text)).points, k=4)
    back = points_from_json(json.loads(json.dumps(points_to_json(points))), {})
    assert [point.chain for point in back] == [point.chain for point in points]


def test_many_phases_end_where_one_does_and_take_the_planned_disk(tmp_path):
    sizes = {}
    for count in (20, 80):
        document = sweep_of(count, seeds=2)
        path, root = write(tmp_path, json.dumps(document)), tmp_path / str(count)
        expected = planned(path, root)[1]
        fill(path, root)
        sizes[count] = sum(file.stat().st_size for file in root.rglob("*.json"))
    assert sizes[80] < 4 * sizes[20]
    taken = sum(file.stat().st_size for file in root.rglob("*") if file.is_file())
    assert 0.5 < taken / (expected.disk - expected.ledger.sweep.summary_bytes) < 2
    whole = semdyn.simulate(document | {"phases": {"all": {"epochs": 160}}})
    ends = [each.final_loss.isel(phase=-1) for each in (semdyn.open_summary(root), whole)]
    np.testing.assert_allclose(*ends, rtol=1e-12)


def test_a_job_holds_two_phases_and_keeps_its_batches_whole(tmp_path):
    sweep = expand(sweep_of(200, seeds=8), tmp_path)
    [manifest] = cut([(point, sweep.seeds) for point in sweep.points], JobOptions())
    assert [len(batch) for group in batch_groups(manifest, {}) for batch in group] == [8] * 200
    work, held = ShardWork(manifest, "cpu"), []
    for _ in range(30):
        work.step()
        held.append(len(work._problems.states))
    assert max(held) == 2 * 8


def test_the_price_follows_tests_gaps_and_frequencies(tmp_path):
    def cost(algorithm, **data):
        document = {
            "name": "price",
            "data": {"model": "tree", "n_items": 16, "n_features": 50, **data},
            "network": {"hidden": 8},
            "train": {"algorithm": algorithm, "learning_rate": 1e-3, "epochs": 1000},
        }
        [point] = expand(document, tmp_path).points
        return point, Cost.of(point, Machine("cpu"))

    point, held_out = cost("gd", holdout=0.2)
    untested = Cost.of(replace(point, tested=False), Machine("cpu"))
    assert untested.training_seconds < held_out.training_seconds < 2 * untested.training_seconds
    assert held_out.host_seconds > 5 * cost("gd")[1].host_seconds
    rare, plain, common = (
        cost("sgd", **data)[1].training_seconds
        for data in ({"zipf": 2}, {}, {"frequency": {"1": 33}})
    )
    assert rare < plain / 2
    assert common == pytest.approx(3 * plain, rel=0.1)
