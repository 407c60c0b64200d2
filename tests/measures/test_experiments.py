"""The measures of frequencies, groups, held-out entries and curvature, against plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

KINDS = "item,kingdom,kind\n1,animal,bird\n2,animal,fish\n3,plant,green\n4,plant,green\n"
SHORT = {"t_max": 6}


@pytest.fixture
def grouped(tmp_path):
    names = ["item", "canary", "salmon", "oak", "rose"]
    rows = zip(names, KINDS.splitlines(), strict=True)
    (tmp_path / "kinds.csv").write_text("".join(f"{n},{r.partition(',')[2]}\n" for n, r in rows))
    return {"model": "four_items", "groups_from": str(tmp_path / "kinds.csv")}


def test_errors_of_items_groups_and_held_out_entries(train, forward, grouped):
    data = {**grouped, "frequency": {"oak": 0, "fish": 3}, "holdout": 0.25}
    run = train("errors", "weights", data=data, train=SHORT, snapshots=30)
    squares = (forward(run)[1] - run.table.values.T) ** 2 / 2
    assert run.item_frequency.values.tolist() == [1, 3, 0, 1]
    assert run.observed.sum() == 21
    assert_allclose(run.item_error, (squares * run.observed.values.T).sum(1), atol=1e-12)
    assert_allclose((run.item_error * run.item_frequency).sum("item"), run.loss, atol=1e-12)
    assert_allclose(run.group_error.sel(group="animal"), run.item_error[:, :2].mean("item"))
    assert_allclose(run.group_error.sel(group="fish"), run.item_error.sel(item_name="salmon"))
    assert run.group.values[run.item_group.values.astype(int) - 1].tolist() == [
        ["animal", "animal", "plant", "plant"],
        ["bird", "fish", "green", "green"],
    ]
    held_out = (squares * (1 - run.observed.values.T)).sum((1, 2))
    assert_allclose(run.test_loss, held_out)
    assert_allclose(run.least_test_loss, held_out.min())
    assert run.t_least_test_loss == run.time[held_out.argmin()]


def test_what_does_not_apply_is_absent(train):
    run = train("errors", "weights", train=SHORT, snapshots=3)
    new = {"group_error", "item_group", "test_loss", "observed", "item_frequency", "w_context"}
    assert not (new | {"group", "group_level", "context_input"}) & set(run.variables)
