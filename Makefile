PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# More than a small machine's cores, because many tests wait for a server.
WORKERS ?= 4
# The tests start hundreds of interpreters, which should not each compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint format clean

demo: $(VENV)/.installed
	$(BIN)/stream-ocsvm demo

# Compiling goes first so that it is done once, not by every worker.
# A test whose program is missing is skipped, and listed at the end. Without Java, Kafka has a stand-in.
test: lint
	$(BIN)/stream-ocsvm compile
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -rfEs

# Clusters of three brokers, restarts of a broker, and 200 partitions. They need Java and Maven.
test-slow: $(VENV)/.installed-for-tests
	CI=true $(BIN)/pytest tests/connectors/kafka/slow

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
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	touch $@ $(VENV)/.installed
