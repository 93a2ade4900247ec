# Each target sets up what it needs. All that the machine must have is Python and make.
#
#   make demo        fit a simulation, beside finite differences
#   make cantilever  optimise a topology, and save cantilever.png
#   make digits      train a network on handwritten digits, and save digits.safetensors
#   make test        run the tests           ARGS="tests/capture -x" goes to pytest
#   make lint        run ruff and mypy
#   make docs        write docs/supported.md from the rules
#   make bench       time the workloads      ARGS="mlp --size small" goes to benchmarks/run.py
#
# PYTHON is the interpreter that makes the environments. To benchmark in an environment that
# already has wengert and its `bench` extra, give BENCH_PYTHON=path/to/python.

PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
BENCH_PYTHON ?= $(BENCH_VENV)/bin/python
ARGS ?=

.PHONY: demo cantilever digits test lint docs bench clean

demo: $(VENV)/has-wengert
	$(VENV)/bin/python examples/fit_simulation.py

cantilever: $(VENV)/has-examples
	$(VENV)/bin/python examples/cantilever.py $(ARGS)

digits: $(VENV)/has-examples
	$(VENV)/bin/python examples/digits.py $(ARGS)

test: $(VENV)/has-test
	$(VENV)/bin/python -m pytest -n auto $(ARGS)

lint: $(VENV)/has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/has-wengert
	$(VENV)/bin/python tests/support_table.py

bench: $(if $(filter $(BENCH_VENV)/bin/python,$(BENCH_PYTHON)),$(BENCH_VENV)/has-bench)
	$(BENCH_PYTHON) benchmarks/run.py $(ARGS)
	$(if $(ARGS),,$(BENCH_PYTHON) benchmarks/training.py)
	$(if $(ARGS),,$(BENCH_PYTHON) benchmarks/scaling.py)
	$(if $(ARGS),,$(BENCH_PYTHON) benchmarks/growth.py)

clean:
	rm -rf $(VENV) $(BENCH_VENV) build dist .mypy_cache .pytest_cache .ruff_cache

# A `has-` file records a finished install, so an interrupted one is done again.
$(VENV)/has-wengert $(BENCH_VENV)/has-wengert: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable .
	$(@D)/bin/python -m compileall -q src  # As pip does for an install that is not editable.
	touch $@

$(VENV)/has-test $(VENV)/has-lint $(VENV)/has-examples: $(VENV)/has-%: $(VENV)/has-wengert
	$(@D)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BENCH_VENV)/has-bench: $(BENCH_VENV)/has-wengert
	$(@D)/bin/python -m pip install --quiet --editable ".[bench]"
	touch $@
