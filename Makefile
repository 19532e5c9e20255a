PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs

demo: .venv/.lab
	$(BIN)/lab demo

test: .venv/.dev
	.ci/system-packages
	$(BIN)/pytest --numprocesses 2 --dist worksteal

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
