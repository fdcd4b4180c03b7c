PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The peers' newest releases need Python 3.12 or later: `make bench PYTHON=python3.12`.
BENCH_VENV ?= .venv-bench

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/weald fit examples/penguins.csv --target species --report report.html

test: lint
	$(BIN)/pytest -q -n 2 --dist loadgroup
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -m kernels
	PYTHONPATH=tests/sklearn_suite $(BIN)/pytest -q -p swap -c tests/sklearn_suite/pytest.ini \
		--pyargs sklearn.tree.tests.test_tree sklearn.tree.tests.test_monotonic_tree \
		sklearn.ensemble.tests.test_forest sklearn.ensemble.tests.test_bagging \
		sklearn.ensemble.tests.test_weight_boosting sklearn.ensemble.tests.test_gradient_boosting \
		sklearn.ensemble._hist_gradient_boosting.tests.test_gradient_boosting

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(BENCH_VENV)/.installed-bench
	$(BENCH_VENV)/bin/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

%/bin/python:
	$(PYTHON) -m venv $*

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@

$(BENCH_VENV)/.installed-bench: pyproject.toml | $(BENCH_VENV)/bin/python
	$(BENCH_VENV)/bin/python -m pip install -q -e ".[bench]"
	touch $@
