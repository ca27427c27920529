PYTHON ?= python3
# Photos and news text for the benchmarks; docs/performance.md describes the folder.
DATA ?= ../shared/data

BIN := .venv/bin
INSTALL := -m pip install --quiet --constraint constraints.txt
GPU_EXTRA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)

.PHONY: serve test test-libraries test-large test-deploy lint \
	bench bench-roofline bench-wide bench-area bench-attention bench-front-end stress fidelity gpu-check

serve: .venv/.installed
	$(BIN)/regard serve $(ARGS)

test: .venv/.installed-dev
	DATA=$(DATA) $(BIN)/pytest $(ARGS)

test-libraries: .venv-libraries/.installed
	.venv-libraries/bin/pytest tests/export/vision/test_against_timm_and_torchvision.py $(ARGS)

test-large: .venv/.installed-dev
	$(BIN)/pytest -m large $(ARGS)

test-deploy: .venv/.installed-dev .venv-deploy/.installed
	PATH="$(CURDIR)/.venv-deploy/bin:$$PATH" $(BIN)/pytest -m deploy $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev .venv-peers/.installed
	$(BIN)/python -m benchmarks.compare --data $(DATA) --peers .venv-peers/bin/python $(ARGS)

bench-roofline: .venv/.installed-dev
	$(BIN)/python -m benchmarks.roofline

bench-wide: .venv/.installed-dev
	$(BIN)/python -m benchmarks.wide --data $(DATA)

bench-area: .venv/.installed-dev
	$(BIN)/python -m benchmarks.area $(ARGS)

bench-attention: .venv/.installed-dev
	$(BIN)/python -m benchmarks.attention --data $(DATA) $(ARGS)

bench-front-end: .venv/.installed-dev
	$(BIN)/python -m benchmarks.front_end $(ARGS)

stress: .venv/.installed-dev
	$(BIN)/python -m benchmarks.stress --data $(DATA) $(ARGS)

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

# timm and torchvision need a newer torch than constraints.txt pins.
.venv-libraries/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-libraries
	grep -v '^torch==' constraints.txt > .venv-libraries/constraints.txt
	.venv-libraries/bin/python -m pip install --quiet --constraint .venv-libraries/constraints.txt \
		--editable '.[export,dev]' torch==2.14.1 torchvision==0.29.1 timm
	touch $@

.venv-deploy/.installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-deploy --channel conda-forge \
		docker-compose etcd kubernetes-client kubernetes-helm kubernetes-server prometheus
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@
