PYTHON ?= python3
BIN := .venv/bin
NEWEST ?= .venv-newest

.PHONY: demo test test-oldest test-newest install-newest lint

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
		--editable ".[test,heic,raw,video,web,cluster,sources,watch]"
	touch $@

# The tests with today's version of each library, but for the semantic extra. The default Python is the newest for
# which they all have wheels; name another as in `make test-newest PYTHON=python3.13`.
test-newest: install-newest
	$(NEWEST)/bin/pytest -n auto --dist loadgroup

install-newest: PYTHON = python3.14
install-newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet uv
	$(NEWEST)/bin/uv pip install --quiet --python $(NEWEST) --upgrade --only-binary :all: --no-binary cbir \
		--editable ".[test,heic,raw,video,web,cluster,interop,sources,sources-test,watch]"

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
