PYTHON ?= python3
BIN := .venv/bin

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
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.complete: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch .venv/.core $@
