# These steps have been run on Linux only.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install --constraint constraints.txt --editable ".[test]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports --no-cache
      - run: python -m tests.check_docstrings
      - run: pytest
