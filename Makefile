PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard native/kernels/* native/bindings/*)

.PHONY: demo test lint bench test-frameworks

demo: $(VENV)/.built
	$(BIN)/boxwright demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One topic alone: make bench ONLY=nms
bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks $(ONLY)

# Checks against the frameworks' own classes. They are gigabytes, so they get their own environment.
test-frameworks:
	$(MAKE) VENV=.venv-frameworks .venv-frameworks/.with-frameworks
	.venv-frameworks/bin/pip install --quiet --no-deps ultralytics yolov5
	.venv-frameworks/bin/python -m pytest tests/frameworks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.built
