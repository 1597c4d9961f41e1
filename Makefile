PYTHON ?= python3
BIN := .venv/bin
# Where the wrapper is at hand, Ray runs with loopback as its only network.
# Without it, the commands run as they are: see docs/architecture.md.
ISOLATED ?= $(wildcard ../shared/isolated)
# The tests of one file share a process, as do all the files that share one Ray.
PROCESSES ?= 2
PYTEST := pytest --numprocesses $(PROCESSES) --dist loadgroup

.PHONY: install text-model demo test test-cluster test-lowest lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The optional extra and a small model, without which the tests of --text-model skip.
text-model: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[text]'
	HF_HUB_CACHE=.venv/models $(BIN)/python -c \
		'from satg_scale.data.encoders.text_model import load; load("sentence-transformers/all-MiniLM-L6-v2")'

demo: install
	$(ISOLATED) $(BIN)/satg run demo --out runs/demo

test: install
	$(ISOLATED) $(BIN)/$(PYTEST) -m 'not cluster'

test-cluster: install
	$(ISOLATED) $(BIN)/$(PYTEST) -m cluster

# The same tests, in an environment that has each dependency at its lower bound.
LOWEST ?= .venv/lowest
test-lowest: $(LOWEST)/installed
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(ISOLATED) $(LOWEST)/bin/$(PYTEST) -m 'not cluster'

$(LOWEST)/installed: pyproject.toml
	test -d $(LOWEST) || $(PYTHON) -m venv $(LOWEST)
	sed -nE 's/^ +"([a-z0-9]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/bounds.txt --editable '.[test]'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
