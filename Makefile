PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet $(INSTALL_FLAGS) --constraint constraints.txt --editable
# With it, each of the tests' many processes would compile the lab again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs programs

demo: .venv/.lab
	$(BIN)/lab demo

# Three processes keep two cores busy, since tests also wait for the disk and for time to pass.
test: .venv/.dev programs
	$(BIN)/pytest --numprocesses 3 --dist worksteal

programs:
	.ci/system-packages

lint: .venv/.dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc

docs: .venv/.lab
	$(BIN)/python docs/cli.py > docs/cli.md
	$(BIN)/python runs/page.py > docs/study.md

.venv/.lab: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[dev,ray]'
	touch $@ .venv/.lab

node_modules/.package-lock.json: package.json package-lock.json
	.ci/system-packages npm:npm
	npm ci --ignore-scripts --no-audit --no-fund
