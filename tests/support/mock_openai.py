"""A loopback stand-in for OpenAI, with just enough sense for the examples in the manual to take their usual course.

Offered tools, it calls the one whose name best matches the user's words, once. Asked for JSON, it fills the schema.
"""

import json
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "Here is the answer."

_SAMPLES = {"string": "text", "integer": 7, "number": 0.5, "boolean": True, "null": None}
_FORMATS = {"date": "2030-01-02", "date-time": "2030-01-02T03:04:05Z"}


@contextmanager
def mock_openai():
    """Gives the environment under which models and embedders use it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "mock"}
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/embeddings": _embeddings}[self.path]
        reply = route(body)
        streams = isinstance(reply, list)
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in reply) if streams else json.dumps(reply)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _chat(body):
    tools = [tool["function"] for tool in body.get("tools", ()) if "function" in tool]
    wanted = body.get("response_format", {})
    text, call = _decide(body, body["messages"], tools, wanted | wanted.get("json_schema", {}))
    message = {"role": "assistant", "content": text}
    if call:
        message["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": call}]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    if body.get("stream"):
        return [{"choices": [choice | {"delta": message}], "usage": usage}]
    return {"choices": [choice | {"message": message}], "usage": usage}


def _responses(body):
    tools = [tool for tool in body.get("tools", ()) if "name" in tool]
    text, call = _decide(body, body["input"], tools, body.get("text", {}).get("format", {}))
    if call:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", **call}
    else:
        item = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}]}
    response = {"status": "completed", "output": [item], "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not body.get("stream"):
        return response
    deltas = [{"type": "response.output_text.delta", "delta": text}] if text else []
    return [*deltas, {"type": "response.completed", "response": response}]


def _embeddings(body):
    def vector(text):
        counts = [0.001] * body.get("dimensions", 1536)
        for word in _words(text):
            counts[zlib.crc32(word.encode()) % len(counts)] += 1
        return counts

    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    return {"data": [{"index": index, "embedding": vector(text)} for index, text in enumerate(texts)]}


def _decide(body, messages, tools, wanted):
    """The reply's text, or else its call."""
    if tools and body.get("tool_choice") != "none" and messages[-1].get("role") == "user":
        said = _words(str(messages[-1]["content"]))
        tool = max(tools, key=lambda tool: len(_words(tool["name"]) & said))
        return None, {"name": tool["name"], "arguments": json.dumps(_fill(tool.get("parameters", {"type": "object"})))}
    if wanted.get("type") == "json_schema":
        return json.dumps(_fill(wanted["schema"])), None
    if wanted.get("type") == "json_object":  # the schema is then the system message's last line
        return json.dumps(_fill(json.loads(messages[0]["content"].splitlines()[-1]))), None
    return ANSWER, None


def _fill(schema, root=None):
    root = root or schema
    match schema:
        case {"$ref": reference}:
            return _fill(root["$defs"][reference.rpartition("/")[2]], root)
        case {"anyOf": [first, *_]}:
            return _fill(first, root)
        case {"const": value}:
            return value
        case {"enum": values}:
            return "final_answer" if "final_answer" in values else values[0]  # or reasoning would go on and on
        case {"type": "object"}:
            return {name: _fill(field, root) for name, field in schema.get("properties", {}).items()}
        case {"type": "array"}:
            return [_fill(schema.get("items", {}), root)] * schema.get("minItems", 1)
        case {"minimum": least}:
            return least
        case {"format": name} if name in _FORMATS:
            return _FORMATS[name]
        case _:
            return _SAMPLES[schema.get("type", "string")]


def _words(text):
    return set(re.findall(r"[a-z]+", text.lower()))
