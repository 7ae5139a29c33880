"""`actum mcp` between the official client and server, on both transports and revisions."""

import asyncio
import contextlib
import json
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult, Implementation
from workplace import TESTS, Workplace, answers, example, until

SERVER = [sys.executable, str(TESTS / "mcp_server.py")]
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
RULES = """
[actions.refund]
require = ["args.amount <= 500"]
approval = { when = "args.amount > 100" }
"""

every_way = pytest.mark.parametrize(
    ("transport", "revision"),
    [(way, revision) for way in ("stdio", "http") for revision in ("2025-11-25", "2026-07-28")],
)


@pytest.fixture
def place(tmp_path):
    return Workplace(tmp_path)


@contextlib.asynccontextmanager
async def connect(place, transport, revision, *options, **client_options):
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            args = ["mcp", *options, "--", *SERVER]
            to = StdioServerParameters(command="actum", args=args, env=place.env, cwd=place.folder)
        else:
            url = stack.enter_context(place.process(*SERVER, "http")).stdout.readline().strip()
            command = ["actum", "mcp", *options, "--json", "--listen", "127.0.0.1:0", "--url", url]
            to = json.loads(stack.enter_context(place.process(*command)).stdout.readline())["url"]
        mode = "legacy" if revision == "2025-11-25" else "auto"
        info = Implementation(name="support-bot", version="1")
        async with Client(to, mode=mode, client_info=info, **client_options) as client:
            assert client.protocol_version == revision
            yield client


async def results(client, place):
    meta = {"traceparent": f"00-{TRACE}-{SPAN}-01"}
    done = await client.call_tool("refund", {"amount": 42}, meta=meta)
    assert (done.is_error, done.content[0].text) == (False, "refunded 42")
    assert (await client.call_tool("jam")).is_error
    ok, failed = place.decisions()
    assert (ok["agent"], ok["action"], ok["args"]) == ("support-bot", "refund", {"amount": 42})
    assert (ok["status"], ok["result"]["content"][0]["text"]) == ("ok", "refunded 42")
    assert (ok["trace"], ok["span"]) == (TRACE, SPAN)
    assert (failed["status"], failed["error_type"]) == ("failed", "ToolError")
    assert "out of paper" in failed["error"]


async def rules_and_approvals(client, place):
    async def stopped(amount):
        result = await client.call_tool("refund", {"amount": amount})
        assert result.is_error
        return result.content[0].text

    assert "`args.amount <= 500` does not hold" in await stopped(900)
    place.answer("approve", await stopped(200))
    place.answer("deny", await stopped(300))
    assert "alice denied it" in await stopped(300)
    assert not (await client.call_tool("refund", {"amount": 200})).is_error
    assert "needs approval" in await stopped(200)
    refused, denied, approved = place.decisions()[-3:]
    assert (refused["status"], denied["status"]) == ("refused", "refused")
    assert (approved["status"], answers(approved)) == ("ok", [("approved", True)])
    assert (place.folder / "ran").read_text() == "42\n200\n"


async def parallel_calls(client, place):
    await asyncio.gather(*(client.call_tool("meet", {"number": n, "of": 8}) for n in range(8)))
    met = place.decisions()[-8:]
    pairs = sorted(
        (it["args"]["number"], it["result"]["structuredContent"]["result"]) for it in met
    )
    assert pairs == [(n, n) for n in range(8)]


async def elicitation(client, place, revision, replies):
    for reply, status, answer in [
        (ElicitResult(action="accept", content={"sure": True}), "ok", "approved"),
        (ElicitResult(action="decline"), "refused", "denied"),
    ]:
        replies.append(reply)
        assert (await client.call_tool("close_account")).is_error == (status == "refused")
        *_, before, last = place.decisions()
        assert (last["status"], answers(last)) == (status, [(answer, False)])
        if revision == "2026-07-28":
            assert (before["status"], last["resumes"]) == ("paused", before["seq"])


async def streaming_and_cancellation(client, place):
    progressed = asyncio.Event()

    async def on_progress(*_):
        progressed.set()

    call = asyncio.create_task(client.call_tool("wait", progress_callback=on_progress))
    await asyncio.wait_for(progressed.wait(), 60)
    assert place.statuses()[-1] == "open"
    call.cancel()
    await asyncio.to_thread(until, (place.folder / "cancelled").exists)
    until(lambda: place.entries("outcome")[-1]["status"] == "unknown")


@every_way
def test_a_conversation(place, transport, revision):
    place.rules(RULES)
    place.add_approver()
    replies = []

    async def on_elicit(*_):
        return replies.pop()

    async def converse():
        async with connect(place, transport, revision, elicitation_callback=on_elicit) as client:
            assert "refund" in [tool.name for tool in (await client.list_tools()).tools]
            await results(client, place)
            await rules_and_approvals(client, place)
            await parallel_calls(client, place)
            await elicitation(client, place, revision, replies)
            await streaming_and_cancellation(client, place)
            with pytest.raises(MCPError):
                await client.call_tool("die")

    asyncio.run(converse())
    *_, cancelled, died = decisions = place.decisions()
    assert [(it["action"], it["status"]) for it in (cancelled, died)] == [
        ("wait", "unknown"),
        ("die", "unknown"),
    ]
    [session] = {it["session"] for it in decisions}
    marks = [it["session"] for it in place.entries("session_start", "session_end")]
    assert marks == ([] if (transport, revision) == ("http", "2026-07-28") else [session] * 2)


@every_way
def test_no_tool_runs_until_the_stream_can_be_written(place, transport, revision):
    place.actum("init")

    async def converse():
        async with connect(place, transport, revision, "--agent", "named") as client:
            with place.outage():
                result = await client.call_tool("refund", {"amount": 1})
            assert result.is_error and "Actum did not run this tool" in result.content[0].text
            assert not (await client.call_tool("refund", {"amount": 2})).is_error

    asyncio.run(converse())
    assert (place.folder / "ran").read_text() == "2\n"
    assert [(it["agent"], it["args"]) for it in place.decisions()] == [("named", {"amount": 2})]


def test_the_manuals_example(place):
    (place.folder / "shop.py").write_text(example("An MCP server", "python"))
    (place.folder / "client.py").write_text(example("Trying it", "python"))
    place.rules(example("An MCP server", "toml"))
    done = place.run(sys.executable, "client.py")
    assert done.stdout.decode() == example("Trying it", "text"), done.stderr
    assert place.statuses() == ["ok", "refused"]
