"""The command `mcp-wirelint`, which `uvx mcp-wirelint` looks for. It runs the `mcplint` that is installed beside it."""

import os
import signal
import subprocess
import sys


def main() -> None:
    binary = os.path.join(os.path.dirname(os.path.realpath(sys.argv[0])), "mcplint")
    if sys.platform == "win32":
        # Windows cannot replace a process. Its console sends Ctrl-C to the binary too.
        for event in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(event, lambda *_: None)
        sys.exit(subprocess.call([binary + ".exe", *sys.argv[1:]]))
    os.execv(binary, [binary, *sys.argv[1:]])
