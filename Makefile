BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)
WORKERS := --numprocesses auto --maxprocesses 4 --dist loadfile
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/grpcurl/bin:$(PATH)

# Tests and labs start hundreds of processes. Without cached bytecode each compiles all it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-labs test-rest lint setup test-tools stubs

## Run a training job across two sites, under ECMP and under the plan.
demo: setup
	$(BIN)/aidc demo

## Run the linters and the quick tests, for use while working.
check: lint
	$(BIN)/pytest -m "not lab and not slow" $(WORKERS)

## Run every check and every test.
test: test-tools
	@$(MAKE) --no-print-directory --jobs 2 --keep-going test-labs test-rest

# Labs pace real packets and mostly wait. They run one at a time, and the rest yields the cores to them.
test-labs:
	$(BIN)/pytest -m lab

test-rest:
	@report=$$({ nice $(MAKE) lint && nice $(BIN)/pytest -m "not lab" $(WORKERS); } 2>&1); \
		status=$$?; printf '\n%s\n' "$$report"; exit $$status

lint: .venv/synced
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint proto
	for image in tests/promises/releases/*/api.binpb; do \
		$(BIN)/buf breaking proto --against $$image || exit; done
	scripts/stubs.sh --check
	$(BIN)/python scripts/command_reference.py --check

## Regenerate the gRPC stubs and the command reference.
stubs: .venv/synced
	scripts/stubs.sh
	$(BIN)/python scripts/command_reference.py

setup: .venv/synced
	@scripts/apt-install.sh mininet openvswitch-switch ethtool iproute2 iputils-ping \
		|| echo "The lab needs these packages. Without them the demo uses the model fabric."

test-tools: setup
	@scripts/test-tools.sh

# --inexact keeps PyTorch, which scripts/test-tools.sh installs beside the locked packages.
.venv/synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --inexact
	@touch $@

.tools/bin/uv:
	@echo "Installing uv into .tools/"
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install.sh python3-venv
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
