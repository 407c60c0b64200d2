import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter

import pytest
from driving import CHECKOUT

from semdyn.data import MODELS
from semdyn.keys import declared
from semdyn.sweep.names import DIMENSIONS, VARIABLES
from semdyn.sweep.schema import HOMES, SECTIONS

# A package imports only from the rows above its own.
ORDER = [
    ["errors", "wording", "keys", "arrays", "bundled", "terminal"],
    ["fingerprint", "seeding", "intervals", "ranks", "theory"],
    ["usercode"],
    ["data"],
    ["engine"],
    ["measures"],
    ["sweep"],
    ["store"],
    ["planning"],
    ["job", "summary"],
    ["estimates", "cluster"],
    ["figures"],
    ["explorer"],
    ["analysis", "controller", "api"],
    ["studies"],
    ["cli"],
    ["__main__"],
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}
SOURCE = CHECKOUT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


@cache
def imports(module):
    """The modules of semdyn that one imports, also inside functions and for type checking."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in MODULES else node.module for name in names}
    return found & MODULES.keys()


def package_of(module):
    """`semdyn` itself offers what `api` defines."""
    return f"{module}.api".split(".")[1]


def test_no_import_runs_upward():
    upward = [
        (module, other)
        for module in MODULES
        for other in imports(module)
        if package_of(other) != package_of(module)
        and RANK[package_of(other)] >= RANK[package_of(module)]
    ]
    assert upward == []


def test_no_import_runs_in_a_circle():
    order = TopologicalSorter({module: imports(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_snakefile_and_the_commands_load_without_torch_or_xarray():
    loaded = loaded_by("import semdyn.controller.dag, semdyn.cli.start, semdyn.cli.plan")
    assert not loaded & {"torch", "xarray", "numba", "matplotlib", "pandas"}


def test_help_loads_nothing_heavy():
    assert "numpy" not in loaded_by(
        "from semdyn.cli import build_parser; build_parser().format_help()"
    )


def test_the_science_needs_only_numpy_scipy_and_torch():
    loaded = loaded_by("import semdyn.theory, semdyn.data, semdyn.engine.training.train")
    assert not loaded & {"pydantic", "xarray", "netCDF4", "pandas", "snakemake", "dask", "ruamel"}


def test_keys_dimensions_and_variables_share_one_namespace():
    assert len(HOMES) == sum(map(len, SECTIONS.values())) + 1
    names = [*HOMES, *VARIABLES, *DIMENSIONS, *(f"{dim}_name" for dim in DIMENSIONS)]
    names += ["status", "point", "run", "method", "tolerance", "drop", "indexers"]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("model", MODELS)
def test_a_key_is_read_the_same_way_for_every_model(model):
    for name, entry in declared(MODELS[model]).items():
        common = SECTIONS["data"][name]
        assert (entry.type, entry.metadata["bounds"]) == (common.type, common.metadata["bounds"])
