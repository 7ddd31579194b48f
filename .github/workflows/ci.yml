name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian, because Ubuntu's Chromium is a snap. .ci/constraints.txt is for this Python.
    container: python:3.11-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # torch's CUDA build would not fit on the runner's disk twice
