# Copy this to .github/workflows/ in a Foundry or Hardhat project. Findings then appear in pull
# requests and under code scanning.
#
# Set two repository variables: GASWISE_GIT, the URL of gaswise's git repository, and GASWISE_REV,
# the commit to install. The first run builds it; later runs take it from the cache.
name: Gas audit

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  actions: read
  security-events: write

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: recursive
          persist-credentials: false

      - id: installed
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/gaswise
          key: gaswise-ubuntu-24.04-${{ vars.GASWISE_REV }}

      - name: Install gaswise
        if: steps.installed.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.GASWISE_GIT }}
          REVISION: ${{ vars.GASWISE_REV }}
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$REPOSITORY" --rev "$REVISION" gaswise

      - name: Install the packages that the contracts import
        if: hashFiles('package-lock.json') != ''
        run: npm ci --ignore-scripts

      # Add --fail-above GAS to fail the job on a verified finding that saves more than that.
      - name: Audit
        run: gaswise audit . --format sarif > gaswise.sarif

      # A failed check and a partial audit still write a report.
      - id: report
        if: ${{ !cancelled() }}
        run: if [ -s gaswise.sarif ]; then echo written=true >> "$GITHUB_OUTPUT"; fi

      - if: ${{ !cancelled() && steps.report.outputs.written }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: gaswise.sarif
          category: gaswise
