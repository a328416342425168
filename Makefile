# Each target installs what it needs into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = "$(BIN)/python" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo run test test-slow lint install

demo: $(VENV)/.installed
	"$(BIN)/shiftset" demo

run: $(VENV)/.installed
	"$(BIN)/shiftset" run

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x "$(BIN)/python" || "$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --editable .
	touch "$@"

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.installed
	"$(BIN)/python" -m pip install --quiet --editable ".[dev]"
	touch "$@"
