"""The toolprint protocol (``tp/0.1``): one receipt for a call, signed by the agent and the tool.

Receipts and envelopes are dictionaries, values are whatever ``json.dumps`` takes, and a key is 32
bytes. An envelope may also be given as JSON text.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from inspect import isawaitable
from os import PathLike
from typing import Any, TypeAlias

from ._actum import Toolprint as _native
from ._errors import BadInput
from ._recording import micros

__all__ = [
    "PAYLOAD_TYPE",
    "PROTOCOL_VERSION",
    "Rejected",
    "Result",
    "accept",
    "averify",
    "canonical",
    "canonical_bytes",
    "chain",
    "countersign",
    "countersign_tool",
    "create_key",
    "did",
    "did_key_from_ed25519_pubkey",
    "offer",
    "parse_did_key",
    "public_key",
    "read_key",
    "sha256_hash",
    "sign_agent",
    "unverified_receipt",
    "verify",
]

PROTOCOL_VERSION = "tp/0.1"
PAYLOAD_TYPE = "application/vnd.agent-toolprint+json"

Document: TypeAlias = Mapping[str, Any] | str
#: Gives the public key that a DID called by a key id at a time, or ``None``.
Resolver: TypeAlias = Callable[[str, str, datetime], bytes | None]
AsyncResolver: TypeAlias = Callable[[str, str, datetime], Awaitable[bytes | None] | bytes | None]

_DAY = timedelta(hours=24)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Rejected(BadInput):
    """A value, receipt or envelope was refused. ``reason`` is a stable code for why."""

    def __init__(self, message: str, reason: str = "malformed") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Result:
    """True if two different keys signed ``receipt``. Compare its DIDs with those you expect."""

    receipt: dict[str, Any] | None = None
    reason: str | None = None
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.receipt is not None

    def __bool__(self) -> bool:
        return self.ok


def _value(value: object) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as cause:
        raise Rejected(f"only JSON values can be hashed: {cause}", "value") from cause


def _document(document: Document) -> str:
    return document if isinstance(document, str) else _value(document)


def _parsed(text: str) -> dict[str, Any]:
    parsed: dict[str, Any] = json.loads(text)
    return parsed


def canonical(value: object) -> str:
    """The RFC 8785 form of a value. Integers are rounded to doubles."""
    return _native.canonical(_value(value))


def canonical_bytes(value: object) -> bytes:
    """That form in UTF-8."""
    return canonical(value).encode()


def sha256_hash(value: object) -> str:
    """``sha256:`` and the hash of that form. It is unsalted, so a guess can be confirmed."""
    return _native.hash(_value(value))


def create_key(path: str | PathLike[str] | None = None) -> bytes:
    """A new private key. With ``path``, it is also kept in a new file that only you can read."""
    return _native.create_key(path)


def read_key(path: str | PathLike[str]) -> bytes:
    """The private key in a file: 64 hexadecimal digits, or the 32 bytes themselves."""
    return _native.read_key(path)


def public_key(key: bytes) -> bytes:
    """The public half of a private key."""
    return _native.public_key(key)


def did(key: bytes) -> str:
    """The ``did:key`` of a private key."""
    return did_key_from_ed25519_pubkey(public_key(key))


def did_key_from_ed25519_pubkey(public_key: bytes) -> str:
    """The ``did:key`` of a public key."""
    return _native.did_key(public_key)


def parse_did_key(did: str) -> bytes:
    """The public key in a ``did:key``."""
    return _native.parse_did_key(did)


def offer(
    key: bytes,
    tool: str,
    name: str,
    args: object,
    response: object,
    *,
    failed: bool = False,
    parent: str | None = None,
) -> dict[str, Any]:
    """The agent's step: signs a new receipt for a call to the tool whose DID is ``tool``."""
    seen = (name, _value(args), _value(response), failed)
    return _parsed(_native.offer(seen, key, tool, parent))


def countersign(
    key: bytes,
    offer: Document,
    name: str,
    args: object,
    response: object,
    *,
    failed: bool = False,
    agent: str | None = None,
) -> dict[str, Any]:
    """The tool's step: signs ``offer`` only if it is of exactly this call, and from ``agent``."""
    seen = (name, _value(args), _value(response), failed)
    return _parsed(_native.countersign(seen, _document(offer), key, agent))


def accept(offer: Document, reply: Document) -> dict[str, Any]:
    """The agent's last step: ``reply``, if it is ``offer`` with the tool's good signature."""
    return _parsed(_native.accept(_document(offer), _document(reply)))


def sign_agent(receipt: Document, key: bytes) -> dict[str, Any]:
    """Signs a receipt that is already written."""
    return _parsed(_native.sign_agent(_document(receipt), key))


def countersign_tool(envelope: Document, key: bytes) -> dict[str, Any]:
    """Adds the tool's signature, checking only the receipt's form. Prefer ``countersign``."""
    return _parsed(_native.countersign_tool(_document(envelope), key))


def unverified_receipt(envelope: Document) -> dict[str, Any]:
    """The receipt inside, whoever may have written it."""
    return _parsed(_native.receipt(_document(envelope))[0])


def chain(parent: Document, child: Document) -> bool:
    """Whether the receipt ``child`` names ``parent``. This says nothing of their signatures."""
    return _native.chain(_document(parent), _document(child))


def verify(
    envelope: Document,
    *,
    resolver: Resolver | None = None,
    window: timedelta | None = _DAY,
    now: datetime | None = None,
    args: object = ...,
    response: object = ...,
) -> Result:
    """Checks an envelope's form, time and signatures, and any values given.

    The receipt must be dated within ``window`` of ``now``, unless ``window`` is ``None``. Without a
    ``resolver``, each key is read from its DID.
    """
    check = _checker(envelope, window, now, args, response)
    if resolver is None:
        return check(None)
    # With no keys, it gets as far as the DIDs only if it is worth looking them up.
    if (early := check([])).reason != "did":
        return early
    return check([(*who[:2], _key(resolver(*who))) for who in _parties(envelope)])


async def averify(
    envelope: Document,
    *,
    resolver: AsyncResolver | None = None,
    window: timedelta | None = _DAY,
    now: datetime | None = None,
    args: object = ...,
    response: object = ...,
) -> Result:
    """As ``verify``, for a resolver that may be asynchronous."""
    check = _checker(envelope, window, now, args, response)
    if resolver is None:
        return check(None)
    if (early := check([])).reason != "did":
        return early
    keys = []
    for who in _parties(envelope):
        key = resolver(*who)
        keys.append((*who[:2], _key(await key if isawaitable(key) else key)))
    return check(keys)


def _key(resolved: object) -> bytes:
    if resolved is not None and not (isinstance(resolved, bytes) and len(resolved) == 32):
        raise BadInput("a resolver gives 32 bytes or None; for an async one, use `averify`")
    return resolved or b""


def _parties(envelope: Document) -> list[tuple[str, str, datetime]]:
    text, claimed = _native.receipt(_document(envelope))
    receipt, time = _parsed(text), _EPOCH + timedelta(microseconds=claimed)
    return [(receipt[role]["did"], receipt[role]["key_id"], time) for role in ("agent", "tool")]


def _checker(
    envelope: Document,
    window: timedelta | None,
    now: datetime | None,
    args: object,
    response: object,
) -> Callable[[list[tuple[str, str, bytes]] | None], Result]:
    if window is not None and window < timedelta():
        raise BadInput("`window` cannot be negative")
    middle = None if now is None else micros(now)
    period = None if window is None else (middle, window // timedelta(microseconds=1))
    values = [None if it is ... else _value(it) for it in (args, response)]

    def check(keys: list[tuple[str, str, bytes]] | None) -> Result:
        try:
            text = _native.verify(_document(envelope), keys, period, values[0], values[1])
        except Rejected as rejected:
            return Result(reason=rejected.reason, error=str(rejected))
        return Result(_parsed(text))

    return check
