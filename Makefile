PYTHON ?= python3
PYTEST_FLAGS ?=
DEVICE ?= cuda
# Each test process holds its own CUDA context and memory.
GPU_TEST_PROCESSES ?= 4

# NVIDIA's drivers run CUDA 13 from version 580, and CUDA 12 from 525. With no GPU this is empty.
CUDA_EXTRA ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. 'NR == 1 && $$1 + 0 >= 525 { print ($$1 + 0 >= 580 ? "cuda13" : "cuda12") }')

# The tests start some hundred processes, each of which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# Each would also start threads for BLAS, which nothing uses.
test test-extended: export OPENBLAS_NUM_THREADS = 1

BIN := .venv/bin
EXAMPLE := examples/mixed
RUNTIME := .venv/installed-$(or $(CUDA_EXTRA),cpu)
TOOLS := .venv/installed-dev

NOTEBOOKS := .venv/installed-notebooks
PYTEST = $(BIN)/pytest $(PYTEST_FLAGS)

.PHONY: demo test test-extended test-gpu lint notebooks recordings

demo: $(RUNTIME)
	mkdir -p demo-output
	$(BIN)/groth16 prove $(EXAMPLE)/circuit.zkey $(EXAMPLE)/witness.wtns \
		demo-output/proof.json demo-output/public.json --timeline demo-output/timeline.png
	$(BIN)/groth16 verify $(EXAMPLE)/verification_key.json demo-output/public.json demo-output/proof.json
	@echo "The proof, its public signals and a chart of what ran when are in demo-output/."

test: $(TOOLS)
	$(PYTEST) -n auto --dist loadgroup --no-loadscope-reorder -m "not extended"

test-extended: $(TOOLS)
	$(PYTEST) -n auto --dist loadgroup --no-loadscope-reorder -m extended

# The driver counts the memory of every process, so the leak checks run by themselves.
test-gpu: $(TOOLS)
	$(PYTEST) --device $(DEVICE) -n auto --maxprocesses $(GPU_TEST_PROCESSES) --dist loadgroup -m "not leak_check"
	$(PYTEST) --device $(DEVICE) -m leak_check

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(NOTEBOOKS)
	$(BIN)/jupyter lab notebooks

# The GPU traces that the notebooks plot, and the manual's pictures.
recordings: $(RUNTIME)
	$(BIN)/python notebooks/record.py notebooks/recordings
	$(BIN)/python docs/draw_figures.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: name one with make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(RUNTIME): setup.cfg | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --quiet --editable '.$(CUDA_EXTRA:%=[%])'
	@touch $@

$(TOOLS): setup.cfg | $(RUNTIME)
	$(BIN)/pip install --disable-pip-version-check --quiet --editable '.[dev,serve,cluster$(CUDA_EXTRA:%=,%)]'
	@touch $@

$(NOTEBOOKS): setup.cfg | $(RUNTIME)
	$(BIN)/pip install --disable-pip-version-check --quiet --editable '.[notebooks$(CUDA_EXTRA:%=,%)]'
	@touch $@
