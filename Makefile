PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The latest release, whose gRPC contract must still hold.
RELEASED := acca1d7

.PHONY: run test test-vm lint breaking stubs bench soak

run: $(VENV)/installed
	$(BIN)/python examples/quickstart.py

# In the files' order, or the long stories of one test each would all come last.
test: $(VENV)/installed
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Debian 12 and 13 under emulation. Needs root, qemu-system-x86, debootstrap and the git history.
# To run a part: make test-vm VM_OPTIONS='--system trixie --boot usual -k docker'
VM_CACHE ?= $(HOME)/.cache/steppe-vm
test-vm: $(VENV)/installed
	$(BIN)/python -m tests.vm --cache $(VM_CACHE) $(VM_OPTIONS)

lint: $(VENV)/installed breaking
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs the git history.
breaking: $(VENV)/installed
	mkdir -p $(VENV)/released
	git archive --output $(VENV)/released/proto.tar $(RELEASED):proto
	$(BIN)/buf breaking proto --against $(VENV)/released/proto.tar

# After editing a .proto file.
stubs: $(VENV)/installed
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=proto --pyi_out=proto \
		proto/steppe_proto/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=proto \
		proto/steppe_proto/v1/*_service.proto

# Needs Nomad 1.11.3 on PATH, and root for a network namespace with only loopback.
WORKLOADS ?= bulk spread:allocs=500 spread many system latency storm failover packing startup
SERVERS ?= 3
bench: $(VENV)/installed
	tests/support/loopback-only $(BIN)/python -m bench -s $(SERVERS) -r 3 \
		-t nomad -t bench.target:SteppeCluster $(WORKLOADS)

SEEDS ?= 2000
soak: $(VENV)/installed
	$(BIN)/python -m tests.faults.soak --seeds $(SEEDS) --all-modes

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
