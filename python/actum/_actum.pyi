from asyncio import Future
from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias, final

from ._errors import Error

_Path: TypeAlias = str | PathLike[str]
_Trace: TypeAlias = tuple[str, str] | None
_Verdict: TypeAlias = tuple[str, str]

VERSION: str

def run(args: Sequence[str]) -> int: ...
def after_fork() -> None: ...
def before_exit() -> list[Error]: ...

@final
class Scope:
    def inner(
        self,
        *,
        agent: str | None = None,
        session: str | None = None,
        on_behalf_of: str | None = None,
        subject: str | None = None,
        trace: str | None = None,
        span: str | None = None,
        parent: int | str | None = None,
        claimed_time: int | None = None,
        recorded: str | None = None,
        starts_session: bool = False,
    ) -> Scope: ...
    @property
    def session_id(self) -> str | None: ...
    def still_open(self) -> Scope | None: ...
    def is_inside(self, session: Scope) -> bool: ...
    def end(self) -> None: ...

@final
class Handling:
    def __new__(
        cls,
        omit: Sequence[str],
        digest: Sequence[str],
        keep: Sequence[str],
        sync: bool | None,
        run_unrecorded: bool | None,
    ) -> Handling: ...

@final
class Port:
    def fileno(self) -> int: ...
    def deliver(self) -> list[Error]: ...

@final
class Write:
    def append(self) -> Error | None: ...
    def submit(self, port: Port, future: Future[Any] | None) -> None: ...

@final
class Stream:
    def __new__(
        cls,
        location: _Path | None,
        agent: str,
        keys: _Path | None,
        cache: _Path | None,
        rules: _Path | None,
        has_rules: bool,
        signing_key: _Path | None,
        root_key: _Path | None,
        handling: Handling,
    ) -> Stream: ...
    def note(
        self, scope: Scope, trace: _Trace, text: object, reasoning: object, data: dict[str, object]
    ) -> Write: ...
    def model_call(
        self,
        scope: Scope,
        trace: _Trace,
        model: str | None,
        prompt: object,
        response: object,
        call_ids: Sequence[str],
        data: dict[str, object],
    ) -> Write: ...
    def event(self, scope: Scope, trace: _Trace, name: str, data: dict[str, object]) -> Write: ...
    def session_start(self, scope: Scope, trace: _Trace, metadata: dict[str, object]) -> Write: ...
    def session_end(self, scope: Scope, trace: _Trace) -> Write: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...

@final
class Tool:
    def __new__(
        cls,
        action: str,
        policy: str | None,
        handling: Handling,
        *,
        target: str | None = None,
        subject: str | None = None,
        parameters: Sequence[tuple[str, bool, bool, list[object]]] = ...,
        rest: str | None = None,
        any_keyword: bool = True,
        is_method: bool = False,
    ) -> Tool: ...
    def call(
        self,
        stream: Stream,
        scope: Scope,
        trace: _Trace,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> Call: ...

@final
class Call:
    def amend(
        self,
        *,
        id: str | None = None,
        target: str | None = None,
        call_id: str | None = None,
        resumes: int | str | None = None,
        awaiting: int | None = None,
        inputs: Sequence[tuple[str, object, object]] = ...,
        approvals: Sequence[tuple[str, str]] = ...,
    ) -> None: ...
    def begin(self) -> None: ...
    def submit(self, port: Port, future: Future[Any]) -> None: ...
    def abandon(self) -> None: ...
    @property
    def scope(self) -> Scope: ...
    @property
    def stream(self) -> Stream: ...
    @property
    def entry(self) -> tuple[int, str] | None: ...
    def expect_items(self) -> None: ...
    def yielded(self, item: object) -> None: ...
    def end(
        self,
        status: str,
        result: object = None,
        error: object = None,
        error_type: str | None = None,
        approvals: Sequence[tuple[str, str]] = ...,
    ) -> Write: ...

@final
class Decisions:
    def batch(self) -> list[str]: ...

@final
class Reading:
    def __new__(cls, stream: Stream) -> Reading: ...
    def fingerprint(self) -> str: ...
    def verify(self, trust: str | None, checkpoints: Sequence[str]) -> _Verdict: ...
    def verify_receipt(self, bytes: bytes, trust: str | None) -> tuple[_Verdict, str | None]: ...
    def checkpoint(self) -> str: ...
    def receipt(self, decision: int | str, reveal: Sequence[str], tlog_proof: bool) -> str: ...
    def decision(self, decision: int | str) -> str: ...
    def pending(self) -> str: ...
    def approvers(self) -> str: ...
    def check(self, rules: _Path | None) -> tuple[str, str]: ...
    def query(self, filter: str) -> Decisions: ...

@final
class Care:
    def __new__(cls, stream: Stream) -> Care: ...
    def add_approver(self, name: str, key: str) -> str: ...
    def remove_approver(self, name: str) -> str: ...
    def answer(
        self,
        request: int | str,
        approve: bool,
        key: _Path,
        passphrase: str | None,
        reason: str | None,
    ) -> str: ...
    def erase(self, subject: str) -> str: ...
    def erase_before(self, micros: int) -> str: ...
    def hold(self, subject: str | None, reason: str | None) -> str: ...
    def release(self, hold: int | str) -> str: ...
    def rotate_signing_key(self) -> str: ...
    def rotate_root_key(self, file: _Path | None) -> str: ...
    def revoke_signing_key(self, since: int) -> str: ...
