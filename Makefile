PYTHON ?= python3
BIN := .venv/bin
# The pins were tested on Linux. Older Macs have no build of that PyTorch.
PINS := $(if $(filter Linux,$(shell uname -s)),-c constraints.txt)

.PHONY: setup demo test lint

# Everything, with the extras and the development tools.
setup: .venv/.complete
	@sh scripts/check-rendering.sh $(BIN)/python

demo: .venv/.core
	$(BIN)/crlkit train icm-vae pendulum --out runs/demo --force

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.complete
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q $(PINS) -e .
	touch $@

.venv/.complete: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q $(PINS) -e ".[dev]"
	touch .venv/.core $@
