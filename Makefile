# Each target installs what it needs first. tests/README.md describes the checks.
#
# make demo       applies examples/quickstart
# make check      Rust's formatter and linter, and the quick tests, which need no server
# make test       every part against real programs
# make test-full  that, the long campaigns, and the ways to install
# make dist       an archive in target/dist
#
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
IN_LAB := env -u AWS_CA_BUNDLE \
	PATH="$(TERRANE_LAB)/conda/bin:$(TERRANE_LAB)/venv/bin:$$PATH" \
	TF_CLI_CONFIG_FILE="$(TERRANE_LAB)/tofurc" \
	TERRANE_TEST_MIRROR="$(TERRANE_LAB)/mirror" \
	TERRANE_CACHE_DIR="$(CURDIR)/.cache/terrane" \
	CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
OFFLINE := $(IN_LAB) scripts/offline

# Their tests start no server. Those of the language ask OpenTofu.
QUICK_CRATES := value model engine hcl spec select

TESTS := test-rust test-manual test-expressions test-cases test-formats test-transcripts test-histories test-fmt \
	test-crash test-aws test-gke test-function test-operator test-gardener
LONG_TESTS := simulate test-kills test-random-expressions test-install test-package

.PHONY: demo check test test-full $(TESTS) $(LONG_TESTS) fuzz lab build lint bench dist picture
.NOTPARALLEL:

demo:
	python3 scripts/lab.py demo "$(TERRANE_LAB)"
	cargo build --locked --package terrane
	$(IN_LAB) "$(TERRANE)" -chdir=examples/quickstart apply -auto-approve

test: override CASES :=
test: override FLAGS :=
test: $(TESTS)

test-full: test $(LONG_TESTS)
	$(MAKE) test-histories FLAGS='--count 1000'
	$(MAKE) test-gardener FLAGS='--kills 100 --seed 10 kill_'

check: lab
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(OFFLINE) cargo test --frozen --workspace --lib
	$(OFFLINE) cargo test --frozen --test it $(QUICK_CRATES:%=--package terrane-%)

lab:
	python3 scripts/lab.py test "$(TERRANE_LAB)"

build:
	cargo build --locked --workspace --all-targets

test-rust: lab build
	$(OFFLINE) cargo test --frozen --workspace

test-expressions: lab build
	$(OFFLINE) python3 tests/expressions.py "$(TERRANE)" tests/expressions/*.txt
	$(OFFLINE) python3 tests/random_expressions.py "$(TERRANE)"
	$(OFFLINE) python3 tests/random_inputs.py "$(TERRANE)"

test-random-expressions: lab build
	$(OFFLINE) python3 tests/random_expressions.py "$(TERRANE)" --count 10000 $(FLAGS)

# Needs a nightly toolchain, cargo-fuzz and a C++ compiler.
fuzz:
	python3 fuzz/campaign.py $(FLAGS)

test-cases: lab build
	$(OFFLINE) python3 tests/differential.py "$(TERRANE)" $(or $(CASES),tests/cases/*.txtar) $(FLAGS)

test-formats: lab build
	$(OFFLINE) python3 tests/formats.py "$(TERRANE)" $(or $(CASES),tests/cases/*.txtar) $(FLAGS)

test-transcripts: lab build
	$(OFFLINE) tests/transcripts.sh "$(TERRANE)" $(or $(CASES),tests/transcripts/*.sh)

test-histories: lab build
	$(OFFLINE) python3 tests/random_histories.py "$(TERRANE)" $(FLAGS)

test-fmt: lab build
	$(OFFLINE) python3 tests/fmt.py "$(TERRANE)" tests/cases tests/fmt tests/modules tests/roots

test-crash: lab build
	$(OFFLINE) python3 tests/crash.py "$(TERRANE)" --kills 5

test-kills: lab build
	$(OFFLINE) python3 tests/crash.py "$(TERRANE)" --kills 100
	$(OFFLINE) python3 tests/with_backend.py kubernetes python3 tests/crash.py "$(TERRANE)" --kills 20
	$(OFFLINE) python3 tests/with_backend.py s3 python3 tests/crash.py "$(TERRANE)" --kills 20

test-aws: lab build
	$(OFFLINE) python3 tests/real_module.py "$(TERRANE)" tests/roots/network.tf tests/modules/network

test-operator: lab build
	$(OFFLINE) python3 tests/configuration.py "$(TERRANE)" $(FLAGS)

test-gardener: lab build
	$(OFFLINE) python3 tests/infrastructure.py "$(TERRANE)" $(FLAGS)

test-gke: lab build
	$(OFFLINE) tests/gke/check.sh "$(TERRANE)"
	$(OFFLINE) tests/gke/check.sh "$(TARGET)/debug/example-gke" sdk

test-function: lab build
	GRPC_VERBOSITY=NONE $(OFFLINE) "$(TERRANE_LAB)/venv/bin/python" tests/function_server.py "$(TERRANE)"

simulate:
	TERRANE_HISTORIES=$(or $(HISTORIES),100000) cargo test --locked --profile simulation --package terrane-engine --test it \
		no_history -- --nocapture

test-manual: lab build
	$(OFFLINE) python3 tests/walkthrough.py "$(TERRANE)"

test-install: lab dist
	$(IN_LAB) CARGO_TARGET_DIR="$(TARGET)" python3 tests/install.py --profile=$(PROFILE) --archive="$$($(PACK))" \
		$(or $(WAYS),archive git sdk)

# Libraries leave the version of Kubernetes to their users, and here Cargo builds each alone, without our profiles.
test-package:
	K8S_OPENAPI_ENABLED_VERSION=1.33 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
		cargo package --locked --target-dir "$(TARGET)/packages" --workspace \
		--exclude example-gke --exclude generated-random $(FLAGS)

dist:
	cargo build --locked --profile $(PROFILE) --package terrane
	$(PACK)

picture: lab build
	$(OFFLINE) python3 scripts/picture.py "$(TERRANE)" >docs/plan.svg

lint: $(LINT)/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	K8S_OPENAPI_ENABLED_VERSION=1.33 cargo clippy --locked --package terrane-sdk --features engine -- -D warnings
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
	python3 scripts/lab.py lint $(LINT)
	touch $@

# A missed goal fails it, once every benchmark has run.
bench: lab
	cargo build --locked --release --package terrane --package example-gke
	export BENCH_PAGE=docs/performance.md; failed=0; \
	measure() { $(OFFLINE) "$(TERRANE_LAB)/venv/bin/python" "$$@" || failed=1; }; \
	measure tests/speed.py "$(TARGET)/release/terrane" $(if $(VPC),--vpc "$(VPC)"); \
	for name in growth floor spec configuration infrastructure function extra; do \
		measure tests/$${name}_speed.py "$(TARGET)/release/terrane"; \
	done; \
	measure tests/sdk_speed.py "$(TARGET)/release/example-gke"; \
	exit $$failed
