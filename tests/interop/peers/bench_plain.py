"""The server scenario `tools@2025-11-25` of `mcplint bench`, without an SDK. Usage: bench_plain.py HABIT PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from operator import floordiv, truediv

habit, port = sys.argv[1], int(sys.argv[2])
calls = count(1)
INTEGER = {"type": "integer"}
SCHEMA = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER}, "required": ["a", "b"]}
DIVISIONS = {"fraction": truediv, "nearest": lambda a, b: round(a / b)}


def divide(a, b):
    text = "b must not be 0" if b == 0 else "7" if habit == "constant" else str(DIVISIONS.get(habit, floordiv)(a, b))
    return {"content": [{"type": "text", "text": text}], "isError": b == 0}


def result_of(method, params):
    if method == "initialize":
        about = {"name": "plain"} if habit == "no-version" else {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": "divide", "description": "Divides", "inputSchema": SCHEMA}]}
    return divide(**params["arguments"]) if method == "tools/call" else {} if method == "ping" else None


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, message=None):
        body = json.dumps(message).encode() if message else b""
        self.send_response(status)
        if body:
            self.send_header("Content-Type", "application/json")
        if habit == "guarded":
            self.send_header("Set-Cookie", "visitor=known-visitor; HttpOnly")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_known = request["method"] == "initialize" or self.headers["Cookie"] == "visitor=known-visitor"
        if habit == "guarded" and not (is_known and self.headers["Origin"] == f"http://localhost:{port}"):
            return self.reply(403)
        if habit == "hangs-up" and request["method"] == "tools/call" and next(calls) > 2:
            return None
        if self.headers["MCP-Protocol-Version"] not in (None, "2025-11-25"):
            return self.reply(400)
        if "id" not in request:
            return self.reply(202)
        result = result_of(request["method"], request.get("params"))
        outcome = {"error": {"code": -32601, "message": "No such method"}} if result is None else {"result": result}
        return self.reply(200, {"jsonrpc": "2.0", "id": request["id"]} | outcome)


ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
