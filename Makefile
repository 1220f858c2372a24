# Every target sets up .venv first. DATA is the folder of public plant data; see docs/benchmarks.md.
PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: install demo test lint bench

install: .venv/installed

demo: .venv/installed
	$(BIN)/fedtwin demo

test: .venv/installed-test
	$(BIN)/pytest

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.lf_accuracy $(DATA)
	$(BIN)/python -m benchmarks.lf_federation $(DATA)
	$(BIN)/python -m benchmarks.lf_advice
	$(BIN)/python -m benchmarks.lf_speed $(DATA)
	$(BIN)/python -m benchmarks.eaf_accuracy $(DATA)
	$(BIN)/python -m benchmarks.eaf_federation
	$(BIN)/python -m benchmarks.eaf_advice
	NUMBA_NUM_THREADS=1 $(BIN)/python -m benchmarks.eaf_speed
	$(BIN)/python -m benchmarks.history_speed
	$(BIN)/python -m benchmarks.import_speed $(DATA)/lf-temperature

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m fedtwin.warming
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
