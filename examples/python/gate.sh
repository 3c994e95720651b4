#!/usr/bin/env bash
# Runs the tests through the proxy, then holds the server to its lock file. Arguments go to `mcplint proxy`.
set -euo pipefail
cd "$(dirname "$0")"
port=${PORT:-8000}

mcplint proxy --start "python3 server.py $port" --upstream "http://127.0.0.1:$port/mcp" --listen :0 --no-capture "$@" \
  -- python3 smoke.py
mcplint lock --check -- python3 server.py >&2
