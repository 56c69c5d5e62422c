name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 240 || 60 }}
    strategy:
      fail-fast: false
      matrix:
        debian: ["12", "13"]
    container:
      image: debian:${{ matrix.debian }}
      options: --init
    steps:
      # Without Git, the checkout is a bare copy of the files, and ci/lint cannot list them.
      - run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends git ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/jitrig
          key: qemu-${{ matrix.debian }}-${{ hashFiles('ci/build-qemu', 'harness/plugin/qemu/*', 'targets/*/qemu_cpu.h') }}
      - if: github.event_name != 'schedule'
        run: ci/test && ci/runtimes --quick && ci/lint && ci/sanitize --quick
      - if: github.event_name == 'schedule'
        run: ci/nightly

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ci/docker-smoke

  matrix:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: docker/matrix
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: matrix
          path: build/matrix
