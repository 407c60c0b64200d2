import json

import numpy as np
import pytest
from driving import write
from hypothesis import given, settings
from hypothesis import strategies as st

from semdyn import InputError
from semdyn.sweep.expansion import load
from semdyn.sweep.overrides import overridden
from semdyn.sweep.sweep import SKIPPED, Sweep
from semdyn.sweep.values import Reader

FOUR = "data: {model: four_items}\n"
DRAWN = "network: {eps0: {uniform: [1, 2]}}\n"
NESTED_ALIASES = "a0: &a0 [1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(30)
)


@pytest.fixture
def read(tmp_path):
    return lambda text, *settings: load(write(tmp_path, text), settings)


def ids(sweep):
    return [point.id for point in sweep.points]


def test_lists_and_ranges_become_axes_in_the_order_of_the_file(read):
    sweep = read("""
        data: {model: planted, n_items: {geomspace: [100, 400, 3]}, aspect: 0.625,
               coherence: {linspace: [0.1, 0.4, 4]}}
        network: {eps0: [1e-6], hidden: 4}
        seeds: [7, 2]
    """)
    assert sweep.dimensions == [
        {"n_items": (100, 200, 400)},
        {"coherence": (0.1, 0.2, 0.3, 0.4)},
        {"eps0": (1e-6,)},
    ]
    assert (sweep.name, sweep.seeds, sweep.n_runs) == ("sweep", (7, 2), 24)
    assert sweep.points[-1].shape == [400, 640]


def test_zipped_keys_move_together(read):
    sweep = read("""
        data: {model: tree, n_features: [10, 20], n_items: [4, 8]}
        zip: [[n_items, data.n_features]]
    """)
    assert sweep.dims == ("n_items",)
    assert [point.shape for point in sweep.points] == [[4, 10], [8, 20]]


def test_a_key_applies_where_it_has_a_meaning_and_equal_runs_are_one(read):
    sweep = read("""
        data: {model: [four_items, tree], flip: [0.1, 0.2]}
        network: {depth: [1, 2], hidden: [4, 8]}
    """)
    assert len(sweep.cells) == 16
    assert len(sweep.points) == (1 + 2) * (1 + 2)


def test_the_entries_of_a_vector_are_swept_one_by_one(read):
    sweep = read("data: {model: hierarchy, similarity: {0: 0.3, 1: [0.1, 0.5], 2: 0.6}}")
    assert sweep.dimensions == [{"similarity_1": (0.1, 0.5)}]
    assert sweep.points[0].build_model().level_spectrum()[2] ** 2 == pytest.approx(1400)


def test_a_vector_is_indexed_as_its_type_says():
    assert Reader(dict[int, float]).read({"01": "3"}) == {1: 3.0}
    assert Reader(dict[str, float]).read({"01": "3", "oak": [0, 1]}) == {"01": 3.0, "oak": (0, 1)}


def test_exclude_skips_corners_before_they_are_checked(read):
    text = FOUR + "network: {depth: [2, 3], eps0: [1e-4, 1e-16, 1e-100]}\n"
    with pytest.raises(InputError, match=r"exclude: \[\{depth: 3, eps0: 1e-100\}\]"):
        read(text)
    sweep = read(text + "exclude: [{depth: 3, eps0: {below: 1e-16}}, {depth: [2], eps0: 0.0001}]")
    assert sweep.cells == [SKIPPED, 0, 1, 2, 3, SKIPPED]


def test_the_offered_exclude_works(read):
    text = "data: {model: planted, n_items: [16, 400], aspect: 1, category_items: 8,"
    text += " category_features: 8, coherence: [1, 20]}\n"
    with pytest.raises(InputError) as error:
        read(text)
    offer = str(error.value).rpartition("with ")[2].rstrip(".")
    assert read(text + offer).cells == [0, 1, 2, SKIPPED]


def test_set_overrides_with_or_without_the_section(read):
    sweep = read(FOUR + "seeds: 2", "seeds=5", "eps0=[1e-3,1e-4]", "train.algorithm=gd", "name=b")
    assert (sweep.name, sweep.shape, len(sweep.seeds)) == ("b", (2,), 5)
    assert sweep.points[0].settings.train.algorithm == "gd"


@pytest.mark.parametrize(
    ("text", "setting", "meant"),
    [
        ("network: {depth: 3, eps0: 1}", "network={eps0: 1e-3}", "network: {depth: 3, eps0: 1e-3}"),
        ("network: {depth: 3}", "network={}", "network: {depth: 3}"),
        ("network: {eps0: {uniform: [1, 2]}}", "network={eps0: {linspace: [1, 2, 2]}}",
         "network: {eps0: [1, 2]}"),
        ("phases: {a: &same {t_max: 1}, b: *same}", "phases.b={weight_noise: 1}",
         "phases: {a: {t_max: 1}, b: {t_max: 1, weight_noise: 1}}"),
        ("phases: {a: {t_max: 1}}", "phases={a: {rtol: 1e-9}, b: {}}",
         "phases: {a: {t_max: 1, rtol: 1e-9}, b: {}}"),
        (DRAWN + "sample: {count: 2, seed: 1}", "sample=3", DRAWN + "sample: {count: 3, seed: 1}"),
        ("", "phases.rest={t_max: 1}", "phases: {first: {}, rest: {t_max: 1}}"),
        ("", "phases={rest: {}}", "phases: {first: {}, rest: {}}"),
        ("", "phases.first={t_max: 1}", "phases: {first: {t_max: 1}}"),
        ("", "phases={a: {t_max: 1}, b: {}}", "phases: {a: {t_max: 1}, b: {}}"),
        (DRAWN + "sample: 3", "sample.seed=1", DRAWN + "sample: {count: 3, seed: 1}"),
    ],
)  # fmt: skip
def test_set_keeps_the_keys_that_it_does_not_name(read, text, setting, meant):
    assert read(FOUR + text, setting).document == read(FOUR + meant).document


def test_a_closing_line_of_dashes_means_nothing(read):
    assert ids(read(f"---\n{FOUR}---\n")) == ids(read(FOUR))


def test_figures_are_part_of_no_id_and_no_refinement(read):
    text = FOUR + "network: {eps0: [1e-2, 1e-3, 1e-4]}\n"
    text += "refine: {measure: t_half, axis: eps0, precision: 1, max_runs: 99, halvings: 1}\n"
    plain, drawn = read(text), read(text + "figures: [{show: t_half, x: eps0}]")
    assert (ids(drawn), drawn.refinement) == (ids(plain), plain.refinement)
    assert drawn.document["figures"][0]["x"] == "eps0"


def test_an_own_name_may_be_group_unless_the_results_have_that_dimension(read, tmp_path):
    write(tmp_path, "def group(loss): return 1\ndef mine(loss, group=1): return 1", "own.py")
    write(tmp_path, "item,kind\ncanary,animal\nsalmon,animal\noak,plant\nrose,plant", "g.csv")
    text = "data: {model: four_items, groups_from: g.csv}\nrecord: {extra: [%s]}"
    option = "{own.py:mine: {group: [1, 2]}}"
    assert read(text % option).dims == ("group",)
    assert read(text % f"errors, {option}").dims == ("mine_group",)
    read(text % "own.py:group")
    with pytest.raises(InputError, match=r"group_error lies along group, .* Rename"):
        read(text % "errors, own.py:group")


def test_text_keys_keep_what_was_typed(read, tmp_path):
    write(tmp_path, "001,no,TRUE\na,x,2\nb,y,3\n", "t.csv")
    keys = "path: t.csv, layout: long, skip_rows: 0, "
    keys += "item_column: 001, feature_column: no, value_column: TRUE"
    table = read(f"data: {{model: table, {keys}}}").points[0].build_model().table(0)
    assert table.values.tolist() == [[2, 0], [0, 3]]


def test_auto_comes_from_the_point_and_rtol_follows_the_cutoff(read):
    one, many = (read(FOUR + f"record: {{cutoff: 1e-6}}\nseeds: {n}").points[0] for n in (1, 50))
    assert one.settings == many.settings
    assert (one.settings.modes, one.settings.network.hidden) == (4, 8)
    assert one.settings.train.rtol == 1e-10


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FOUR + "network: {hiden: 4}", ["network.hiden", "Did you mean hidden?"]),
        (FOUR + "train: {hidden: 4}", ["train.hidden", "section network"]),
        (FOUR + "seed: 4", ["seed:", "Did you mean seeds?"]),
        (FOUR + "repeat: 4", ["repeat:", "give seeds"]),
        (FOUR + "phases: {a: {repeat: 4}}", ["phases.a.repeat", "give blocks"]),
        (FOUR + "network: {epoch: 4}", ["network.epoch", "Choose from module"]),
        (FOUR + "train: {learning_rate: {1: 0.1, 2: 1}}", ["rate: takes no value", "rate_factor"]),
        (FOUR + "train: {learning_rate: {from: 0.1, to: 1}}", ["linspace", "rate_factor"]),
        (FOUR + "network: {activation: {1: tanh}}", ["activation: takes no value", "module"]),
        (FOUR + "train: {seeds: 4}", ["top level"]),
        ("data: {model: planed}", ["data.model", "Did you mean planted?"]),
        ("network: {hidden: 4}", ["data:", "missing"]),
        ("data: {n_items: 4}", ["data.model", "missing"]),
        (FOUR + "network: {eps0: []}", ["network.eps0", "0 values"]),
        (FOUR + "network: {eps0: {linspace: [1, 2, 0]}}", ["network.eps0", "0 values"]),
        (FOUR + "network: {eps0: {logspace: [1, 2, 3]}}", ["network.eps0", "geomspace"]),
        (FOUR + "network: {eps0: {geomspace: [0, 1, 3]}}", ["network.eps0", "cross 0"]),
        (FOUR + "network: {eps0: [0.3, 0.30000000000000004]}", ["network.eps0", "twice"]),
        (FOUR + "network: {eps0: -1}", ["network.eps0", "> 0"]),
        (FOUR + "network: {eps0: .nan}", ["network.eps0", "a number"]),
        (FOUR + "network:\n  eps0: 0,001", ["network.eps0", "point"]),
        (FOUR + "network:\n  eps0:", ["network.eps0", "no value"]),
        (FOUR + "network: {eps0: 1e-3, init_std: 0.1}", ["network.init_std", "not both"]),
        (FOUR + "network: {hidden: 2.5}", ["network.hidden", "whole number"]),
        (FOUR + "network: {hidden: [auto, 4]}", ["network.hidden", "auto cannot"]),
        (FOUR + "network: {init: gausian}", ["network.init", "Did you mean gaussian?"]),
        (FOUR + "network: {activation: relu}", ["network.activation", "algorithm: gd"]),
        (FOUR + "network: {eps0: 1e-40, activation: tanh}", ["network.eps0", "1e-30"]),
        (FOUR + "network: {eps0: 1e-40}\ntrain: {algorithm: sgd}", ["network.eps0", "1e-30"]),
        (FOUR + "network: {eps0: 1e-40}\ntrain: {dtype: float32}", ["float32", "1e-30"]),
        (FOUR + "network: {eps0: 1e-60, depth: 3}", ["network.eps0", "power of"]),
        (FOUR + "train: {learning_rate: 0.1}", ["train.learning_rate", "no point", "gd"]),
        (FOUR + "train: {algorithm: gd, learning_rate: 0.38}", ["train.learning_rate", "< 0.378"]),
        (FOUR + "train: {algorithm: gd, relative_rate: 1}", ["relative_rate", "allow_unstable"]),
        (FOUR + "train: {algorithm: gd, t_max: 1e12}", ["train.t_max", "limit"]),
        (FOUR + "train: {rtol: 1e-4}", ["train.rtol", "1e-06"]),
        (FOUR + "record: {extra: [wieghts]}", ["record.extra", "Did you mean weights?"]),
        (FOUR + "record: {extra: [{weights: {a: 1}}]}", ["record.extra", "no option a"]),
        ("data: {model: four_items, flip: 0.1}", ["data.flip", "no point"]),
        (
            "data: {model: planted, n_items: 400, aspect: 0.625, coherence: 40}",
            ["p = 1.04", "≤ 36"],
        ),
        (FOUR + "seeds: 0", ["seeds", "count"]),
        (FOUR + "seeds: {uniform: [0, 4]}", ["seeds", "cannot be drawn"]),
        (FOUR + "network: {hidden: 1e-1}", ["network.hidden", "whole number"]),
        (FOUR + "network: {hidden: 0e3}", ["network.hidden", "0e3 is out of range", "≥ 1"]),
        (FOUR + "seeds: [1, 1]", ["seeds", "twice"]),
        (FOUR + "seeds: 100000000000", ["seeds", "1,000,000"]),
        (FOUR + "name: ../elsewhere", ["name", "folder"]),
        (FOUR + "network: {hidden: [1, 2], eps0: [1, 2, 3]}\nzip: [[hidden, eps0]]", ["equally"]),
        (FOUR + "network: {hidden: [1, 2]}\nzip: [hidden, eps0]", ["zip: [[n_items"]),
        (FOUR + "network: {hidden: [1, 2]}\nexclude: [{hiden: 1}]", ["exclude", "hidden?"]),
        (FOUR + "exclude: [{depth: 2}]", ["exclude", "every point"]),
        (FOUR + "seeds: 1\nseeds: 2", ["line 3", "duplicate"]),
        (FOUR + "network: {hidden: 4\nseeds: 2", ["line 3", "brackets"]),
        ("", ["semdyn init"]),
        (f"```yaml\n{FOUR}```", ["line 1", "Remove the lines of ```"]),
        (FOUR + "network: {eps0: 1e\N{MINUS SIGN}3}", ["network.eps0", "minus sign"]),
        (FOUR + "train: {algorithm: “gd”}", ["train.algorithm", "quotation mark"]),
        (FOUR + "seeds: 0-3", ["seeds", "is a range", "[0, 1, 2, 3]"]),
        (FOUR + "network: {hidden: 00-4}", ["network.hidden", "write several as a list"]),
        (FOUR + "network:\n  init: gaussian,decoupled", ["write [gaussian, decoupled]"]),
        ("data:\n  model: tree, four_items", ["write [tree, four_items]"]),
        (FOUR + "network: {eps0=1e-3}", ["a colon and a space"]),
        (FOUR + "extra: [weights]", ["yaml: extra:", "into the section record"]),
        (FOUR + "network:\n  <<: {eps0: 1e-3}", ["line 3", "merge key"]),
        (FOUR + "---\nseeds: 2", ["line 3", "second document"]),
        (FOUR + "zip: &a [*a]", ["line 2", "alias inside itself"]),
        (FOUR + NESTED_ALIASES, ["aliases stand for over"]),
        ("data:\n\tmodel: tree", ["line 2", "tabs"]),
        ("data: {model: TREE}", ["Did you mean tree?"]),
        (
            FOUR
            + "network: {eps0: {geomspace: [1e-9, 1, 1e4]}, imbalance: {linspace: [0, 1, 1e4]}}",
            ["100,000,000 points", "limits"],
        ),
    ],
)
def test_bad_input_is_refused_with_the_file_the_key_and_the_mend(read, text, words):
    with pytest.raises(InputError) as error:
        read(text)
    message = str(error.value)
    assert all(word in message for word in ["sweep.yaml", *words]), message
    assert len(message.partition("sweep.yaml")[2]) < 320


def test_an_unstable_step_can_be_allowed(read):
    sweep = read(FOUR + "train: {algorithm: gd, relative_rate: 1.5, allow_unstable: true}")
    assert sweep.points[0].settings.tick == pytest.approx(1.5 / 7**0.5)


@pytest.mark.parametrize(
    "other",
    [
        "\ufeffseeds: 9\r\nname: b\r\nnetwork:\r\n  eps0: 1.0E-3  # comment\r\n"
        "data:\r\n  n_features: 16.0\r\n  model: 'tree'\r\n",
        "data: {model: tree, aspect: 0.5, branching: 2x2x2, flip: 0.15}\nnetwork: {eps0: [0.001]}",
        "data: {model: tree, n_features: 16}\nnetwork: {eps0: 0.00100000000000002, hidden: auto}\n"
        "train: {rtol: 1e-8, t_max: auto}\nrecord: {extra: []}",
    ],
)
def test_spellings_of_one_point_have_one_id(read, other):
    assert ids(read(other)) == ids(
        read("data: {model: tree, n_features: 16}\nnetwork: {eps0: 1e-3}")
    )


def test_every_key_that_changes_a_number_changes_the_id(read):
    changes = "flip=0.2 data_seed=0 center=grand eps0=1.001e-6 eps0=1.002e-6 hidden=16 depth=1"
    changes += " init=decoupled algorithm=gd algorithm=sgd t_max=9 rtol=1e-9 weight_decay=1"
    changes += " dtype=float32 modes=8 snapshots=9 spacing=log cutoff=0.1 extra=[weights] bias=true"
    found = [ids(read("data: {model: tree}", change))[0] for change in changes.split()]
    assert len({*found, *ids(read("data: {model: tree}"))}) == len(found) + 1


@pytest.mark.parametrize(
    ("text", "pinned"),
    [
        (FOUR, "fc9382d2397571339eec"),
        (
            "data: {model: planted, n_items: 400, aspect: 0.625, coherence: 2}\n"
            "network: {hidden: 4}",
            "9306795b0d4e17450c64",
        ),
        (
            "data: {model: tree, data_seed: 3}\ntrain: {algorithm: sgd}\n"
            "record: {extra: [weights]}",
            "dcf46538b5e58cb1b974",
        ),
        ("data: {model: table, path: t.csv}", "a1e11c7d1066244bdbcf"),
    ],
)
def test_ids_never_change(read, tmp_path, text, pinned):
    write(tmp_path, "item,flies,swims\ncanary,1,0\nsalmon,0,0.5\n", "t.csv")
    assert ids(read(text)) == [pinned]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=4, unique=True),
    st.lists(st.floats(1e-50, 1), min_size=1, max_size=4, unique_by=lambda x: f"{x:.12g}"),
)
def test_a_point_does_not_depend_on_its_grid_and_survives_freezing(tmp_path_factory, hidden, eps0):
    folder = tmp_path_factory.getbasetemp()
    sweep = load(write(folder, FOUR + f"network: {{hidden: {hidden}, eps0: {eps0}}}"))
    thawed = Sweep.from_json(json.loads(json.dumps(sweep.to_json())), {})
    alone = load(write(folder, FOUR + f"network: {{eps0: {eps0[0]}, hidden: {hidden[-1]}}}"))
    point = thawed.points[np.reshape(thawed.cells, thawed.shape)[-1, 0]]
    assert (point.id, point.settings) == (alone.points[0].id, alone.points[0].settings)
    again = load(write(folder, json.dumps(sweep.document)))
    assert ids(again) == ids(sweep)


def test_a_key_of_a_side_file_is_added_to_its_bare_path():
    document = overridden({"data": {"frequency_from": "a.txt"}}, ["frequency_from.value_column=n"])
    assert document["data"]["frequency_from"] == {"path": "a.txt", "value_column": "n"}
