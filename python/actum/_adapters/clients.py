"""The Anthropic and OpenAI clients.

Every way of asking either for a reply ends in its ``_process_response``, which is given the HTTP
response. Watching that leaves the objects that the program gets as they were.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any

from .. import _requests
from .._context import current
from .._errors import BadInput
from . import replies
from .pairing import Adapter, Run, arguments
from .patching import require

_PATHS = ("/messages", "/chat/completions", "/responses")
#: The rest of a request is settings, among which are credentials for hosted tools.
_PROMPT = ("system", "instructions", "messages", "input", "prompt", "previous_response_id")


def wrap(client: Any, adapter: Adapter) -> None:
    vendors = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    if not vendors & {"anthropic", "openai"} or not hasattr(client, "with_options"):
        raise BadInput("`wrap_client` takes a client of the anthropic or openai package")
    require(client, "_process_response")
    if "anthropic" in vendors:
        from .anthropic_runner import install

        install()
    members = vars(client)
    was_wrapped, members["_actum"] = "_actum" in members, adapter
    if was_wrapped:
        return
    process, copy = client._process_response, client.copy

    def watched(**kwargs: Any) -> Any:
        _Exchange(members["_actum"]).watch(kwargs["options"], kwargs["response"])
        return process(**kwargs)

    @functools.wraps(copy)
    def wrapped_copy(*args: Any, **kwargs: Any) -> Any:
        copied = copy(*args, **kwargs)
        wrap(copied, members["_actum"])
        return copied

    members.update(_process_response=watched, copy=wrapped_copy, with_options=wrapped_copy)


def _answered(prompt: dict[str, Any]) -> Iterator[str | None]:
    """The ids of the calls whose results a request gives the model."""
    messages = prompt.get("messages") or prompt.get("input")
    for message in messages if isinstance(messages, list) else ():
        content = message.get("content")
        for part in [message, *content] if isinstance(content, list) else [message]:
            yield part.get("tool_use_id") or part.get("tool_call_id") or part.get("call_id")


class _Exchange:
    """One request to a model, and its reply."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._announced: set[str] = set()
        self._is_over = self._is_reading = False

    @replies.harmless
    def watch(self, options: Any, response: Any) -> None:
        body = options.json_data
        is_model_call = isinstance(body, dict) and options.url.split("?")[0].endswith(_PATHS)
        if not is_model_call or not response.is_success or "_actum" in vars(response):
            return
        response._actum = True
        # A stream may be read in another session, task or thread than asked for it.
        self._context = contextvars.copy_context()
        self._model = body.get("model")
        self._prompt = replies.plain({key: body[key] for key in _PROMPT if key in body})
        if _requests.waiting:
            _requests.forget(_answered(self._prompt))
        is_stream = body.get("stream") or "event-stream" in response.headers.get("content-type", "")
        self._assembly = replies.Assembly() if is_stream else None
        self._body: list[bytes] = []
        if hasattr(response, "_content"):
            self._feed(response.content)
            self._finish()
        else:
            self._tee(response)

    def _tee(self, response: Any) -> None:
        read, aread = response.iter_bytes, response.aiter_bytes
        close, aclose = response.close, response.aclose

        # The response closes itself before it gives up its last chunk, which must still be seen.
        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            try:
                self._is_reading = True
                with closing(read(*args, **kwargs)) as chunks:
                    for chunk in chunks:
                        self._feed(chunk)
                        self._is_reading = False
                        yield chunk
                        self._is_reading = True
            finally:
                self._finish()

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            try:
                self._is_reading = True
                async with aclosing(aread(*args, **kwargs)) as chunks:
                    async for chunk in chunks:
                        self._feed(chunk)
                        self._is_reading = False
                        yield chunk
                        self._is_reading = True
            finally:
                self._finish()

        def finishing(original: Callable[[], Any]) -> Any:
            if not self._is_reading:
                self._finish()
            return original()

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
        response.close, response.aclose = lambda: finishing(close), lambda: finishing(aclose)

    @replies.harmless
    def _feed(self, chunk: bytes) -> None:
        if self._is_over:
            return
        if self._assembly is None:
            self._body.append(chunk)
            return
        self._assembly.feed(chunk)
        if self._assembly.is_complete:
            self._finish()
        elif self._assembly.has_new_call:
            # A program may run a call as soon as it has seen the whole of it.
            self._assembly.has_new_call = False
            self._context.copy().run(self._announce, replies.tool_calls(self._assembly.reply()))

    @replies.harmless
    def _finish(self) -> None:
        if not self._is_over:
            self._is_over = True
            self._context.copy().run(self._record)

    def _announce(self, calls: list[replies.ToolCall]) -> None:
        for call in calls:
            if call.ending is not None or not call.id:
                continue
            if call.id not in self._announced:
                self._announced.add(call.id)
                request = _requests.Request(self._adapter.log._stream(), call.name, {}, call.id)
                request.args, request.session = call.args, current().session_id
                _requests.expect(request)
            elif (known := _requests.waiting.get(call.id)) is not None:
                known.args = call.args

    def _record(self) -> None:
        if self._assembly is not None:
            reply, is_complete = self._assembly.reply(), self._assembly.is_complete
        else:
            reply = dict(arguments(b"".join(self._body).decode(errors="replace")))
            is_complete = "input" not in reply and bool(reply)
        calls = replies.tool_calls(reply)
        said = ("content", "choices", "output", "unfinished_text", "stop_reason", "status")
        if (recorded := replies.recorded.get()) is not None and reply.get("id"):
            recorded.add(reply["id"])
        replies.record(
            self._adapter,
            Run(),
            reply.get("model") or self._model,
            self._prompt,
            replies.plain({key: reply[key] for key in said if key in reply}),
            calls,
            id=reply.get("id"),
            usage=reply.get("usage"),
            complete=is_complete,
        )
        self._announce(calls)
