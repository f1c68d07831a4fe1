PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench

setup: .venv/.runtime

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,realsense,cuda13,dev]'
	touch $@

demo: .venv/.runtime
	$(BIN)/bodyforest demo

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest
