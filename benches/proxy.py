"""What the MCP proxy adds to a call, and what a whole hook process takes."""

import itertools
import json
import subprocess
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack

from harness import Bench, Stream, side_by_side

ARGS = {"customer": "c_81", "charge": "ch_4471", "amount": 42}
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
ANSWER = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "refunded"}]}}

# It answers at once, so that none of the proxy's time is hidden.
SERVER = [
    sys.executable,
    "-c",
    f"import sys\nfor _ in sys.stdin: print({json.dumps(ANSWER)!r}, flush=True)",
]


def caller(stack: ExitStack, stream: Stream, command: list[str]) -> Callable[[], None]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    peer = stack.enter_context(subprocess.Popen(command, env=stream.env, cwd=stream.folder, **pipes))
    request = json.dumps({**CALL, "params": {"name": "refund", "arguments": ARGS}}).encode() + b"\n"

    def call() -> None:
        peer.stdin.write(request)
        peer.stdin.flush()
        if b"refunded" not in (answer := peer.stdout.readline()):
            raise RuntimeError(answer)

    return call


def proxy(bench: Bench) -> None:
    import actum

    stream, beside = bench.fresh(), bench.fresh()
    with ExitStack() as stack:
        log = actum.open(beside.path, keys=beside.folder / "keys", cache=beside.folder / "cache")
        stack.callback(log.close)

        @log.tool
        def refund(customer: str, charge: str, amount: int) -> object:
            return ANSWER["result"]

        proxied, direct, writes = side_by_side(
            bench.scaled(5000),
            caller(stack, stream, ["actum", "mcp", "--", *SERVER]),
            caller(stack, stream, SERVER),
            lambda: refund(**ARGS),
        )
    added = proxied - direct - writes
    bench.row(
        "What the stdio MCP proxy adds to a call, beyond its two durable writes",
        f"{added * 1e3:.3f} ms",
        f"{proxied * 1e3:.3f} ms in all; {direct * 1e3:.3f} direct, {writes * 1e3:.3f} to write",
        "0.3 ms",
        added < 0.3e-3,
    )


def hook(stream: Stream, event: str, session: str) -> Callable[[], None]:
    ids, env = itertools.count(), stream.env
    fixed = {"hook_event_name": event, "session_id": session, "tool_name": "refund"}

    def run() -> None:
        text = json.dumps({**fixed, "tool_use_id": f"t{next(ids)}", "tool_input": ARGS})
        subprocess.run(["actum", "hook"], input=text.encode(), env=env, cwd=stream.folder, check=True)

    return run


def run(bench: Bench) -> None:
    proxy(bench)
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
