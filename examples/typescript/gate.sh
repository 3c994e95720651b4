#!/usr/bin/env bash
# Runs the tests against the wrapped server, then judges what was said. Arguments go to `mcplint lint`.
set -euo pipefail
cd "$(dirname "$0")"

node_modules/.bin/tsc
node dist/smoke.js mcplint wrap --capture dist/capture.jsonl --overwrite -- node dist/server.js
mcplint lint dist/capture.jsonl "$@"
