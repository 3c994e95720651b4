"""A stdio server that serves the tools and results in a JSON file, as `cases.Server.write` makes it."""

import json
import sys
import time
from typing import Any

STATELESS = "2026-07-28"
INFO = {"name": "awkward", "version": "1.0.0"}
CAPABILITIES = {"tools": {"listChanged": True}}


def send(message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(path: str) -> None:
    with open(path) as file:
        served = json.load(file)
    time.sleep(served["delay"])
    pages = served["pages"]
    subscription: dict[str, Any] = {}
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params") or {}
        if method is None or "id" not in request:
            continue
        result: dict[str, Any]
        if method == "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": CAPABILITIES, "serverInfo": INFO}
        elif method == "server/discover" and served["dual_era"]:
            result = {"supportedVersions": [STATELESS], "capabilities": CAPABILITIES}
        elif method == "subscriptions/listen":
            subscription = {"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}}
            granted = {**subscription, "notifications": {"toolsListChanged": True}}
            send({"method": "notifications/subscriptions/acknowledged", "params": granted})
            continue
        elif method == "tools/list":
            page = int(params.get("cursor") or 0)
            result = {"tools": pages[page], **({"nextCursor": str(page + 1)} if page + 1 < len(pages) else {})}
            open(f"{path}.listed", "w").close()
        elif method == "tools/call":
            result = served["results"][params["name"]]
            if served["added"] and served["added"] not in pages[-1]:
                pages[-1].append(served["added"])
                send({"method": "notifications/tools/list_changed", "params": subscription})
        elif method == "ping":
            result = {}
        else:
            send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
            continue
        if "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {}):
            hints = {} if method == "tools/call" else {"ttlMs": 0, "cacheScope": "private"}
            result = {
                **result,
                **hints,
                "resultType": "complete",
                "_meta": {"io.modelcontextprotocol/serverInfo": INFO},
            }
        send({"id": request["id"], "result": result})


if __name__ == "__main__":
    main(sys.argv[1])
