# A tag such as v0.1.0 makes a draft release, with an archive, a wheel and an npm package for each platform.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          # The oldest image, so that the binary asks for the oldest C library.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      SUFFIX: ${{ contains(matrix.target, 'windows') && '.exe' || '' }}
      NAME: mcplint-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-node@v4
        with:
          node-version: "24"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python packaging/build dist
      - if: runner.os == 'Linux'
        run: packaging/check dist
      - name: Run both packages
        run: |
          python -m pip install --no-index --find-links dist mcp-wirelint
          npm install --offline --prefix target/installed ./dist/*.tgz
          test "$(mcp-wirelint --version)" = "$(target/installed/node_modules/.bin/mcplint --version)"
      - name: Keep one copy of the npm launcher, which is the same on every platform
        if: matrix.target != 'x86_64-unknown-linux-gnu'
        run: rm dist/mcp-wirelint-[0-9]*.tgz
      - run: mkdir -p "$NAME/bin" && cp "target/dist/mcplint$SUFFIX" "$NAME/bin"
      - name: Check that the tag is the version, and that the binary runs
        run: |
          test "$("$NAME/bin/mcplint" --version)" = "mcplint ${GITHUB_REF_NAME#v}"
          "$NAME/bin/mcplint" demo --no-capture
      - name: Pack
        run: |
          cp README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          "$NAME/bin/mcplint" man "$NAME/share/man/man1"
          mkdir "$NAME/completions"
          for shell in bash fish powershell zsh; do
            "$NAME/bin/mcplint" completions "$shell" >"$NAME/completions/$shell"
          done
          if [ "$RUNNER_OS" = Windows ]; then 7z a "dist/$NAME.zip" "$NAME"; else tar -czf "dist/$NAME.tar.gz" "$NAME"; fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum mcp* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes mcp* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
