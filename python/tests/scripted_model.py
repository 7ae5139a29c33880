"""Anthropic's Messages API and OpenAI's two on loopback, answering from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import scripted_openai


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
        messages = (it for request in self.requests for it in request.get("messages", []))
        contents = (it.get("content") for it in messages)
        blocks = (block for content in contents if isinstance(content, list) for block in content)
        return {it["tool_use_id"]: it for it in blocks if it["type"] == "tool_result"}

    def told(self):
        """The text of each call's result, in the Messages or the Responses API."""
        told = {id: str(block["content"]) for id, block in self.tool_results().items()}
        items = (it for request in self.requests for it in request.get("input", []))
        return told | {it["call_id"]: str(it["output"]) for it in items if "output" in it}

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


def _messages(message):
    events = ((name, json.dumps({"type": name, **data})) for name, data in _events(message))
    return message, (f"event: {name}\ndata: {data}\n\n" for name, data in events)


_APIS = {
    "/v1/messages": _messages,
    "/v1/chat/completions": scripted_openai.chat,
    "/v1/responses": scripted_openai.responses,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        spell = _APIS.get(self.path.split("?")[0])
        if spell is None:
            return self.send_error(404)
        message, events = spell(self.server.model.answer(request))
        kind, body = "application/json", json.dumps(message)
        if request.get("stream"):
            kind, body = "text/event-stream", "".join(events)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
