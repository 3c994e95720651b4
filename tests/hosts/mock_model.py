"""A loopback server that plays a model's API: Anthropic's, OpenAI's two, and Gemini's.

It turns each request into a `Request`, and asks a script which tools to call next.
"""

import itertools
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = Any
LAST_WORDS = "DONE"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    # Only the Responses API has these.
    namespace: str | None = None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}__{self.name}" if self.namespace else self.name


@dataclass(frozen=True)
class Call:
    tool: Tool
    arguments: Json = field(default_factory=dict)
    id: str = field(default_factory=map("call_{}".format, itertools.count()).__next__)


@dataclass(frozen=True)
class Request:
    tools: list[Tool]
    # What the model is told of each call so far, by the call's id.
    results: dict[str, str]
    body: Json


# It returns the calls of the next turn. With none, the model says its last words.
Script = Callable[[Request], Sequence[Call]]


def text_of(content: Json) -> str:
    """Returns the text of a string or of a list of blocks. Any other block is given as JSON."""
    if isinstance(content, list):
        return "\n".join(block["text"] if "text" in block else json.dumps(block) for block in content)
    return content if isinstance(content, str) else json.dumps(content)


def read_anthropic(body: Json) -> Request:
    tools = [Tool(it["name"], it.get("description", ""), it.get("input_schema")) for it in body.get("tools", [])]
    blocks = [block for it in body["messages"] if isinstance(it["content"], list) for block in it["content"]]
    results = {it["tool_use_id"]: text_of(it.get("content", "")) for it in blocks if it["type"] == "tool_result"}
    return Request(tools, results, body)


def write_anthropic(calls: Sequence[Call]) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{calls[0].id if calls else 'last'}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": {**message, "model": "mock", "usage": usage}}
    blocks: list[tuple[Json, Json]] = [
        (
            {"type": "tool_use", "id": call.id, "name": call.tool.name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
        )
        for call in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def read_responses(body: Json) -> Request:
    tools = [
        Tool(it["name"], it.get("description", ""), it.get("parameters"), group["name"] if it is not group else None)
        for group in body.get("tools", [])
        for it in group.get("tools", [group])
        if "name" in it
    ]
    results = {it["call_id"]: text_of(it["output"]) for it in body["input"] if "output" in it}
    return Request(tools, results, body)


def write_responses(calls: Sequence[Call]) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": "mock"}}
    items: list[Json] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "namespace": call.tool.namespace,
            "name": call.tool.name,
            "arguments": json.dumps(call.arguments),
        }
        for call in calls
    ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}]
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.completed", "response": {"id": "mock", "usage": usage}}


def read_chat(body: Json) -> Request:
    functions = [it["function"] for it in body.get("tools", []) if "function" in it]
    tools = [Tool(it["name"], it.get("description", ""), it.get("parameters")) for it in functions]
    results = {it["tool_call_id"]: text_of(it["content"]) for it in body["messages"] if it["role"] == "tool"}
    return Request(tools, results, body)


def write_chat(calls: Sequence[Call]) -> Iterator[Json]:
    functions = [{"name": call.tool.name, "arguments": json.dumps(call.arguments)} for call in calls]
    listed = [{"index": at, "id": calls[at].id, "type": "function", "function": it} for at, it in enumerate(functions)]
    chunk = {"id": "mock", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
    delta = {"role": "assistant", **({"tool_calls": listed} if calls else {"content": LAST_WORDS})}
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield {**chunk, "choices": [ending], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}
    yield "[DONE]"


def read_gemini(body: Json) -> Request:
    declared = [it for group in body.get("tools", []) for it in group.get("functionDeclarations", [])]
    tools = [Tool(it["name"], it.get("description", ""), it.get("parametersJsonSchema")) for it in declared]
    parts = [part for content in body["contents"] for part in content["parts"]]
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    # Gemini CLI puts the tool's name before a call's id.
    results = {it["id"].rpartition("__")[2]: text_of(it["response"].get("output", it["response"])) for it in answers}
    return Request(tools, results, body)


def write_gemini(calls: Sequence[Call]) -> Iterator[Json]:
    parts: list[Json] = [{"functionCall": {"id": it.id, "name": it.tool.name, "args": it.arguments}} for it in calls]
    content = {"role": "model", "parts": parts or [{"text": LAST_WORDS}]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 1}}


# By the end of the request's path.
APIS: dict[str, tuple[Callable[[Json], Request], Callable[[Sequence[Call]], Iterator[Json]]]] = {
    "/messages": (read_anthropic, write_anthropic),
    "/responses": (read_responses, write_responses),
    "/chat/completions": (read_chat, write_chat),
    ":streamGenerateContent": (read_gemini, write_gemini),
}


def event(data: Json) -> str:
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


@contextmanager
def serve(script: Script) -> Iterator[str]:
    """Yields the mock's URL. A request without tools, such as one for a title, never reaches the script."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            api = next((api for ending, api in APIS.items() if self.path.partition("?")[0].endswith(ending)), None)
            if api is None:
                return self.send_error(404)
            read, write = api
            request = read(json.loads(sent))
            reply = "".join(map(event, write(script(request) if request.tools else []))).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
