PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint docs wheel-check benchmark gpu-check gallery

run: $(VENV)/.installed
	$(BIN)/pacexp +exp=svm

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/build_site.py

wheel-check: $(VENV)/.installed
	bash .ci/wheel-check $(BIN)/python

benchmark: $(VENV)/.installed-dev
	$(BIN)/python -m experiments.benchmark
	$(BIN)/python -m experiments.benchmark.grid
	$(BIN)/python -m experiments.benchmark.scale

gpu-check: $(VENV)/.installed-dev
	@$(BIN)/python -m experiments.gpu_check

gallery: $(VENV)/.installed-dev
	$(BIN)/python -m experiments.gallery

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@ $(VENV)/.installed
