PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-agents lint lint-workflows

demo: .venv/installed
	$(BIN)/selfrelease demo

# With SELFRELEASE_TEST_ALL=1, as in CI, the long scenarios run too.
test: .venv/installed
	$(BIN)/pytest -q -n auto --dist worksteal $(if $(SELFRELEASE_TEST_ALL),,-m "not downloads and not long")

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
