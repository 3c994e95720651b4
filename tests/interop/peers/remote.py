"""Stands for a host that reaches a protected server through mcp-remote, and prints what three calls return.

Usage: remote.py URL CALLBACK_PORT CA_FILE FOLDER
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).resolve().parent
url, port, ca_file, folder = sys.argv[1:]

# mcp-remote opens the login page itself, so that it passes through the same encoding as a user's does.
browser = Path(folder) / "browser"
visit = f'"{sys.executable}" "{PEERS / "browser.py"}" --deliver "{ca_file}" http://127.0.0.1:{port}/oauth/callback'
browser.write_text(f'#!/bin/sh\nexec {visit} "$1"\n')
browser.chmod(0o755)
remote = subprocess.Popen(
    ["node", PEERS / "node_modules" / "mcp-remote" / "dist" / "proxy.js", url, port, "--host", "127.0.0.1"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
    env={"PATH": os.environ["PATH"], "HOME": folder, "BROWSER": str(browser)},
)


def send(message):
    print(json.dumps({"jsonrpc": "2.0"} | message), file=remote.stdin, flush=True)


def ask(number, method, params):
    send({"id": number, "method": method, "params": params})
    return next(reply for reply in map(json.loads, remote.stdout) if reply.get("id") == number)["result"]


try:
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "host", "version": "1.0.0"}}
    ask(1, "initialize", hello)
    send({"method": "notifications/initialized"})
    ask(2, "tools/list", {})
    calls = [("echo", {"message": "before"}), ("expire", {}), ("echo", {"message": "after"})]
    results = [ask(n, "tools/call", {"name": name, "arguments": given}) for n, (name, given) in enumerate(calls, 3)]
    print(json.dumps([result["content"][0]["text"] for result in results]))
finally:
    remote.stdin.close()
    remote.wait()
