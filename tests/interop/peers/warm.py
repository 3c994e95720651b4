"""Runs a script many times without importing the Python SDK each time, which takes over two seconds.

Usage: warm.py serve SOCKET SCRIPT, and then for each run: warm.py run SOCKET ARGUMENT...
A run is a fork of the server, with the caller's arguments, environment and output, and ends when the caller does.
"""

import json
import os
import socket
import sys

IMPORTED_LATE = ["anyio._backends._asyncio", "httpcore2", "jsonschema"]


def serve(path, script):
    import gc
    import importlib
    import runpy
    import signal

    sys.path.insert(0, os.path.dirname(script))
    runpy.run_path(script, run_name="imported")
    for module in IMPORTED_LATE:
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(path, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        caller, _ = listener.accept()
        if os.fork() == 0:
            take_over(caller, script)
            runpy.run_path(script, run_name="__main__")
            os._exit(0)
        caller.close()


def take_over(caller, script):
    import threading

    _, (output,), *_ = socket.recv_fds(caller, 1, 1)
    os.dup2(output, 1)
    os.dup2(output, 2)
    arguments, variables = json.loads(caller.makefile().readline())
    sys.argv = [script, *arguments]
    os.environ.clear()
    os.environ.update(variables)
    threading.Thread(target=lambda: (caller.recv(1), os._exit(1)), daemon=True).start()


def run(path, *arguments):
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)
    socket.send_fds(server, [b"."], [1])
    server.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
    server.recv(1)


{"serve": serve, "run": run}[sys.argv[1]](*sys.argv[2:])
