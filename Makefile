PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/core.installed
	$(BIN)/cbir demo

test: .venv/test.installed
	$(BIN)/pytest -n auto --dist loadgroup

lint: .venv/lint.installed .venv/web.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One extra of pyproject.toml, such as `make .venv/heic.installed`.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
