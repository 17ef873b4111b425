PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-oldest lint

demo: .venv/core.installed
	$(BIN)/cbir demo

test: .venv/test.installed
	$(BIN)/pytest -n auto --dist loadgroup

# The tests with the lowest version that pyproject.toml allows of each library, but for the semantic extra.
test-oldest: .venv-oldest/installed
	.venv-oldest/bin/pytest -n auto --dist loadgroup

.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet uv
	.venv-oldest/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct \
		--editable ".[test,heic,raw,video,web,cluster]"
	touch $@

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
