#!/usr/bin/env bash
# Runs the tests against the wrapped server, then judges what was said. Arguments go to `mcplint run`.
set -euo pipefail
cd "$(dirname "$0")"

node_modules/.bin/tsc
mcplint run "$@" -- node dist/smoke.js mcplint wrap -- node dist/server.js
