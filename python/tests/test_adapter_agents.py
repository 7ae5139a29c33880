"""What only the OpenAI Agents SDK has: handoffs, guardrails, traces and other kinds of tool."""

import asyncio
import contextlib
import sys
from pathlib import Path

import agents as sdk
import pytest
from agents.mcp import MCPServerStdio
from agents.run_internal import tool_execution, turn_resolution
from agents_under_test import isolate, responses_model
from scripted_model import ScriptedModel, tool_use
from support import by_action, entries, only

import actum


@pytest.fixture(autouse=True)
def instrumented(home, monkeypatch):
    isolate(monkeypatch)
    sdk.set_trace_processors([])
    with actum.instrument("openai-agents") as instrumentation:
        yield instrumentation


@sdk.function_tool
def refund(amount: int) -> str:
    """Refunds an amount."""
    return f"refunded {amount}"


def run(agent, *turns, **config):
    """Gives the result, and what the model was told."""
    with ScriptedModel(*turns) as model:
        config = sdk.RunConfig(model=responses_model(model.url), **config)
        return asyncio.run(sdk.Runner.run(agent, "go", run_config=config)), model.told()


def forbid(action):
    Path("actum.toml").write_text(f'[actions.{action}]\nrequire = ["false"]')


def test_a_handoff_is_a_decision_and_changes_who_acts():
    triage = sdk.Agent("triage", handoffs=[sdk.Agent("billing", tools=[refund])])
    run(triage, [tool_use("h", "transfer_to_billing")], [tool_use("r", "refund", amount=1)])
    handoff, paid = actum.query()
    assert (handoff.agent, handoff.call_id, handoff.result) == ("triage", "h", {"agent": "billing"})
    assert (paid.agent, paid.status, paid.session) == ("billing", "ok", handoff.session)
    asked = [it for it in actum.timeline(session=paid.session) if it.kind == "model_call"]
    assert [it.entry.agent for it in asked] == ["triage", "billing", "billing"]
    assert "refunded 1" in str(asked[-1].fields)


def test_a_rule_stops_a_handoff():
    forbid("transfer_to_billing")
    triage = sdk.Agent("triage", handoffs=[sdk.Agent("billing")])
    result, told = run(triage, [tool_use("h", "transfer_to_billing")])
    assert result.last_agent is triage and "(refused)" in told["h"]
    assert only().status == "refused"


def test_a_handoff_that_raises_still_ends_the_run():
    handoff = sdk.handoff(sdk.Agent("billing"), on_handoff=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(sdk.Agent("triage", handoffs=[handoff]), [tool_use("h", "transfer_to_billing")])
    assert only().error_type == "ZeroDivisionError"


def test_a_nested_agents_calls_are_inside_its_own():
    nested = sdk.Agent("billing", tools=[refund]).as_tool("ask_billing", "Asks.")
    turns = [tool_use("a", "ask_billing", input="go")], [tool_use("r", "refund", amount=1)]
    run(sdk.Agent("triage", tools=[nested]), *turns)
    outer, inner = actum.query()
    assert (inner.parent, inner.agent, inner.session) == (outer.seq, "billing", outer.session)
    assert (outer.status, inner.status) == ("ok", "ok")


def test_guardrail_refusals():
    verdicts = sdk.ToolGuardrailFunctionOutput

    @sdk.tool_input_guardrail
    def ceiling(data):
        if "900" in data.context.tool_arguments:
            return verdicts.raise_exception()
        return verdicts.reject_content("too much")

    tool = sdk.function_tool(refund.__wrapped__, tool_input_guardrails=[ceiling])
    agent = sdk.Agent("support", tools=[tool])
    assert run(agent, [tool_use("a", "refund", amount=600)])[1] == {"a": "too much"}
    with pytest.raises(sdk.ToolInputGuardrailTripwireTriggered):
        run(agent, [tool_use("b", "refund", amount=900)])
    assert [(it.call_id, it.status) for it in actum.query()] == [("a", "refused"), ("b", "refused")]

    hide = sdk.tool_output_guardrail(lambda data: verdicts.reject_content("hidden"))
    tool = sdk.function_tool(refund.__wrapped__, tool_output_guardrails=[hide])
    trip = sdk.output_guardrail(lambda *_: sdk.GuardrailFunctionOutput("rude", True))
    with pytest.raises(sdk.OutputGuardrailTripwireTriggered):
        agent = sdk.Agent("support", tools=[tool], output_guardrails=[trip])
        run(agent, [tool_use("c", "refund", amount=1)])
    assert only(status="ok").result == "refunded 1"
    assert [it["name"] for it in entries("event")] == ["guardrail_refusal"] * 2


def test_runs_and_traces_become_sessions_and_traces():
    agent, turn = sdk.Agent("support", tools=[refund]), [tool_use("r", "refund", amount=1)]
    run(agent, turn)
    run(agent, turn)
    sdk.set_tracing_disabled(False)
    try:
        run(agent, turn, trace_id="trace_" + "1" * 32, group_id="chat-7")
    finally:
        sdk.set_tracing_disabled(True)
    with actum.session(id="mine", subject="c_81"):
        run(agent, turn, group_id="chat-7")
    first, second, traced, own = actum.query()
    assert first.session != second.session and first.trace is None
    assert (traced.session, traced.trace) == ("chat-7", "trace_" + "1" * 32)
    assert (own.session, own.subject) == ("mine", "c_81")


@pytest.mark.parametrize("behaviour", ["error_as_result", "raise_exception"])
def test_a_tool_that_times_out_may_have_acted(behaviour):
    @sdk.function_tool(timeout=0.05, timeout_behavior=behaviour)
    async def slow() -> str:
        await asyncio.sleep(60)

    raises = behaviour == "raise_exception"
    with pytest.raises(sdk.ToolTimeoutError) if raises else contextlib.nullcontext():
        run(sdk.Agent("support", tools=[slow]), [tool_use("s", "slow")])
    assert only().status == "unknown"


def test_a_decorated_tools_invalid_call_is_recorded_with_its_omissions():
    @sdk.function_tool
    @actum.tool(omit="card")
    def pay(amount: int, card: str) -> str:
        return "paid"

    turn = [
        tool_use("a", "pay", amount="x", card="4242"),
        tool_use("b", "pay", amount="7", card=""),
    ]
    run(sdk.Agent("support", tools=[pay]), turn)
    invalid, converted = sorted(actum.query(), key=lambda it: it.call_id)
    assert (invalid.status, invalid.recorded) == ("failed", "afterwards")
    assert "4242" not in str(invalid.args) and converted.args.amount == 7


class Machine(sdk.Computer):
    """Stands for a shell, an editor and a screen."""

    environment, dimensions = "ubuntu", (1, 1)
    click = double_click = scroll = wait = move = keypress = drag = None

    def __init__(self):
        self.done = []

    def do(self, *given):
        self.done.append(given)
        return "did it"

    create_file = type = do

    def screenshot(self):
        return ""


@pytest.mark.parametrize("allowed", [True, False])
def test_tools_that_are_not_functions(allowed):
    Path("actum.toml").write_text("" if allowed else "unlisted = 'refuse'")
    machine = Machine()
    tools = [
        sdk.ShellTool(executor=machine.do),
        sdk.LocalShellTool(executor=machine.do),
        sdk.ApplyPatchTool(editor=machine),
        sdk.CustomTool(name="sql", description="Runs SQL.", on_invoke_tool=machine.do),
        sdk.ComputerTool(computer=machine),
    ]
    items = {
        "shell_call": {"action": {"commands": ["ls"]}},
        "local_shell_call": {"action": {"type": "exec", "command": ["ls"], "env": {}}},
        "apply_patch_call": {"operation": {"type": "create_file", "path": "ls", "diff": "+"}},
        "custom_tool_call": {"name": "sql", "input": "ls"},
        "computer_call": {"action": {"type": "type", "text": "ls"}, "pending_safety_checks": []},
    }
    turn = [
        {"type": k, "id": k, "call_id": k, "status": "completed", **v} for k, v in items.items()
    ]
    agent = sdk.Agent("operator", tools=tools)
    _, told = run(agent, turn[:-1])
    with contextlib.nullcontext() if allowed else pytest.raises(actum.Refused, match="not listed"):
        run(agent, turn[-1:])
    assert len(machine.done) == (5 if allowed else 0)
    assert sorted(it.call_id for it in actum.query()) == sorted(items)
    for decision in actum.query():
        assert decision.status == ("ok" if allowed else "refused") and "'ls'" in str(decision.args)
        if decision.call_id != "computer_call":
            assert ("did it" if allowed else "(refused)") in told[decision.call_id]


def test_an_mcp_servers_tools():
    Path("shop.py").write_text(
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('shop')\n"
        "server.tool('good')(lambda: 'fine')\n"
        "server.tool('bad')(lambda: 1 / 0)\n"
        "server.run()\n"
    )

    async def use(url):
        launch = {"command": sys.executable, "args": ["shop.py"]}
        async with MCPServerStdio(launch, client_session_timeout_seconds=60) as server:
            agent = sdk.Agent("support", model=responses_model(url), mcp_servers=[server])
            await sdk.Runner.run(agent, "go")

    with ScriptedModel([tool_use("g", "good"), tool_use("b", "bad")]) as model:
        asyncio.run(use(model.url))
    assert {name: it.status for name, it in by_action().items()} == {"good": "ok", "bad": "failed"}


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_hosted_call_is_recorded_once_even_through_a_wrapped_client(wrapped):
    action = {"type": "search", "query": "q"}
    turn = [{"type": "web_search_call", "id": "w", "status": "completed", "action": action}]
    with ScriptedModel([*turn, {"type": "text", "text": "found"}]) as model:
        chosen = responses_model(model.url)
        if wrapped:
            actum.wrap_client(chosen._client)
        agent = sdk.Agent("support", model=chosen, tools=[sdk.WebSearchTool()])
        asyncio.run(sdk.Runner.run(agent, "go"))
    assert (only().action, only().recorded) == ("web_search", "afterwards")
    assert len(entries("model_call")) == 1


def test_instrumenting_again_undoing_and_a_release_without_a_hook_point(monkeypatch):
    agent, turn = sdk.Agent("support", tools=[refund]), [tool_use("r", "refund", amount=1)]
    with actum.instrument("openai-agents"):
        run(agent, turn)
    assert run(agent, turn)[1] == {"r": "refunded 1"}
    assert only().status == "ok"

    before = tool_execution._invoke_function_tool_with_metadata
    monkeypatch.delattr(turn_resolution, "execute_handoffs")
    with pytest.raises(actum.BadInput, match="has no `execute_handoffs`"):
        actum.instrument("openai-agents")
    assert tool_execution._invoke_function_tool_with_metadata is before
