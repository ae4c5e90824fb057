PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# A test skips, and says why, if one of these cannot be fetched.
TOOLS := grpcurl buf valkey-server kustomize docker-compose promtool

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile these anew.
PACKAGES := client coordinator node ops protos

.PHONY: run quick test tools lint setup etcd valkey bench bench-latency bench-scale bench-overload bench-costs
.PHONY: bench-failover bench-split bench-live bench-features bench-recovery bench-limits
.PHONY: chaos simulate reference release-samples

run: .venv/installed
	$(BIN)/rankband serve --data data

test: .venv/installed-dev tools
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(FLAGS)

tools: etcd
	for tool in $(TOOLS); do scripts/fetch-tool $$tool || true; done
	scripts/fetch-tool minio minio-server || true
	scripts/fetch-chromium || true

# The tests that take seconds, and need no tool that has to be fetched.
QUICK := $(addprefix tests/,test_timing.py client/model client/concurrency/test_waiting.py \
	client/reads/test_cut_protocol.py client/transport node/concurrency node/storage \
	node/ledger node/replication/test_in_sync.py node/replication/test_machine.py \
	node/moderation/test_rules.py node/auth/test_every_door.py coordinator/test_reconciler.py \
	coordinator/catalog/test_seasons.py)

quick: lint
	$(BIN)/pytest -n 2 --dist loadfile $(QUICK)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 -p rankband
	$(BIN)/lint-imports --no-cache

setup: .venv/installed

etcd: $(BIN)/python
	scripts/fetch-tool etcd

valkey: $(BIN)/python
	scripts/fetch-tool valkey-server

# A benchmark takes flags as in: make bench FLAGS=--help
bench: .venv/installed-dev valkey
	$(BIN)/python -m benchmarks.valkey $(FLAGS)

bench-latency: .venv/installed etcd
	$(BIN)/python -m benchmarks.latency $(FLAGS)

bench-scale: .venv/installed
	$(BIN)/python -m benchmarks.scale $(FLAGS)

bench-overload: .venv/installed etcd
	$(BIN)/python -m benchmarks.overload $(FLAGS)

bench-costs: .venv/installed etcd
	$(BIN)/python -m benchmarks.costs $(FLAGS)

bench-failover: .venv/installed etcd
	$(BIN)/python -m benchmarks.failover

bench-split: .venv/installed etcd
	$(BIN)/python -m benchmarks.split $(FLAGS)

bench-live: .venv/installed
	$(BIN)/python -m benchmarks.live

bench-features: .venv/installed etcd
	$(BIN)/python -m benchmarks.features $(FLAGS)

bench-recovery: .venv/installed etcd
	$(BIN)/python -m benchmarks.recovery $(FLAGS)

bench-limits: .venv/installed etcd
	$(BIN)/python -m benchmarks.limits $(FLAGS)

chaos: .venv/installed-dev etcd
	$(BIN)/python -m tests.chaos --minutes 10

simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation.faults 0 10000
	$(BIN)/python -m tests.simulation.faults 0 2000 clubs

reference: .venv/installed-dev
	$(BIN)/python -m tests.python_reference

release-samples: .venv/installed-dev etcd
	$(BIN)/python -m tests.compatibility

SOURCES := pyproject.toml constraints.txt $(wildcard protos/rankband_protos/*/*.proto)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rankband needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/installed-dev: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
