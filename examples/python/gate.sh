#!/usr/bin/env bash
# Starts the server and runs the tests through the proxy. Arguments go to `mcplint proxy`.
set -euo pipefail
cd "$(dirname "$0")"
port=${PORT:-8000}

python3 server.py "$port" &
server=$!
trap 'kill "$server"' EXIT
mcplint proxy --upstream "http://127.0.0.1:$port/mcp" --listen :0 --no-capture "$@" -- python3 smoke.py
