PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test lint bench gpu-check install

quickstart: install
	$(BIN)/ablata run quickstart

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.versus_tune

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
