PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-agents lint lint-workflows

demo: .venv/installed
	$(BIN)/selfrelease demo

test: .venv/installed
	$(BIN)/pytest -q -n auto --dist worksteal

# Six real frameworks, each installed from its registry. AGENTS="anthropic or typescript" runs some.
test-agents: .venv/installed
	$(BIN)/pytest -q -n 2 -m downloads -k "$(AGENTS)" tests/agents

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

lint-workflows: .venv/installed
	actionlint
	$(BIN)/zizmor --offline --quiet .

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
