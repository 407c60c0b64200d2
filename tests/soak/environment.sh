#!/usr/bin/env bash
# Builds an environment other than the pinned one, installs semdyn into it as a user would, and
# tries the tutorial's commands and the tests there. It needs micromamba.
#
#   environment.sh KIND DIR [PYTEST ARGUMENTS]      the default is --quick
#
#   oldest   the oldest Python, and each dependency at the lower bound in pyproject.toml
#   newest   conda-forge's newest Python, and the newest release of each dependency
#   cpu      envs/cpu.yaml
set -euo pipefail

[[ $# -ge 2 && $1 =~ ^(oldest|newest|cpu)$ ]] || { sed -n '5,9s/^# *//p' "$0" >&2; exit 2; }
kind=$1 dir=$(realpath -m -- "$2")/$1
shift 2
checkout=$(realpath "$(dirname "$0")/../..")
for_tests=(pytest hypothesis playwright greenlet cuda-bindings nvidia-cuda-nvcc-cu12)
unset PYTHONPATH

create() { micromamba create --quiet --yes --prefix "$dir/env" "$@"; }
from_forge() { create --override-channels --channel conda-forge uv "$@"; }
install() { uv pip install --quiet --python "$dir/env/bin/python" "$@"; }
lower_bounds() { # name==version for each dependency
    sed -nE '/^dependencies = \[/,/^\]/s/^ *"([^>"]+)>=([^,"]+).*/\1==\2/p' "$checkout/pyproject.toml"
}

rm -rf "$dir/env" "$dir/trial"
mkdir -p "$dir/trial"
export PATH=$dir/env/bin:$PATH
case $kind in
oldest)
    # PyPI's torch would bring gigabytes of CUDA libraries.
    from_forge "python=$(sed -nE 's/^requires-python = ">=(.*)"/\1/p' "$checkout/pyproject.toml")" \
        "pytorch-cpu=$(lower_bounds | sed -n 's/^torch==//p')"
    # A later pyparsing warns of how matplotlib 3.9 calls it, and some tests allow no warning.
    install "$checkout" $(lower_bounds) "pyparsing<3.3" "${for_tests[@]}"
    ;;
newest)
    from_forge python
    install "$checkout" "${for_tests[@]}"
    ;;
cpu)
    create --file "$checkout/envs/cpu.yaml"
    pip install --quiet --no-deps "$checkout"
    pip install --quiet --constraint "$checkout/envs/requirements-dev.txt" "${for_tests[@]}"
    ;;
esac
python - $(lower_bounds | cut -d= -f1) <<'PYTHON'
import platform, sys
from importlib.metadata import version
print(f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in sys.argv[1:]), sep=", ")
PYTHON

failed=()
try() { echo "\$ $*"; "$@" >>"$dir/trial/output.log" || failed+=("$*"); }
cd "$dir/trial"
try semdyn init
try semdyn analyze sweeps/living_things.csv --modes 4
try semdyn run sweeps/living_things.yaml --cores 1
try semdyn pull results/living_things --variables t_half,t_half_theory --to times.csv
try semdyn pull results/living_things --to all.nc
cd "$checkout"
pytest --quiet -p no:cacheprovider "${@:---quick}" || failed+=(pytest)
((${#failed[@]} == 0)) || { printf "Failed in $kind: %s\n" "${failed[@]}" >&2; exit 1; }
