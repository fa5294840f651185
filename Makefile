PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
SOURCE := made_cli made_core made_dataset made_metric made_runs made_uq_metric training benchmarks docs/site

# The tests start many Pythons, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-quick test-launches lint docs

install: .venv/core-installed

demo: .venv/core-installed
	@$(BIN)/made demo

test: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-quick: .venv/dev-installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile -m "not slow and not matrix"

test-launches: .venv/dev-installed
	$(BIN)/python -m pytest -m slow tests/training/neural/launch/test_two_ranks.py

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)

docs: .venv/dev-installed
	$(BIN)/python docs/site/build.py

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/core-installed: setup.cfg constraints.txt | .venv/pyvenv.cfg
	@echo "Installing MADE into .venv. The first time takes a few minutes."
	$(INSTALL) .
	@touch $@

# Compiling every library takes minutes, and the tests import only a small part of them.
.venv/dev-installed: setup.cfg constraints.txt | .venv/pyvenv.cfg
	@echo "Installing MADE with PyTorch and the test tools into .venv. The first time takes a few minutes."
	$(INSTALL) ".[dev]" --no-compile
	@touch $@ .venv/core-installed
