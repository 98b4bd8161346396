# `make demo` applies examples/quickstart. `make test` runs every test. Both install what they need first.
#
# TERRANE_LAB           where pinned programs and providers are installed
# TERRANE_ORACLE_CACHE  where OpenTofu's side of each differential case is recorded

export TERRANE_LAB ?= $(CURDIR)/.cache/lab
export TERRANE_ORACLE_CACHE ?= $(CURDIR)/.cache/oracle

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TERRANE := $(TARGET)/debug/terrane
LINT := .cache/lint
IN_LAB := env -u AWS_CA_BUNDLE \
	PATH="$(TERRANE_LAB)/conda/bin:$(TERRANE_LAB)/venv/bin:$$PATH" \
	TF_CLI_CONFIG_FILE="$(TERRANE_LAB)/tofurc" \
	TERRANE_TEST_MIRROR="$(TERRANE_LAB)/mirror" \
	TERRANE_CACHE_DIR="$(CURDIR)/.cache/terrane" \
	CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
OFFLINE := $(IN_LAB) scripts/offline

# Between them these cases produce most kinds of field and message. `CASES='tests/cases/*.txtar'` checks all.
FORMAT_CASES := conditions data-deferred drift ephemeral-values import-blocks moved-modules provider-aliases \
	removed-blocks sensitive-flow state-after-failure

.PHONY: demo test test-rust test-cases test-expressions test-formats test-fmt test-crash test-aws test-gke test-operator test-function \
	test-gardener build lab lint bench
.NOTPARALLEL:

demo:
	python3 scripts/lab.py demo "$(TERRANE_LAB)"
	cargo build --locked --package terrane
	$(IN_LAB) "$(TERRANE)" -chdir=examples/quickstart apply -auto-approve

test: override CASES :=
test: override FLAGS :=
test: test-rust test-expressions test-cases test-formats test-fmt test-crash test-aws test-gke test-function test-operator \
	test-gardener

lab:
	python3 scripts/lab.py test "$(TERRANE_LAB)"

build:
	cargo build --locked --workspace --all-targets

test-rust: lab build
	$(OFFLINE) cargo test --frozen --workspace

test-expressions: lab build
	$(OFFLINE) python3 tests/expressions.py "$(TERRANE)" tests/expressions/*.txt

test-cases: lab build
	$(OFFLINE) python3 tests/differential.py "$(TERRANE)" $(or $(CASES),tests/cases/*.txtar) $(FLAGS)

test-formats: lab build
	$(OFFLINE) python3 tests/formats.py "$(TERRANE)" $(or $(CASES),$(FORMAT_CASES:%=tests/cases/%.txtar)) $(FLAGS)

test-fmt: lab build
	$(OFFLINE) python3 tests/fmt.py "$(TERRANE)" tests/cases tests/fmt tests/modules tests/roots

test-crash: lab build
	$(OFFLINE) python3 tests/crash.py "$(TERRANE)" --kills 5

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

lint: $(LINT)/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(LINT)/bin/ruff check .
	$(LINT)/bin/ruff format --check .
	$(LINT)/bin/mypy

$(LINT)/installed: scripts/lint-requirements.txt
	python3 -m venv $(LINT)
	$(LINT)/bin/pip install --quiet --requirement $<
	touch $@

bench: lab
	cargo build --locked --release --package terrane --package example-gke
	$(OFFLINE) python3 tests/speed.py "$(TARGET)/release/terrane"
	$(OFFLINE) python3 tests/spec_speed.py "$(TARGET)/release/terrane"
	$(OFFLINE) python3 tests/configuration_speed.py "$(TARGET)/release/terrane"
	$(OFFLINE) python3 tests/infrastructure_speed.py "$(TARGET)/release/terrane"
	$(OFFLINE) python3 tests/sdk_speed.py "$(TARGET)/release/example-gke"
	$(OFFLINE) "$(TERRANE_LAB)/venv/bin/python" tests/function_speed.py "$(TARGET)/release/terrane"
	$(OFFLINE) python3 tests/extra_speed.py "$(TARGET)/release/terrane"
