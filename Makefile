PYTHON ?= python3
BIN = .venv/bin

# Packages are installed uncompiled, so without a bytecode cache every process recompiles them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book test test-all setup

book: setup
	$(BIN)/xnn book

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile

test-all: test
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[peers]"
	$(BIN)/pytest -m slow

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[cluster,dev]"
	touch $@
