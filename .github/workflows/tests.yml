name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - if: runner.os == 'Linux'
        run: pip install -c constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: pip install -c constraints.txt -e ".[cluster,dev,peers]"
      - name: Install Chromium
        run: |
          playwright install --with-deps chromium
          python -c "from playwright.sync_api import sync_playwright as s; print('XNN_CHROMIUM=' + s().start().chromium.executable_path)" >> "$GITHUB_ENV"
      - run: ruff check . && ruff format --check . && mypy
      - run: pytest -n 2 --dist loadfile
