# Each target first creates .venv if it is missing or out of date.
PYTHON ?= python3
# Passed to `agentmodels` by book and read, as in: make book ARGS="--profile standard"
ARGS ?=
BIN := .venv/bin

.PHONY: book read test lint bench lab setup

book: setup
	$(BIN)/agentmodels build $(ARGS)

read: setup
	$(BIN)/agentmodels render --out _build/edition $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2

lint: setup
	$(BIN)/ruff check lib tests benchmarks notebooks
	$(BIN)/ruff format --check lib tests benchmarks notebooks
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/ensemble.py
	$(BIN)/python benchmarks/implied_map.py
	$(BIN)/python benchmarks/second_build.py

lab: .venv/.lab
	$(BIN)/jupyter lab notebooks

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. This takes a few minutes, once."
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[book,dev]'
	touch $@

.venv/.lab: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[lab]'
	touch $@
