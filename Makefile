# Each target installs the parts of the lab that it needs, and builds only what it runs. tests/README.md has the tests.
#
# make demo       applies examples/quickstart
# make check      Rust's formatter and linter, and the tests that need only Rust
# make test       every part against real programs
# make test-full  that, the long campaigns, and the ways to install
# make dist       an archive in target/dist
#
# FLAGS                 more arguments for pytest or Cargo, such as FLAGS='-k drift'
# PROFILE               Cargo's profile for the archive and for `cargo install`
# TERRANE_LAB           where pinned programs and providers are installed
# TERRANE_ORACLE_CACHE  where OpenTofu's side of each differential case is recorded

export TERRANE_LAB ?= $(CURDIR)/.cache/lab
export TERRANE_ORACLE_CACHE ?= $(CURDIR)/.cache/oracle

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TERRANE := $(TARGET)/debug/terrane
PROFILE ?= release
PACK := python3 scripts/dist.py "$(TARGET)/$(PROFILE:dev=debug)/terrane" "$(TARGET)/dist"
LINT := .cache/lint
INSTALL := python3 scripts/lab.py "$(TERRANE_LAB)"
IN_LAB := env -u AWS_CA_BUNDLE \
	PATH="$(TERRANE_LAB)/conda/bin:$(TERRANE_LAB)/venv/bin:$$PATH" \
	TF_CLI_CONFIG_FILE="$(TERRANE_LAB)/tofurc" \
	TERRANE_TEST_MIRROR="$(TERRANE_LAB)/mirror" \
	TERRANE_CACHE_DIR="$(CURDIR)/.cache/terrane" \
	CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
OFFLINE := $(IN_LAB) scripts/offline
PYTHON := "$(TERRANE_LAB)/venv/bin/python"
PYTEST := $(OFFLINE) $(PYTHON) -m pytest
# Builds one program, from the same libraries as `cargo test` builds. With `--package`, or without `--examples`, Cargo
# would leave out the features that only tests ask for, and compile everything above tokio a second time.
BUILD := cargo build --locked --workspace --examples --bin

TESTS := test-rust test-least test-lab test-manual test-expressions test-cases test-formats test-transcripts \
	test-tools test-histories test-fmt test-services test-crash test-reading test-aws test-gke test-function \
	test-operator test-gardener
LONG_TESTS := simulate test-kills test-random-expressions test-install test-package

.PHONY: demo check test test-full $(TESTS) $(LONG_TESTS) test-checkout fuzz lab build lint bench dist picture reference
.NOTPARALLEL:

demo:
	$(INSTALL) demo
	cargo build --locked --package terrane
	$(IN_LAB) "$(TERRANE)" -chdir=examples/quickstart apply -auto-approve

test: override FLAGS :=
test: lab $(TESTS)

test-full: test $(LONG_TESTS)
	$(MAKE) test-services FLAGS='-m full'
	$(MAKE) test-histories FLAGS='--count 1000'
	$(MAKE) test-gardener FLAGS='--count 100 --seed 10 -k killed_create'

check:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo test --locked --workspace

# All of it at once, which is quicker than part by part.
lab:
	$(INSTALL) pytest tofu terraform terragrunt vault jq helm cluster grpc demo providers aws google kubernetes openstack tools \
		services

build:
	$(BUILD) terrane

# Plain `cargo test`, with the proof that it needs nothing else.
test-rust:
	cargo test --locked --workspace --no-run
	scripts/offline cargo test --frozen --workspace --config 'target."cfg(unix)".runner="$(CURDIR)/scripts/only-rust"' $(FLAGS)

test-least:
	cargo test --locked --package sdk-least --test least $(FLAGS)

test-lab:
	$(INSTALL) tofu terraform terragrunt vault cluster grpc demo providers aws google kubernetes
	cargo test --locked --workspace --test lab --no-run
	$(OFFLINE) cargo test --frozen --workspace --test lab $(FLAGS)

test-manual: build
	$(INSTALL) pytest helm cluster demo providers
	$(PYTEST) tests/manual $(FLAGS)

test-expressions: build
	$(INSTALL) pytest tofu
	$(PYTEST) tests/expressions $(FLAGS)

test-random-expressions: build
	$(INSTALL) pytest tofu
	$(PYTEST) -n 2 tests/expressions/test_random.py --count 10000 $(FLAGS)

test-cases: build
	$(INSTALL) pytest tofu demo providers kubernetes
	$(PYTEST) -n 2 tests/cases/test_steps.py $(FLAGS)

test-formats: build
	$(INSTALL) pytest tofu demo providers kubernetes
	$(PYTEST) -n 2 tests/cases/test_formats.py $(FLAGS)

test-transcripts: build
	$(INSTALL) pytest tofu terraform jq cluster grpc demo providers aws google kubernetes
	$(PYTEST) -n 2 tests/transcripts $(FLAGS)

test-tools: build
	$(INSTALL) pytest demo tools
	$(PYTEST) tests/tools $(FLAGS)

test-histories: build
	$(INSTALL) pytest tofu
	$(PYTEST) -n 2 tests/histories $(FLAGS)

test-fmt: build
	$(INSTALL) pytest tofu
	$(PYTEST) tests/fmt $(FLAGS)

test-services: build
	$(INSTALL) pytest tofu terraform vault jq cluster demo providers aws services
	$(PYTEST) -n 4 tests/services $(FLAGS)

test-crash: build
	$(INSTALL) pytest tofu demo providers
	$(PYTEST) tests/crash $(FLAGS)

test-kills: build
	$(INSTALL) pytest tofu vault jq cluster demo providers aws services
	$(PYTEST) tests/crash --count 100 $(FLAGS)
	$(PYTEST) -n 10 tests/crash --count 20 -m full $(FLAGS)

test-reading: build
	$(INSTALL) pytest tofu aws
	$(PYTEST) tests/reading $(FLAGS)

test-aws: build
	$(INSTALL) pytest tofu aws
	$(PYTEST) tests/modules $(FLAGS)

test-gke: build
	$(INSTALL) pytest tofu cluster google kubernetes
	$(BUILD) example-gke
	$(PYTEST) tests/gke $(FLAGS)

test-function: build
	$(INSTALL) pytest grpc
	GRPC_VERBOSITY=NONE $(PYTEST) tests/function $(FLAGS)

# Their scenarios mostly wait, so they have more workers than there are cores.
test-operator: build
	$(INSTALL) pytest terraform helm cluster demo providers aws
	$(PYTEST) -n 6 tests/vela $(FLAGS)

test-gardener: build
	$(INSTALL) pytest tofu helm cluster providers openstack
	$(PYTEST) -n 16 tests/gardener $(FLAGS)

# By hand, such as FLAGS='-k konfig --checkout ../konfig'.
test-checkout: build
	$(INSTALL) pytest tofu terraform helm cluster demo providers aws google
	$(PYTEST) tests/modules tests/upstream -m checkout $(FLAGS)

# Needs a nightly toolchain, cargo-fuzz and a C++ compiler.
fuzz:
	python3 fuzz/campaign.py $(FLAGS)

simulate:
	TERRANE_HISTORIES=$(or $(HISTORIES),100000) cargo test --locked --profile simulation --package terrane-engine --test it \
		no_history -- --nocapture

test-install: dist
	$(INSTALL) pytest demo google
	$(IN_LAB) CARGO_TARGET_DIR="$(TARGET)" $(PYTHON) -m pytest tests/install -m full --cargo-profile=$(PROFILE) \
		--archive="$$($(PACK))" $(FLAGS)

# Libraries leave the version of Kubernetes to their users, and here Cargo builds each alone, without our profiles.
test-package:
	K8S_OPENAPI_ENABLED_VERSION=1.33 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
		cargo package --locked --target-dir "$(TARGET)/packages" --workspace \
		--exclude example-gke --exclude generated-random --exclude harness --exclude protogen --exclude sdk-least $(FLAGS)

dist:
	cargo build --locked --profile $(PROFILE) --package terrane
	$(PACK)

reference:
	UPDATE_REFERENCE=1 cargo test --locked --workspace --bins reference

picture: build
	$(INSTALL) google
	$(OFFLINE) python3 -m scripts.picture "$(TERRANE)" >docs/plan.svg

lint: $(LINT)/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	K8S_OPENAPI_ENABLED_VERSION=1.33 cargo clippy --locked --package terrane-sdk --features engine -- -D warnings
	cargo clippy --locked --package sdk-least --test least -- -D warnings
	RUSTDOCFLAGS=-Dwarnings cargo doc --locked --workspace --lib --no-deps
	$(LINT)/conda/bin/cargo-deny --locked check --hide-inclusion-graph bans licenses sources
	$(LINT)/conda/bin/actionlint .github/workflows/*.yml
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	CUSTOM_LIBFUZZER_PATH=./libunused.a cargo clippy --manifest-path fuzz/Cargo.toml --target-dir "$(TARGET)" -- -D warnings
	$(LINT)/bin/ruff check .
	$(LINT)/bin/ruff format --check .
	$(LINT)/bin/mypy

$(LINT)/installed: scripts/lint-requirements.txt scripts/lab.py
	python3 -m venv $(LINT)
	$(LINT)/bin/pip install --quiet --requirement $<
	python3 scripts/lab.py $(LINT) lint
	touch $@

# A missed goal fails it, once every benchmark has run.
bench: lab
	cargo build --locked --release --package terrane --package example-gke
	export BENCH_PAGE=docs/performance.md; failed=0; \
	measure() { $(OFFLINE) $(PYTHON) -m "$$@" || failed=1; }; \
	measure benchmarks.latency_speed "$(TARGET)/release/terrane" $(if $(VPC),--vpc "$(VPC)") \
		$(if $(EKS),--eks "$(EKS)") $(if $(KMS),--kms "$(KMS)"); \
	measure benchmarks.speed "$(TARGET)/release/terrane" $(if $(VPC),--vpc "$(VPC)"); \
	for name in growth floor mocks spec configuration infrastructure function extra; do \
		measure benchmarks.$${name}_speed "$(TARGET)/release/terrane"; \
	done; \
	measure benchmarks.sdk_speed "$(TARGET)/release/example-gke"; \
	exit $$failed
