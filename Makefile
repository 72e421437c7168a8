PYTHON ?= python3
BIN ?= .venv/bin
WORKSPACE ?= workspace
# More for `mfnb lab`, such as LAB_OPTIONS="--jupyter=--no-browser --jupyter=--port=9000"
LAB_OPTIONS ?=

.PHONY: lab test lint extension widgets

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

# Only after a change in widgets/browser. Needs Node; the result, widgets/static, is committed.
widgets:
	cd widgets/browser && npm ci && npm run build
	rm -r widgets/browser/node_modules

.venv/base: pyproject.toml widgets/labextension/package.json
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/test: .venv/base
	$(BIN)/python -m pip install --editable ".[test,lint]"
	touch $@
