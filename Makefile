PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# More than a small machine's cores, because many tests wait for a server.
WORKERS ?= 4
# The tests start hundreds of interpreters, which should not each compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow engine lint format clean

demo: $(VENV)/.installed
	$(BIN)/stream-ocsvm demo

# A test whose program is missing is skipped, and listed at the end. Without Java, Kafka has a stand-in.
# The workers keep the cores busy, so threads for linear algebra would only spin.
test:
	$(MAKE) --no-print-directory -j2 lint engine
	OMP_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS) --dist worksteal -rfEs

# Compiled once here, not by every worker.
engine: $(VENV)/.installed-for-tests
	$(BIN)/stream-ocsvm compile

# Tests that compile the engine anew, read a million rows or start Kafka clusters. They need Java and Maven.
test-slow: $(VENV)/.installed-for-tests
	CI=true $(BIN)/pytest -m slow

lint: $(VENV)/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.installed-for-tests
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .ruff_cache .pytest_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-for-tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[test]'
	touch $@ $(VENV)/.installed
