# Short names for everyday commands. docs/development.md says what each needs.
TRACES ?= ../shared/data
PYTHON ?= python3
SEED ?= 1
GPU_TESTS := nn::tests forecast::tests::gradients forecast::fleet::gpu
BINARY := target/release/vmforecast

.PHONY: build test lint generate demo bench accuracy paper scale soak pretrain cuda-test gpu-build gpu-check

build:
	cargo build --release --locked

test:
	cargo test --release --locked

lint:
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- --deny warnings
	shellcheck .ci/run tests/cluster/testbed.sh deploy/generate.sh examples/autoscalers/replicas.sh
	actionlint
	helm lint --strict charts/vmforecast
	ruff check benches
	ruff format --check benches
	mypy --config-file benches/mypy.ini benches

generate: build
	$(BINARY) crd > crds/vmloadforecasters.yaml
	cp crds/vmloadforecasters.yaml charts/vmforecast/files/
	deploy/generate.sh > deploy/install.yaml

demo:
	cargo run --release --locked --example demo

bench: build target/pretrain
	$(PYTHON) benches/speed.py $(BINARY) target/pretrain

accuracy: build
	$(PYTHON) benches/accuracy.py $(BINARY) $(TRACES)

paper: build
	$(PYTHON) benches/baselines.py $(BINARY) $(TRACES)
	$(PYTHON) benches/paper.py $(BINARY) $(TRACES) docs/paper

scale:
	cargo run --release --locked --example scale

soak:
	VMFORECAST_SOAK=$(SEED),1800 cargo test --release --locked --test cluster soak

# The kernels' tests without a GPU, on a driver that runs their source on the CPU. It needs nvcc.
cuda-test:
	cargo clippy --release --locked --all-targets --features cuda -- --deny warnings
	mkdir -p target/emulated
	$(CXX) -std=c++17 -O2 -shared -fPIC tests/cuda/driver.cpp -o target/emulated/libcuda.so
	LD_LIBRARY_PATH=$(CURDIR)/target/emulated cargo test --release --locked --features cuda --lib -- $(GPU_TESTS)

# Leaves in target/gpu all that gpu-check needs.
gpu-build:
	cargo build --release --locked --features cuda
	install -sD $(BINARY) target/gpu/vmforecast
	install -s "$$(cargo test --release --locked --features cuda --lib --no-run --message-format json | jq -r '.executable // empty')" target/gpu/tests

gpu-check:
	target/gpu/tests $(GPU_TESTS)
	$(PYTHON) benches/gpu.py target/gpu/vmforecast

pretrain: build target/pretrain
	$(BINARY) pretrain target/pretrain --out src/forecast/fleet/pretrained.safetensors

target/pretrain:
	tar -xf $(TRACES)/pretrain.tar.xz -C target
