import ast
import subprocess
import sys

import pytest
from driving import CHECKOUT

from semdyn.data import MODELS
from semdyn.keys import declared
from semdyn.sweep import namespace
from semdyn.sweep.schema import HOMES, SECTIONS

ORDER = [
    ["errors", "wording", "keys", "arrays"],
    ["fingerprint"],
    ["usercode", "bundled", "seeding", "intervals"],
    ["theory"],
    ["data"],
    ["dynamics"],
    ["backends"],
    ["training"],
    ["measures"],
    ["sweep"],
    ["store"],
    ["planning"],
    ["job", "summary"],
    ["estimates", "analysis"],
    ["figures"],
    ["reports"],
    ["cluster"],
    ["monitor"],
    ["controller"],
    ["workflow"],
    ["api"],
    ["plotting", "reproduction", "studies"],
    ["cli"],
    ["__main__"],
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}
PACKAGE = CHECKOUT / "src" / "semdyn"
# These also offer, lazily, public names that live in the packages above them.
FRONT_DOORS = {PACKAGE / "analysis" / "__init__.py", PACKAGE / "figures" / "__init__.py"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module == "semdyn":
            yield from (alias.name if alias.name in RANK else "api" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("semdyn."):
            yield node.module.split(".")[1]


def test_imports_point_left():
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - FRONT_DOORS:
        if (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__":
            wrong += [(path, n) for n in imported(path) if n != own and RANK[n] >= RANK[own]]
    assert wrong == []


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_snakefile_and_the_commands_load_without_torch_or_xarray():
    loaded = loaded_by("import semdyn.workflow.dag, semdyn.cli.start, semdyn.cli.plan")
    assert not loaded & {"torch", "xarray", "numba", "matplotlib", "pandas"}


def test_help_loads_nothing_heavy():
    assert "numpy" not in loaded_by(
        "from semdyn.cli import build_parser; build_parser().format_help()"
    )


def test_the_science_needs_only_numpy_scipy_and_torch():
    loaded = loaded_by("import semdyn.theory, semdyn.data, semdyn.training.train")
    assert not loaded & {"pydantic", "xarray", "netCDF4", "pandas", "snakemake", "dask", "ruamel"}


def test_keys_dimensions_and_variables_share_one_namespace():
    assert len(HOMES) == sum(map(len, SECTIONS.values())) + 1
    assert not {*HOMES} & namespace.RESERVED
    assert not namespace.VARIABLES & namespace.DIMENSIONS
    assert not (namespace.VARIABLES | namespace.DIMENSIONS) & namespace.SWALLOWED


@pytest.mark.parametrize("model", MODELS)
def test_a_key_is_read_the_same_way_for_every_model(model):
    for name, entry in declared(MODELS[model]).items():
        common = SECTIONS["data"][name]
        assert (entry.type, entry.metadata["bounds"]) == (common.type, common.metadata["bounds"])
