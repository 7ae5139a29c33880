"""Models' replies as their APIs spell them: whole or streamed, and the tool calls in them."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from .pairing import Adapter, Attempt, Ending, Run, arguments, failed, returned

Json = dict[str, Any]

#: Where a wrapped client notes the ids of its replies, so that a framework above it skips them.
recorded: ContextVar[set[object] | None] = ContextVar("actum.recorded", default=None)

#: The items of the Responses API that the program runs, and not the provider.
_LOCAL = {"function_call", "custom_tool_call", "computer_call", "local_shell_call"}
_LOCAL |= {"shell_call", "apply_patch_call"}
_RESULTS = ("output", "outputs", "result", "results")
_LABELS = ("id", "call_id", "type", "status", "error", "name", "approval_request_id", *_RESULTS)


class ToolCall(NamedTuple):
    id: str
    name: str
    args: Any
    #: How it ended, if the provider ran it.
    ending: Ending | None = None


UNFINISHED = Ending("unknown", None, "the reply did not say how it ended", "Unfinished")


def tool_calls(reply: Json) -> list[ToolCall]:
    """The calls in a reply of the Messages, Chat Completions or Responses API."""
    found = list(_in_blocks(reply.get("content") or []))
    for choice in reply.get("choices") or []:
        for call in (choice.get("message") or {}).get("tool_calls") or []:
            body = call.get("function") or call.get("custom") or {}
            given = body.get("arguments", body.get("input"))
            found.append(ToolCall(call.get("id") or "", body.get("name") or "", arguments(given)))
    found.extend(_in_items(reply.get("output") or []))
    return found


def _in_blocks(blocks: list[Json]) -> Iterator[ToolCall]:
    results = {it["tool_use_id"]: it for it in blocks if "tool_use_id" in it}
    for block in blocks:
        if block["type"] == "tool_use":
            yield ToolCall(block["id"], block["name"], arguments(block["input"]))
        elif block["type"].endswith("_tool_use"):
            how, result = UNFINISHED, results.get(block["id"])
            if result is not None:
                content = result.get("content")
                kind = content.get("type", "") if isinstance(content, dict) else ""
                is_error = result.get("is_error") or kind.endswith("_error")
                how = failed(content) if is_error else returned(content)
            yield ToolCall(block["id"], block["name"], arguments(block["input"]), how)


def _in_items(items: list[Json]) -> Iterator[ToolCall]:
    # A hosted shell's call looks like a local one, but its output is in the same reply.
    outputs = {it.get("call_id"): it for it in items if it["type"].endswith("_call_output")}
    for item in items:
        if not item["type"].endswith("_call"):
            continue
        call = described(item)
        is_local = item["type"] in _LOCAL or item.get("execution") == "client"
        if is_local and call.id not in outputs:
            yield call
            continue
        end = outputs.get(call.id, item)
        if end.get("error") or end.get("status") == "failed":
            yield call._replace(ending=failed(end.get("error")))
        elif end.get("status") in ("completed", None):
            result = next((end[key] for key in _RESULTS if end.get(key) is not None), None)
            yield call._replace(ending=returned(result))
        else:
            yield call._replace(ending=UNFINISHED)


def described(item: Json) -> ToolCall:
    """The call that an item of the Responses API makes."""
    given = item.get("arguments", item.get("action") or item.get("operation"))
    if given is None:
        given = {key: it for key, it in item.items() if key not in _LABELS and it is not None}
    name = item.get("name") or item["type"].removesuffix("_call")
    return ToolCall(item.get("call_id") or item.get("id") or "", name, arguments(given))


def plain(value: Any) -> Any:
    """A copy in which arguments are objects and not JSON text, so that ``omit`` reaches them."""
    if isinstance(value, (list, tuple)):
        return [plain(it) for it in value]
    if isinstance(value, dict):
        return {
            key: arguments(it) if key == "arguments" and isinstance(it, str) else plain(it)
            for key, it in value.items()
        }
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(exclude_none=True, warnings=False))
    return value


def harmless(method: Callable[..., None]) -> Callable[..., None]:
    """A reply that cannot be understood is still the program's to have."""

    def guarded(*args: Any) -> None:
        try:
            method(*args)
        except Exception as error:
            message = "a model's reply was not recorded in full (%s)"
            logging.getLogger("actum").warning(message, type(error).__name__)

    return guarded


def record(
    adapter: Adapter,
    run: Run,
    model: str | None,
    prompt: object,
    response: object,
    calls: list[ToolCall],
    **data: object,
) -> None:
    """Records a model call, and then the tool calls that its provider ran."""
    adapter.model_call(run, model, prompt, response, [it.id for it in calls if it.id], **data)
    for call in calls:
        if call.ending is not None:
            Attempt(adapter, run, call.name, call.args, call.id or None).end(call.ending)


class Assembly:
    """Puts a streamed reply together from the bytes of its server-sent events."""

    def __init__(self) -> None:
        self.is_complete = False
        #: Whether a tool call has been completed since this was last cleared.
        self.has_new_call = False
        self._reply: Json = {}
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._blocks: dict[int, Json] = {}
        #: The fragments of each text, by the identity of the object that it is a member of.
        self._texts: dict[tuple[int, str], tuple[Json, list[str]]] = {}

    def feed(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            line, self._line = b"".join([*self._line, part]).removesuffix(b"\r"), []
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line and self._data:
                data, self._data = b"\n".join(self._data).strip(), []
                if data == b"[DONE]":
                    self.is_complete = True
                elif data:
                    self._event(json.loads(data))
        self._line.append(rest)

    def reply(self) -> Json:
        """The reply so far."""
        for (_, key), (owner, fragments) in self._texts.items():
            text = "".join(fragments)
            if key != "partial_json":
                owner[key] = text
            elif text:
                owner["input"] = arguments(text)
        return self._reply

    def _append(self, owner: Json, key: str, fragment: str) -> None:
        start = (owner, [owner.get(key) or ""])
        self._texts.setdefault((id(owner), key), start)[1].append(fragment)

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._reply = {**event["message"], "content": event["message"]["content"] or []}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self._reply["content"].append(event["content_block"])
            case "content_block_delta":
                for key in ("text", "thinking", "partial_json"):
                    if key in event["delta"]:
                        self._append(self._blocks[event["index"]], key, event["delta"][key])
            case "content_block_stop":
                self.has_new_call |= self._blocks[event["index"]]["type"] == "tool_use"
            case "message_delta":
                usage = {**(self._reply.get("usage") or {}), **(event.get("usage") or {})}
                self._reply.update(event["delta"], usage=usage)
            case "message_stop":
                self.is_complete = True
            case "response.created":
                self._reply = {**event["response"], "output": []}
            case "response.output_text.delta":
                self._append(self._reply, "unfinished_text", event["delta"])
            case "response.output_item.done":
                self._texts.clear()
                self._reply.pop("unfinished_text", None)
                self._reply.setdefault("output", []).append(event["item"])
                self.has_new_call = True
            case "response.completed" | "response.incomplete" | "response.failed":
                output = event["response"].get("output") or self._reply.get("output")
                self._reply, self.is_complete = {**event["response"], "output": output}, True
            case _ if "choices" in event:
                self._chunk(event)

    def _chunk(self, chunk: Json) -> None:
        self._reply.update({key: chunk[key] for key in ("id", "model", "usage") if chunk.get(key)})
        for part in chunk["choices"]:
            choice = _at(self._reply.setdefault("choices", []), part.get("index") or 0)
            message, delta = choice.setdefault("message", {}), part.get("delta") or {}
            for key in ("content", "refusal"):
                if delta.get(key):
                    self._append(message, key, delta[key])
            for fragment in delta.get("tool_calls") or []:
                call = _at(message.setdefault("tool_calls", []), fragment.get("index") or 0)
                call["id"] = fragment.get("id") or call.get("id")
                for kind in ("function", "custom"):
                    for key, text in (fragment.get(kind) or {}).items():
                        self._append(call.setdefault(kind, {}), key, text or "")
            if part.get("finish_reason"):
                choice["finish_reason"], self.has_new_call = part["finish_reason"], True


def _at(items: list[Json], index: int) -> Json:
    found = next((it for it in items if it["index"] == index), None)
    if found is None:
        items.append(found := {"index": index})
    return found
