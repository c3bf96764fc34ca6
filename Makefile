# Each target first installs what it needs, and no more, into .venv.
PYTHON ?= python3
# Passed to `agentmodels` by book, read, report and lab, as in: make book ARGS="--profile standard"
ARGS ?=
# Where torch comes from on Linux with no NVIDIA GPU. PyPI's build brings gigabytes of CUDA libraries.
CPU_TORCH ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: book read report test gpu-check lint lowest bench lab setup

book: .venv/.book
	$(BIN)/agentmodels build $(ARGS)

read: .venv/.read
	$(BIN)/agentmodels render --out _build/edition $(ARGS)

report: .venv/.book
	@test -n "$$MODEL" || { echo "Name a model: make report MODEL=HuggingFaceTB/SmolLM2-360M" >&2; exit 2; }
	$(BIN)/agentmodels report "$$MODEL" $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not server and not browser and not gpu'
	$(BIN)/pytest --numprocesses 2 --pretend-device tests/gpu

gpu-check: setup
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

lint: setup
	$(BIN)/ruff check lib tests benchmarks notebooks
	$(BIN)/ruff format --check lib tests benchmarks notebooks
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests again, on the oldest versions that pyproject.toml admits. That torch is a CUDA build of several GB.
lowest: $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python _build/lowest
	$(BIN)/uv pip install --quiet --python _build/lowest --resolution lowest-direct --editable '.[book,dev]'
	_build/lowest/bin/pytest --numprocesses 2

bench: setup
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/precision.py
	$(BIN)/python benchmarks/int8.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/ensemble.py
	$(BIN)/python benchmarks/implied_map.py
	$(BIN)/python benchmarks/second_build.py

lab: .venv/.lab
	$(BIN)/agentmodels lab $(ARGS)

setup: .venv/.dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.read: pyproject.toml constraints.txt book/requirements.txt | $(BIN)/pip
	@echo "Installing the renderer into .venv, once."
	$(INSTALL) --requirement book/requirements.txt
	$(INSTALL) --no-deps --editable .
	touch $@

.venv/.book: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. This takes a few minutes, once."
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(INSTALL) --no-deps --retries 1 --index-url $(CPU_TORCH) torch || \
		echo "No CPU build of torch could be had, so the default one is used."; \
	fi
	$(INSTALL) --editable '.[book]'
	touch $@

.venv/.dev .venv/.lab: .venv/.%: .venv/.book
	$(INSTALL) --editable '.[$*]'
	touch $@
