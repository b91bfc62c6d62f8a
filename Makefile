# Every target sets up what it needs in .venv, so Python 3.11 or later and make are enough.

PYTHON ?= python3
# Each test process starts servers and workers of its own, and often waits for them. Four fill two cores.
JOBS ?= 4
BIN := .venv/bin
# A file stays in one process, so that its tests share their servers and workers. tests/support/speed.py orders them.
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder -p no:schemathesis
PIP := $(BIN)/python -m pip --disable-pip-version-check
# Installs into the virtualenv $(1). With UV=uv that takes a few seconds, where pip takes most of a minute.
install = $(if $(UV),$(UV) pip install --python $(1)/bin/python,$(1)/bin/python -m pip --disable-pip-version-check install)

# The folders of `make test-fast`, which must stay under a minute.
FAST := core models scenarios streams

# Release 0.1.0, and where `make upgrade-check` installs it.
OLD_COMMIT := 0701746f1508699101d6db01fda32425555bc19a
OLD := .cache/release-0.1.0

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.cache/tools/bin:$(PATH)
# Many container images set this, and then every process that a test starts compiles our modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo chat test test-fast lint format chaos upgrade-check bench test-live constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/has-core ## Kill a worker mid-run, and watch another finish; MODEL=ID or AGENT_CORE_MODEL uses a real model
	@$(BIN)/agent-workers demo $(if $(MODEL),--model '$(MODEL)')

chat: .venv/has-core ## Start the chat page in examples/chat; needs Node.js with npm
	@$(BIN)/python examples/chat/start.py

test: .venv/has-dev ## Run the tests; ARGS goes to pytest
	$(PYTEST) $(ARGS)

test-fast: .venv/has-dev ## Run the core's tests, and each scenario on the drivers that need no worker
	$(PYTEST) $(addprefix tests/,$(FAST)) -m 'not on_workers' $(ARGS)

lint: .venv/has-dev ## Check style, format, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/has-dev ## Mend what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

chaos: .venv/has-dev ## Break workers, servers and the network under load; needs PostgreSQL, PgBouncer and Redis
	$(BIN)/python -m tests.chaos $(ARGS)

upgrade-check: .venv/has-dev $(OLD)/installed ## Run release 0.1.0 before, beside and after today's code
	$(PYTEST) tests/upgrade $(ARGS)

bench: .venv/has-bench ## Measure against the peers; ARGS="W1 --rounds 1" narrows it
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.growth)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.pooled)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.waits)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.fairness)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.million)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.open_streams)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.startup)

test-live: .venv/has-live ## Test with a real local model; the first run downloads 3.4 GB
	$(BIN)/python -m tests.live.local_model --build-only
	$(BIN)/pytest tests/live $(ARGS)

constraints: ## Pin the versions that .venv holds now
	{ echo '# Written by `make constraints`.'; $(PIP) freeze --exclude-editable; } > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# One marker for each extra; "core" is the package with none.
.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,.venv) --quiet --constraint constraints.txt --editable '.$(if $(filter-out core,$*),[$*])'
	@touch $@

$(OLD)/installed: | $(BIN)/python
	@git cat-file -e $(OLD_COMMIT) 2>/dev/null || { \
		echo 'Release 0.1.0 is not in the git history here. In a shallow clone, run: git fetch --unshallow' >&2; exit 1; }
	rm -rf $(OLD)
	mkdir -p $(OLD)/source
	git archive $(OLD_COMMIT) | tar -x -C $(OLD)/source
	$(BIN)/python -m venv $(OLD)/venv
	$(call install,$(OLD)/venv) --quiet --constraint $(OLD)/source/constraints.txt './$(OLD)/source[postgres]'
	@touch $@
