"""Sessions, and the entries that are not calls."""

from __future__ import annotations

import os

from . import _actum
from ._context import current, follow_threads, leave, open_sessions, trace, variable
from ._errors import BadInput, Conflict, Error, warn
from ._loop import awrite, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _require(error: Error | None) -> None:
    if error is not None:
        raise error


class Notes:
    """Each of these waits until its entry is durable, except in a running asyncio loop.

    There it returns at once. The entry keeps its place in the order, and is retried if need be.
    """

    def _stream(self) -> _actum.Stream:
        raise NotImplementedError

    def _scope(self) -> _actum.Scope:
        return current()

    def _about(self, subject: str | None) -> _actum.Scope:
        return self._scope() if subject is None else self._scope().inner(subject=subject)

    def note(
        self, text: object, *, reasoning: object = None, subject: str | None = None, **data: object
    ) -> None:
        """Records what the agent decided or saw, and why."""
        stream = self._stream()
        _require(write(stream, stream.note(self._about(subject), trace(), text, reasoning, data)))

    def model_call(
        self,
        model: str | None = None,
        prompt: object = None,
        response: object = None,
        *,
        call_ids: Iterable[str] = (),
        subject: str | None = None,
        **data: object,
    ) -> None:
        """Records a call to a model, with the ids of the tool calls that it asked for."""
        stream, scope = self._stream(), self._about(subject)
        draft = stream.model_call(scope, trace(), model, prompt, response, listed(call_ids), data)
        _require(write(stream, draft))

    def event(self, name: str, /, *, subject: str | None = None, **data: object) -> None:
        """Records an event of the caller's own naming. The name is stored in the clear."""
        stream = self._stream()
        _require(write(stream, stream.event(self._about(subject), trace(), name, data)))


class Session(Notes):
    """One run of an agent, from ``session(...)``. Use it as a ``with`` or ``async with`` block."""

    def __init__(self, log: Notes, names: dict[str, Any], metadata: dict[str, object]) -> None:
        self._log, self._names, self._metadata = log, names, metadata
        self._started: tuple[_actum.Stream, _actum.Scope] | None = None

    @property
    def id(self) -> str:
        """The session's id."""
        return self._own()[1].session_id or ""

    def __enter__(self) -> Session:
        draft = self._start()
        _require(write(self._stream(), draft))
        return self._enter()

    async def __aenter__(self) -> Session:
        draft = self._start()
        try:
            error = await awrite(draft)
        except BaseException:
            write(self._stream(), self._stream().session_end(self._own()[1], trace()))
            raise
        _require(error)
        return self._enter()

    def __exit__(self, *_: object) -> None:
        if draft := self._end():
            warn(write(self._stream(), draft))

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None and not isinstance(error, Exception):
            self.__exit__()
        elif draft := self._end():
            warn(await awrite(draft))

    def _start(self) -> _actum.Write:
        if self._started is not None:
            raise Conflict("this session was started before; make another with `session(...)`")
        follow_threads()
        stream, scope = self._log._stream(), current().inner(**self._names, starts_session=True)
        self._started, self._process = (stream, scope), os.getpid()
        return stream.session_start(scope, trace(), self._metadata)

    def _enter(self) -> Session:
        self._previous, scope = variable.get(), self._own()[1]
        variable.set(scope)
        open_sessions.add(scope)
        return self

    def _end(self) -> _actum.Write | None:
        stream, scope = self._own()
        leave(scope, self._previous)
        scope.end()
        open_sessions.discard(scope)
        # A forked child leaves the block too, but the session is its parent's to end.
        return stream.session_end(scope, trace()) if self._process == os.getpid() else None

    def _own(self) -> tuple[_actum.Stream, _actum.Scope]:
        if self._started is None:
            raise BadInput("this session has not started; use it in a `with` block")
        return self._started

    def _stream(self) -> _actum.Stream:
        return self._own()[0]

    def _scope(self) -> _actum.Scope:
        here, own = current(), self._own()[1]
        return here if here.session_id == own.session_id else own
