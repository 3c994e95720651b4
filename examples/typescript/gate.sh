#!/usr/bin/env bash
# Runs the tests against the wrapped server, judges what was said, then holds the server to its lock file.
# Arguments go to `mcplint run`.
set -euo pipefail
cd "$(dirname "$0")"

node_modules/.bin/tsc
mcplint run "$@" -- node dist/smoke.js mcplint wrap -- node dist/server.js
mcplint lock --check -- node dist/server.js >&2
