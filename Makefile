# Every target sets up what it needs, in a virtual environment.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml $(shell find protos -type f -not -name '*.pyc')

.PHONY: demo test lint fuzz test-matrix bench docs vendor clean

demo: $(VENV)/.base
	PATH="$(BIN):$$PATH" $(MAKE) --always-make -C examples

test: $(VENV)/.test
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

CASES ?= 20000
SEED ?= 1
fuzz: $(VENV)/.test
	FUZZ_CASES=$(CASES) FUZZ_SEED=$(SEED) $(BIN)/pytest -n auto -rP tests/fuzz $(ARGS)

OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
test-matrix:
	tests/matrix.sh $(OLDEST_PYTHON) $(NEWEST_PYTHON)

docs: $(VENV)/.base
	$(BIN)/python docs/generate.py

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(ARGS)

vendor: $(VENV)/.test
	$(BIN)/python protos/vendor.py

clean:
	rm -rf $(VENV) build dist examples/build

$(VENV)/.base: $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
