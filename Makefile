PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo quick test lint bench gpu

setup: .venv/.runtime

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.tools: .venv/.runtime
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[train,realsense,cuda13,cluster,dev]'
	touch $@

demo: .venv/.runtime
	$(BIN)/bodyforest demo

# The tracker, the server and the Python client, with no training or CUDA packages. The types need those too.
quick: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile tests/protocol tests/tracker \
		tests/server/test_service.py tests/server/test_watch.py tests/client/test_client.py

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# make bench CLIP=FOLDER [BENCH='--quick walk stages']; docs/performance.md has the method.
PEERS ?= mediapipe sklearn tl2cgen onnxruntime nvforest

bench: .venv/.development $(PEERS:%=.venv-%/.installed)
	$(BIN)/python benchmarks/run.py $(if $(CLIP),--clip '$(CLIP)') $(BENCH)

# All that needs a GPU, with no network once the packages are installed. GPU=--rehearse runs it without one.
gpu: .venv/.development
	$(BIN)/python benchmarks/gpu_report.py $(GPU)

# The last MediaPipe with its pose weights inside has no build for a later Python.
.venv-mediapipe/.installed: PYTHON = python3.12

# A peer that does not install stops nothing: its row in the table says so.
.venv-%/.installed: benchmarks/peers/%.txt
	-$(PYTHON) -m venv .venv-$* && .venv-$*/bin/pip install --quiet -r $< && touch $@
