"""The manual says what the product does."""

import inspect
import re
import runpy
import subprocess
import sys
from importlib import import_module

import pytest
from driving import CHECKOUT, write

import semdyn
from semdyn.sweep.expansion import load

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("script", ["make_reference.py", "make_surface.py"])
def test_generated_pages_are_up_to_date(script):
    generator = runpy.run_path(str(DOCS / script))
    assert generator["render"]() == generator["PAGE"].read_text(), "run `make docs`"


def test_the_manual_imports_only_what_is_public():
    generator = runpy.run_path(str(DOCS / "make_surface.py"))
    public = {name: import_module(name).__all__ for name in generator["PACKAGES"]}
    public["semdyn"] = dir(semdyn)
    for_users = [page for page in PAGES if page.parent.name != "develop"]
    code = "".join(block for page in for_users for block in blocks(page, "python"))
    shown = re.findall(r"^from (semdyn\S*) import (.*)", code, re.MULTILINE)
    assert shown
    for module, names in shown:
        assert set(names.split(", ")) <= set(public.get(module, ())), module


def test_the_members_that_a_docstring_lists_exist():
    generator = runpy.run_path(str(DOCS / "make_surface.py"))
    packages = map(import_module, generator["PACKAGES"])
    public = [getattr(package, name) for package in packages for name in package.__all__]
    absent = []
    for kind in filter(inspect.isclass, public):
        if issubclass(kind, Warning):
            continue
        sources = "".join(inspect.getsource(base) for base in kind.__mro__ if is_ours(base))
        for name in generator["members"](kind):
            # An attribute may be only annotated, or set by the constructor.
            if not hasattr(kind, name) and not re.search(
                rf"\.{name}\b|^    {name}:", sources, re.M
            ):
                absent.append(f"{kind.__name__}.{name}")
    assert absent == []
    assert generator["members"](semdyn.data.Planted)[-3:] == [
        "analyzers",
        "coherences",
        "indicators",
    ]


def is_ours(kind):
    return kind.__module__.startswith("semdyn")


def test_subpackages_load_on_first_use():
    code = """if True:
        import sys, semdyn
        assert "numpy" not in sys.modules
        semdyn.data.Table, semdyn.data.reading.Options, semdyn.theory.strength
        assert not {"matplotlib", "torch", "xarray"} & set(sys.modules)
        assert not hasattr(semdyn, "absent")
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "page",
    [*PAGES, CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("[!.]*/README.md"))],
    ids=lambda p: str(p.relative_to(CHECKOUT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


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


def test_pages_that_the_code_names_exist():
    files = [*CHECKOUT.glob("src/**/*.py"), *CHECKOUT.glob("config/**/*.yaml")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert [page for page in named if not (CHECKOUT / page).exists()] == []
