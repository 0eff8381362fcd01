# Each target first builds an environment of its own, with the pinned versions.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: reproduce lab test lint benchmark notebooks

# For example: make reproduce ARGS="07 --data ~/textures"
reproduce: .venv/ready
	$(BIN)/textonlib reproduce $(ARGS)

lab: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab notebooks/00_overview.ipynb $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m tests.check_docstrings

benchmark: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[benchmark]"
	$(BIN)/python -m benchmarks.images
	$(BIN)/python -m benchmarks.morphology
	$(BIN)/python -m benchmarks.vectors $(ARGS)
	$(BIN)/python -m benchmarks.interfaces $(ARGS)
	$(BIN)/python -m benchmarks.maps timing

# Refreshes the README's counts and figure, and the outputs of the committed notebooks.
notebooks: .venv/ready
	$(BIN)/python -m textonlib.experiments.reporting.readme
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter nbconvert --execute --inplace notebooks/*.ipynb \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.store_widget_state=False

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@
