"""What each framework adapter adds to a call, beyond the entries that it writes.

Each call enters the framework where it runs one tool. The baseline is the same call with no adapter
and a decorated tool, which writes the same entries. Neither waits for the disk, whose jitter is
larger than what is measured.
"""

import asyncio
import contextlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from harness import Bench, timed

import actum

ARGS = {"customer": "c_81", "charge": "ch_4471", "amount": 42}
USE = {"type": "tool_use", "id": "call_1", "name": "refund", "input": ARGS}
MESSAGES = [{"role": "user", "content": "Refund 42."}]
#: Calls between one switch of the adapter and the next.
BLOCK = 25

Work = Callable[[], Any]


def refund(customer: str, charge: str, amount: int) -> str:
    """Refunds a charge."""
    return f"refunded {amount}"


async def arefund(customer: str, charge: str, amount: int) -> str:
    """Refunds a charge."""
    return f"refunded {amount}"


def anthropic_clients() -> list[Any]:
    """A wrapped client and a plain one, whose transport answers at once."""
    import httpx2
    from anthropic import Anthropic

    usage = {"input_tokens": 1, "output_tokens": 1}
    reply = {"id": "m", "type": "message", "role": "assistant", "content": [USE], "usage": usage}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply)))
    plain = Anthropic(api_key="dummy", base_url="http://127.0.0.1", http_client=http)
    return [actum.wrap_client(plain.copy()), plain]


def model_call() -> tuple[Work, Work]:
    wrapped, plain = anthropic_clients()

    def by_hand() -> None:
        plain.messages.create(model="m", max_tokens=9, messages=MESSAGES)
        actum.model_call("m", MESSAGES, [USE], call_ids=["call_1"])

    return lambda: wrapped.messages.create(model="m", max_tokens=9, messages=MESSAGES), by_hand


def anthropic_runner() -> tuple[Work, Work]:
    from anthropic import beta_tool
    from anthropic.types.beta import BetaToolUseBlock

    def call(client: Any, function: Any) -> Work:
        tool, use = beta_tool(function), BetaToolUseBlock(**USE)
        runner = client.beta.messages.tool_runner(
            model="m", max_tokens=9, messages=[], tools=[tool]
        )
        return lambda: runner._run_tool(tool, use)

    wrapped, plain = anthropic_clients()
    return call(wrapped, refund), call(plain, actum.tool(refund))


def openai_agents() -> tuple[Work, Work]:
    from agents import function_tool, tool
    from agents.tool_context import ToolContext

    given = json.dumps(ARGS)
    context = ToolContext(None, tool_name="refund", tool_call_id="call_1", tool_arguments=given)

    def call(function: Any) -> Work:
        own = function_tool(function)
        return lambda: tool.invoke_function_tool(
            function_tool=own, context=context, arguments=given
        )

    return call(arefund), call(actum.tool(arefund))


def langchain() -> tuple[Work, Work]:
    from langgraph.prebuilt import ToolNode, ToolRuntime

    config = {"configurable": {"thread_id": "thread-1"}}
    runtime = ToolRuntime({}, None, config, print, "call_1", None)
    asked = {"type": "tool_call", "id": "call_1", "name": "refund", "args": ARGS}

    def call(function: Any) -> Work:
        node = ToolNode([function])
        return lambda: node._run_one(asked, "dict", runtime)

    return call(refund), call(actum.tool(refund))


def claude_agent() -> tuple[Work, Work]:
    """The hooks alone, without Claude Code's round trips to them."""
    from claude_agent_sdk import ClaudeAgentOptions

    hooks = actum.wrap_claude_options(ClaudeAgentOptions()).hooks
    use = {
        "tool_name": "refund",
        "tool_use_id": "call_1",
        "tool_input": ARGS,
        "tool_response": "ok",
    }
    names = ("PreToolUse", "PostToolUse", "PostToolBatch")
    events = [
        {**use, "hook_event_name": it, "session_id": "s", "tool_calls": [use]} for it in names
    ]

    async def call() -> None:
        for event in events:
            await hooks[event["hook_event_name"]][0].hooks[0](event, "call_1", {})

    decorated = actum.tool(arefund)
    return call, lambda: decorated(**ARGS)


#: Each row's calls, the framework to instrument, and whether it runs in an event loop.
CASES = {
    "`wrap_client`, a model call": (model_call, None, False),
    "`wrap_client`, a tool runner's call": (anthropic_runner, None, False),
    "OpenAI Agents SDK, a tool call": (openai_agents, "openai-agents", True),
    "Claude Agent SDK, a tool call's hooks": (claude_agent, None, True),
    "LangChain, a tool call": (langchain, "langchain", False),
}


async def block(work: Work) -> list[float]:
    times = []
    for _ in range(BLOCK):
        start = time.perf_counter()
        await work()
        times.append(time.perf_counter() - start)
    return times


def measure(case: str, rounds: int) -> list[float]:
    make, framework, in_loop = CASES[case]

    def times(work: Work) -> list[float]:
        if in_loop:
            return asyncio.run(block(work))
        return [timed(work) for _ in range(BLOCK)]

    actum.configure(sync=False)
    adapted, baseline = make()
    ours, theirs = [], []
    for _ in range(rounds):
        with actum.instrument(framework) if framework else contextlib.nullcontext():
            ours += times(adapted)
        theirs += times(baseline)
    actum.flush()
    if case != "`wrap_client`, a model call":
        assert actum.stats(status="ok").total.decisions == len(ours) + len(theirs)
    return [statistics.median(ours), statistics.median(theirs)]


def run(bench: Bench) -> None:
    quiet = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
    for case in CASES:
        own = {name: it for name, it in bench.fresh().env.items() if name.startswith("ACTUM_")}
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        rounds = str(bench.scaled(80))
        ours, baseline = bench.script("adapters.py", case, rounds, env=own | kept | quiet)
        added = (ours - baseline) * 1000
        beside = f"{baseline * 1000:.2f} ms with the same entries, unsynced, and no adapter"
        bench.row(f"Adapter: {case}", f"{added:+.2f} ms", beside, "under 0.3 ms", added < 0.3)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
