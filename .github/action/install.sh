#!/usr/bin/env bash
# `identify` names the action's own source for the cache. `install` builds it, unless the cache had it.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"
root=$RUNNER_TEMP/mcplint

case $1 in
identify)
  files=$(find Cargo.toml Cargo.lock build.rs src rules -type f | LC_ALL=C sort)
  digest=$({ echo "$files" && echo "$files" | xargs cat; } | git hash-object --stdin)
  # A binary from a newer image may need a newer C library.
  echo "key=mcplint-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"
  ;;
install)
  if [ ! -x "$root/bin/mcplint" ]; then
    cargo install --locked --path . --root "$root" --target-dir "$root/build"
  fi
  echo "$root/bin" >>"$GITHUB_PATH"
  ;;
esac
