import random

import pytest
from ruamel.yaml import YAML

from semdyn.errors import InputError
from semdyn.sweep.expansion import expand
from semdyn.sweep.yaml_file import lift_numbers, parse_yaml


@pytest.mark.parametrize("seed", range(3))
def test_long_lists_read_as_the_parser_alone_reads_them(seed):
    rng = random.Random(seed)
    numbers = [rng.choice(["7", "-3", "1e-3", "0.25", "+12", "007"]) for _ in range(130)]
    flow, block = ", ".join(numbers), "".join(f"  - {number}\n" for number in numbers)
    wrapped = "".join(number + rng.choice([",", ", ", " ,\n  "]) for number in numbers)
    for text in (
        f"a: [{flow}]\nb: &x [one, {wrapped} two]\nc: *x",
        f"a:\n{block}  - last\nb: [[{flow}], 2]",
        f"a: [1, # 2, 3,\n  {flow}]",
        f"# [{flow}]\na: '[{flow}]'",
        f"a: |\n{block}b:\n{block}    goes on",
    ):
        assert lift_numbers(text)[1]
        assert parse_yaml(text, "") == YAML(typ="base", pure=True).load(text)


def test_an_error_below_a_long_list_has_its_own_line():
    with pytest.raises(InputError, match="line 202: the key a is a duplicate"):
        parse_yaml("a:\n" + "- 1\n" * 200 + "a: 2", "")


def test_too_many_listed_seeds(tmp_path):
    document = {"name": "x", "data": {"model": "four_items"}, "seeds": ["1"] * 500_000}
    with pytest.raises(InputError, match=r"500,000 are listed.*Give a count"):
        expand(document, tmp_path)
