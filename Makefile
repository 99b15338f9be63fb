# Each target builds the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint papers bench notebooks

demo: $(VENV)/.has-core
	$(BIN)/cubli-sym lift --out build/demo

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

papers: $(VENV)/.has-core
	$(BIN)/python -m derivations

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks --scale 10

notebooks: $(VENV)/.has-test
	$(BIN)/python notebooks/refresh.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@
