#!/usr/bin/env bash
# `unpack` takes mcplint from the wheel in $INPUT_PACKAGE.
# `identify` names the action's own source for the cache. `install` builds it, unless the cache had it.
set -euo pipefail
root=$RUNNER_TEMP/mcplint

case $1 in
unpack)
  python3 -m pip install --quiet --disable-pip-version-check --no-index --find-links "$INPUT_PACKAGE" \
    --upgrade --target "$root/wheel" mcp-wirelint
  mkdir -p "$root/bin"
  find "$root/wheel" -type f \( -name mcplint -o -name mcplint.exe \) -exec cp {} "$root/bin" \;
  echo "$root/bin" >>"$GITHUB_PATH"
  ;;
identify)
  cd "$GITHUB_ACTION_PATH"
  files=$(find Cargo.toml Cargo.lock build.rs src rules -type f | LC_ALL=C sort)
  digest=$({ echo "$files" && echo "$files" | xargs cat; } | git hash-object --stdin)
  # A binary from a newer image may need a newer C library.
  echo "key=mcplint-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"
  ;;
install)
  cd "$GITHUB_ACTION_PATH"
  if [ ! -x "$root/bin/mcplint" ]; then
    cargo install --locked --path . --root "$root" --target-dir "$root/build"
  fi
  echo "$root/bin" >>"$GITHUB_PATH"
  ;;
esac
