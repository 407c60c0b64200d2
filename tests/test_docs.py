"""The manual says what the product does."""

import re
import runpy

import pytest
from driving import CHECKOUT, write

import semdyn
from semdyn.sweep.expansion import load

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_reference_is_up_to_date():
    render = runpy.run_path(str(DOCS / "make_reference.py"))["render"]
    assert render() == (DOCS / "reference" / "keys.md").read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    paths = [page.relative_to(CHECKOUT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in readme] == []


def test_the_example_of_own_code_runs(tmp_path):
    page = DOCS / "guide" / "own-code.md"
    write(tmp_path, blocks(page, "python")[0], "mine.py")
    result = semdyn.simulate(write(tmp_path, blocks(page, "yaml")[0]))
    assert result.time_to_fit.dims == ("noise", "share", "seed")
    assert (result.time_to_fit.sel(share=0.5) > result.time_to_fit.sel(share=0.8)).all()


def test_example_sweeps_are_valid(tmp_path):
    texts = [
        text
        for name in ("sweeps.md", "adaptive.md")
        for text in blocks(DOCS / "guide" / name, "yaml")
    ]
    paths = [write(tmp_path, text, f"{n}.yaml") for n, text in enumerate(texts)]
    assert all(load(path).n_runs for path in [*paths, *CHECKOUT.glob("config/sweeps/*.yaml")])
