PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-fast soak soak-tests soak-versions soak-image bench lint format lab venv clean

demo: $(VENV)/.product
	@$(BIN)/cachelet demo

test: venv
	$(BIN)/pytest $(ARGS)

test-fast: venv
	$(BIN)/pytest --numprocesses=logical --dist=worksteal -m "not lab and not slow" $(ARGS)

soak: soak-tests $(if $(ARGS),,soak-versions soak-image)

soak-tests: venv
	CACHELET_SOAK=1 $(BIN)/pytest --timeout=0 $$(grep -rlE 'scaled\(|SOAK|mark\.vm\(' tests --include='test_*.py') $(ARGS)

soak-versions: venv
	hack/test-versions

soak-image: venv
	hack/test-image

bench: venv
	hack/lab/fetch runtimes kubernetes bench
	$(BIN)/python -m compileall -q agent
	$(BIN)/python -m bench $(ARGS)

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" hack/generate-proto --check
	$(BIN)/python hack/generate-schemas --check

format: venv
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lab:
	hack/lab/fetch

venv: $(VENV)/.tools

clean:
	rm -rf $(VENV) build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.product: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("cachelet needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	@touch $@

# The pip that comes with Python may be too old for --group.
$(VENV)/.tools: $(VENV)/.product
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --group dev
	@touch $@
