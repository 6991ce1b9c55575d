# Short names for everyday commands. docs/development.md says what each needs.
TRACES ?= ../shared/data
PEERS ?= ../shared/yardstick
PYTHON ?= python3
BINARY := target/release/vmforecast

.PHONY: build test lint generate demo bench accuracy pretrain

build:
	cargo build --release --locked

test:
	cargo test --release --locked

lint:
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- --deny warnings
	shellcheck .ci/run tests/cluster/testbed.sh
	helm lint --strict charts/vmforecast
	ruff check benches
	ruff format --check benches
	mypy --strict benches

generate: build
	$(BINARY) crd > crds/vmloadforecasters.yaml
	cp crds/vmloadforecasters.yaml charts/vmforecast/files/

demo:
	cargo run --release --locked --example demo

bench: build target/pretrain
	$(PYTHON) benches/speed.py $(BINARY) target/pretrain $(PEERS)

accuracy: build
	$(PYTHON) benches/accuracy.py $(BINARY) $(TRACES)

pretrain: build target/pretrain
	$(BINARY) pretrain target/pretrain --out src/forecast/fleet/pretrained.safetensors

target/pretrain:
	tar -xf $(TRACES)/pretrain.tar.xz -C target
