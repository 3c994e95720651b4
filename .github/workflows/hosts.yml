# Runs the real hosts against a mock model: the versions in the profiles, and the newest.
name: Hosts

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: "0"
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  hosts:
    strategy:
      fail-fast: false
      matrix:
        versions: [pinned, newest]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: "24"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked
      - name: Allow the namespaces that keep the hosts offline
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: python3 tests/hosts/run.py --bin target/debug/mcplint ${{ matrix.versions == 'newest' && '--newest' || '' }}
      - run: sudo apt-get install --yes bubblewrap && python3 tests/hosts/bench_trial.py target/debug/mcplint
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.versions }}
          path: |
            target/hosts/**/runs/*/log
            target/hosts/**/runs/*/seen.json
