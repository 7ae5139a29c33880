"""A scripted message as OpenAI's APIs spell it: the whole reply, and its server-sent events."""

import json


def chat(message):
    text = "".join(it["text"] for it in message["content"] if it["type"] == "text")
    uses = [it for it in message["content"] if it["type"] == "tool_use"]
    calls, deltas = [], [{"role": "assistant", "content": text[:2]}, {"content": text[2:]}]
    for index, use in enumerate(uses):
        given, head = json.dumps(use["input"]), {"id": use["id"], "type": "function"}
        calls.append({**head, "function": {"name": use["name"], "arguments": given}})
        first = {**head, "function": {"name": use["name"], "arguments": given[:5]}}
        for part in first, {"function": {"arguments": given[5:]}}:
            deltas.append({"tool_calls": [{"index": index, **part}]})
    head = {"id": message["id"], "model": message["model"], "created": 1}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    choices = [*({"index": 0, "delta": it} for it in deltas), {**end, "delta": {}}]
    chunks = [{**head, "object": "chat.completion.chunk", "choices": [it]} for it in choices]
    said = {"role": "assistant", "content": text, "tool_calls": calls or None}
    whole = {**head, "object": "chat.completion", "choices": [{**end, "message": said}]}
    return whole, (f"data: {it}\n\n" for it in [*map(json.dumps, chunks), "[DONE]"])


def _item(block):
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        said = {"id": "m", "role": "assistant", "status": "completed", "content": content}
        return {"type": "message", **said}
    if block["type"] == "tool_use":
        call = {"id": f"fc_{block['id']}", "call_id": block["id"], "name": block["name"]}
        return {"type": "function_call", **call, "arguments": json.dumps(block["input"])}
    return block


def responses(message):
    output = [_item(it) for it in message["content"]]
    whole = {"id": message["id"], "object": "response", "created_at": 1, "status": "completed"}
    whole.update(model=message["model"], output=output, tools=[], tool_choice="auto")
    whole.update(parallel_tool_calls=True)
    events = [{"type": "response.created", "response": {**whole, "output": [], "status": None}}]
    for index, item in enumerate(output):
        for stage in "added", "done":
            kind = f"response.output_item.{stage}"
            events.append({"type": kind, "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    numbered = (json.dumps({**it, "sequence_number": at}) for at, it in enumerate(events))
    return whole, (f"data: {it}\n\n" for it in numbered)
