name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist
      - name: Run a query from the installed wheel
        run: |
          python -m venv installed
          installed/bin/pip install --no-index dist/*.whl
          test "$(installed/bin/chunkmill sql "SELECT count(*) FROM 'sample/sales'" --format lines)" = 360
      - name: Pack the same binary as an archive
        run: |
          name="chunkmill-$(installed/bin/chunkmill --version | cut -d' ' -f2)-$TARGET"
          mkdir -p "$name" packed
          cp -R installed/bin/chunkmill README.md LICENSE-APACHE LICENSE-MIT docs sample "$name"
          tar -czf "packed/$name.tar.gz" "$name"
          cp dist/*.whl packed
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: packed

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft a release with the wheels and archives
        run: |
          sha256sum -- *.whl *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
