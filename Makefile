PYTHON ?= python3
# Photos and news text for the benchmarks; docs/performance.md describes the folder.
DATA ?= ../shared/data

BIN := .venv/bin
INSTALL := -m pip install --quiet --constraint constraints.txt
GPU_EXTRA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)

.PHONY: serve test lint bench fidelity gpu-check

serve: .venv/.installed
	$(BIN)/regard serve $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev .venv-peers/.installed
	$(BIN)/python -m benchmarks.compare --data $(DATA) --peers .venv-peers/bin/python $(ARGS)

fidelity: .venv/.installed-dev
	$(BIN)/python -m benchmarks.fidelity --data $(DATA) $(ARGS)

gpu-check: .venv/.installed-dev
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable '.[export$(GPU_EXTRA)]'
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@
