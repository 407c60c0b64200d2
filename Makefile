PYTHON ?= python3
BIN := .venv/bin
# Three workers keep two cores busy, since one often waits for SLURM. A file stays on one worker, so
# that its tests share their servers, fixtures and compiled networks.
PYTEST_FLAGS ?= -n 3 --dist loadfile --no-loadscope-reorder
# What `make soak` strikes with: see docs/develop/soak.md.
FAULTS ?= slurm=75 slurm=75 local=50 local=50 forked=200 forked=200 forked=175 forked=175
SOAK_DIR ?= /tmp/semdyn-soak

.PHONY: run check test lint docs bench soak versions

run: .venv/installed
	$(BIN)/semdyn run config/sweeps/coherence.yaml config/sweeps/transitions.yaml

check: lint
	$(BIN)/pytest $(PYTEST_FLAGS) --quick

test: .venv/installed
	$(BIN)/pytest $(PYTEST_FLAGS) -m "not soak"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

docs: .venv/installed
	$(BIN)/python docs/make_reference.py
	$(BIN)/python docs/make_surface.py

# Run it on a machine that does nothing else. Each script also takes the rows to run.
bench: .venv/installed
	$(BIN)/pip install --quiet -r envs/requirements-bench.txt
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/modules.py
	$(BIN)/python benchmarks/embeddings.py
	$(BIN)/python benchmarks/phases.py
	$(BIN)/python benchmarks/many_phases.py
	$(BIN)/python benchmarks/pipeline.py
	$(BIN)/python benchmarks/estimates.py
	$(BIN)/python benchmarks/corpus.py
	$(BIN)/python benchmarks/explorer.py

# It needs root, micromamba and the Debian packages that it names.
soak: export PATH := $(abspath $(BIN)):$(PATH)
soak: .venv/installed
	rm -rf $(SOAK_DIR)/claims $(SOAK_DIR)/faults
	pytest -m soak
	tests/soak/claims.sh $(SOAK_DIR)/claims
	tests/soak/environment.sh cpu $(SOAK_DIR) tests/engine/test_paths.py
	PYTHONPATH=tests python -m soak $(SOAK_DIR)/faults $(FAULTS)

# It needs micromamba.
versions:
	tests/soak/environment.sh oldest $(SOAK_DIR)
	tests/soak/environment.sh newest $(SOAK_DIR)

.venv/installed: envs/requirements.txt envs/requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "semdyn needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r envs/requirements.txt -r envs/requirements-dev.txt
	@# On all cores, which pip cannot. Some packages ship files for later Pythons, which fail here.
	@$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib src || true
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
