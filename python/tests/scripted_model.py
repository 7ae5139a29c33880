"""Anthropic's Messages API on loopback, answering from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool_use(id, name, /, **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


class ScriptedModel:
    """Answers with one list of content blocks a turn, and with "done" once they run out.

    A request that offers no tools, as a framework makes for a title, takes no turn.
    """

    def __init__(self, *turns):
        self.turns = list(turns)
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def tool_results(self):
        """The `tool_result` blocks that the model was shown, by the id of their call."""
        contents = (it["content"] for request in self.requests for it in request["messages"])
        blocks = (block for content in contents if isinstance(content, list) for block in content)
        return {it["tool_use_id"]: it for it in blocks if it["type"] == "tool_result"}

    def answer(self, request):
        self.requests.append(request)
        scripted = request.get("tools") and self.turns
        content = self.turns.pop(0) if scripted else [{"type": "text", "text": "done"}]
        calls = any(block["type"] == "tool_use" for block in content)
        return {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }


def _events(message):
    yield "message_start", {"message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if "input" in block:
            start, text = {**block, "input": {}}, json.dumps(block["input"])
            deltas = [
                {"type": "input_json_delta", "partial_json": it} for it in (text[:5], text[5:])
            ]
        elif block["type"] == "text":
            start, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]
        else:
            start, deltas = block, []
        yield "content_block_start", {"index": index, "content_block": start}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": 1}}
    yield "message_stop", {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.split("?")[0] != "/v1/messages":
            return self.send_error(404)
        message = self.server.model.answer(request)
        kind, body = "application/json", json.dumps(message)
        if request.get("stream"):
            kind = "text/event-stream"
            body = "".join(
                f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n"
                for name, data in _events(message)
            )
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
