PYTHON ?= python3
BIN ?= .venv/bin
WORKSPACE ?= workspace

.PHONY: lab test lint extension

lab: .venv/base
	$(BIN)/python -m mfnb lab --folder "$(WORKSPACE)" --example oxalic-acid $(LAB_OPTIONS)

test: .venv/test
	$(BIN)/python -m pytest

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Only after a change in widgets/extension. Needs Node; the result is committed.
extension: .venv/base
	cd widgets/extension && npm install --no-package-lock && PATH="$(abspath $(BIN)):$$PATH" jupyter-builder build .
	rm -r widgets/extension/node_modules

.venv/base: pyproject.toml widgets/labextension/package.json
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/test: .venv/base
	$(BIN)/python -m pip install --editable ".[test,lint]"
	touch $@
