name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      # Some tests make namespaces of their own.
      options: --init --privileged
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -qq bzip2 ca-certificates cmake g++ git iproute2
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The last release's examples come from history.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
      - name: Compile each file alone
        run: tools/dev run ninja -C build/lint

  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: tools/dev wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl

  deb:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update -qq && sudo apt-get install -qq debian-archive-keyring debootstrap
      - run: sudo tools/dev deb
      - uses: actions/upload-artifact@v4
        with:
          name: debs
          path: dist/*.deb
