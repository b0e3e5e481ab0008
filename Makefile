PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/unite demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

gpu: .venv/installed
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/inference.py
	$(BIN)/python benchmarks/training.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
