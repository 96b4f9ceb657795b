name: test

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
        os: [ubuntu-24.04, macos-15]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      - name: Install bubblewrap, and let it make user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends apparmor-profiles bubblewrap ccache zsh
          sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
      - name: Install ccache
        if: runner.os == 'macOS'
        run: brew install ccache

      - name: Run the demo, which must have a sandbox
        run: |
          folder=~/.config/worktree-harness
          [ "$RUNNER_OS" = Linux ] || folder=~/"Library/Application Support/worktree-harness"
          mkdir -p "$folder"
          echo 'sandbox = "required"' > "$folder/harness.toml"
          scripts/demo

      - name: Run the tests
        if: ${{ !cancelled() }}
        run: scripts/test -m "not real"

      # Outside the system's temporary folders, which the sandbox of macOS leaves writable.
      - name: Run the tests of the sandbox
        if: ${{ !cancelled() }}
        run: >-
          scripts/test -m real --basetemp "$RUNNER_TEMP/tests"
          tests/process tests/scenarios/test_confinement.py tests/scenarios/test_false_green.py
