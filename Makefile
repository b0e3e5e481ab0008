PYTHON ?= python3
BIN := .venv/bin
SERVICES := build/services
export PATH := $(PATH):$(CURDIR)/$(SERVICES)/bin:$(CURDIR)/$(SERVICES)/sbin

.PHONY: demo test gpu services

demo: .venv/installed
	$(BIN)/unite demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py runs/gpu --minutes 60

# The RTSP server and the MQTT broker of the live cameras' tests, which are skipped without them.
services: $(SERVICES)/bin/mediamtx

$(SERVICES)/bin/mediamtx:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(SERVICES)" --channel conda-forge mediamtx mosquitto

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
