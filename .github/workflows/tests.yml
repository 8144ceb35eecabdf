# The README's test command, on each system.
name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - if: runner.os != 'Windows'
        run: python3.14 -m venv .venv && .venv/bin/pip install -e ".[dev]" && .venv/bin/python -m pytest
      - if: runner.os == 'Windows'
        run: py -3.14 -m venv .venv; .\.venv\Scripts\pip install -e ".[dev]"; .\.venv\Scripts\python -m pytest
