PYTHON ?= python3
BIN := .venv/bin
# Where the wrapper is at hand, Ray runs with loopback as its only network.
# Without it, the commands run as they are: see docs/architecture.md.
ISOLATED ?= $(wildcard ../shared/isolated)
# The tests of one file share a process, as do all the files that share one Ray.
PROCESSES ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(PROCESSES) --dist loadgroup

.PHONY: install text-model demo test test-cluster lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The optional extra and a small model, without which the tests of --text-model skip.
text-model: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[text]'
	HF_HUB_CACHE=.venv/models $(BIN)/python -c \
		'from satg_scale.data.text_model import load; load("sentence-transformers/all-MiniLM-L6-v2")'

demo: install
	$(ISOLATED) $(BIN)/satg run demo --out runs/demo

test: install
	$(ISOLATED) $(PYTEST) -m 'not cluster'

test-cluster: install
	$(ISOLATED) $(PYTEST) -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
