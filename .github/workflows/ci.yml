name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: "0"

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        # The long campaigns run weekly, and on request.
        target: ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name) && '["lint", "demo", "test"]' || '["test-full"]') }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - name: Let scripts/offline make a network namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Make room for the lab and the build
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            .cache/oracle
            target
          key: ${{ matrix.target }}-${{ hashFiles('Cargo.lock', 'scripts/lab.py') }}
      - run: make ${{ matrix.target }}
