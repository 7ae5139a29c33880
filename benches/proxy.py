"""What the MCP proxy adds to a call, and what a whole hook process takes."""

import itertools
import json
import socket
import subprocess
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO
from urllib.parse import urlsplit

from harness import Bench, Stream, side_by_side

import actum

ARGS = {"customer": "c_81", "charge": "ch_4471", "amount": 42}
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
ANSWER = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "refunded"}]}}

# It answers at once, so that none of the proxy's time is hidden.
SERVER = [
    sys.executable,
    "-c",
    f"import sys\nfor _ in sys.stdin: print({json.dumps(ANSWER)!r}, flush=True)",
]


# The same over HTTP, with a thread a connection. A request ends at its newline.
WEB_SERVER = f"""
import socket, threading
def serve(peer):
    body = {json.dumps(ANSWER).encode()!r} + b"\\n"
    head = b"HTTP/1.1 200 OK\\r\\ncontent-length: %d\\r\\n\\r\\n" % len(body)
    for line in peer.makefile("rb"):
        if line.startswith(b"{{"):
            peer.sendall(head + body)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
"""

REQUEST = json.dumps({**CALL, "params": {"name": "refund", "arguments": ARGS}}).encode() + b"\n"
HEAD = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"


def start(stack: ExitStack, stream: Stream, *command: str) -> subprocess.Popen[bytes]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    peer = stack.enter_context(
        subprocess.Popen(command, env=stream.env, cwd=stream.folder, **pipes)
    )
    stack.callback(peer.terminate)
    return peer


def caller(to: IO[bytes], back: IO[bytes], request: bytes) -> Callable[[], None]:
    def call() -> None:
        to.write(request)
        to.flush()
        if b"refunded" not in (answer := next(it for it in back if it.startswith(b"{"))):
            raise RuntimeError(answer)

    return call


def over_stdio(stack: ExitStack, stream: Stream) -> list[Callable[[], None]]:
    peers = [start(stack, stream, "actum", "mcp", "--", *SERVER), start(stack, stream, *SERVER)]
    return [caller(peer.stdin, peer.stdout, REQUEST) for peer in peers]


def over_http(stack: ExitStack, stream: Stream) -> list[Callable[[], None]]:
    direct = int(start(stack, stream, sys.executable, "-c", WEB_SERVER).stdout.readline())
    options = ["--json", "--listen", "127.0.0.1:0", "--url", f"http://127.0.0.1:{direct}/mcp"]
    url = json.loads(start(stack, stream, "actum", "mcp", *options).stdout.readline())["url"]
    request = HEAD + b"content-length: %d\r\n\r\n" % len(REQUEST) + REQUEST
    ports = [urlsplit(url).port, direct]
    peers = [stack.enter_context(socket.create_connection(("127.0.0.1", it))) for it in ports]
    return [caller(peer.makefile("wb"), peer.makefile("rb"), request) for peer in peers]


def proxy(bench: Bench, transport: str, connect: Callable[..., list[Callable[[], None]]]) -> None:
    beside = bench.fresh()
    with ExitStack() as stack:
        log = actum.open(beside.path, keys=beside.folder / "keys", cache=beside.folder / "cache")
        stack.callback(log.close)

        @log.tool
        def refund(customer: str, charge: str, amount: int) -> object:
            return ANSWER["result"]

        works = [*connect(stack, bench.fresh()), lambda: refund(**ARGS)]
        proxied, direct, writes = side_by_side(bench.scaled(5000), *works)
    added = proxied - direct - writes
    bench.row(
        f"What the MCP proxy adds to a call over {transport}, beyond a decision from Python",
        f"{added * 1e3:.3f} ms",
        f"{proxied * 1e3:.3f} ms in all; {direct * 1e3:.3f} direct, {writes * 1e3:.3f} to record",
        "0.3 ms",
        added < 0.3e-3,
    )


def hook(stream: Stream, event: str, session: str) -> Callable[[], None]:
    ids, env = itertools.count(), stream.env
    fixed = {"hook_event_name": event, "session_id": session, "tool_name": "refund"}

    def run() -> None:
        text = json.dumps({**fixed, "tool_use_id": f"t{next(ids)}", "tool_input": ARGS})
        subprocess.run(
            ["actum", "hook"], input=text.encode(), env=env, cwd=stream.folder, check=True
        )

    return run


def run(bench: Bench) -> None:
    proxy(bench, "stdio", over_stdio)
    proxy(bench, "HTTP", over_http)
    large, small, session = bench.large(), bench.small(), uuid.uuid4().hex
    events = ["PreToolUse", "PostToolUse"]
    hooks = [hook(stream, event, session) for stream in (large, small) for event in events]
    before, after, *on_small = side_by_side(bench.scaled(400), *hooks)
    bench.row(
        f"A whole `actum hook` process, on {bench.count(large):,} entries",
        f"{before * 1e3:.1f} ms before a tool, {after * 1e3:.1f} ms after",
        f"{on_small[0] * 1e3:.1f} and {on_small[1] * 1e3:.1f} ms on a thousand",
        "about 10 ms",
        max(before, after) < 0.011,
    )
