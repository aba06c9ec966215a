PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt
# One process for each core. tests/conftest.py groups the tests and puts the longest first.
PYTEST := $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-quick lint torch

demo: torch .venv/installed
	$(BIN)/lrmt-jobs submit demo --wait

test: .venv/installed-dev
	$(PYTEST)

test-quick: .venv/installed-dev
	$(PYTEST) -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

# pip's usual torch cannot use every NVIDIA card and driver. This installs one that can, where that is needed.
torch: | $(BIN)/python
	PYTHONPATH=.typing $(BIN)/python -m lrmt.jobs.runtime.torch_builds

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
