PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-install lint gate baselines

run: $(VENV)/installed
	@$(BIN)/matchmark run

test: $(VENV)/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# Install the wheel, the tutorial's plugin and the adapters into a new environment, and use them.
test-install: $(VENV)/installed-dev
	$(BIN)/pytest -m install tests/install

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rerun each experiment in results/, and fail if it is worse than its committed baseline.
gate: $(VENV)/installed
	@set -e; for experiment in results/*.toml; do \
		$(BIN)/matchmark gate $$experiment --junit build/$$(basename $$experiment .toml).xml; \
	done

# Accept today's numbers as the baselines.
baselines: $(VENV)/installed
	@set -e; for experiment in results/*.toml; do \
		$(BIN)/matchmark gate $$experiment --accept --junit build/$$(basename $$experiment .toml).xml; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	@echo "Installing matchmark into $(VENV); this takes about a minute, once." >&2
	@$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing matchmark and its test tools into $(VENV)." >&2
	@$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ $(VENV)/installed
