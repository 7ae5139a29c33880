"""Wrapped Anthropic and OpenAI clients: model calls, and the decisions that they lead to."""

import asyncio
import contextlib
import inspect
import json
from pathlib import Path

import httpx2
import pytest
from agents_under_test import GO, isolate
from anthropic import Anthropic, AsyncAnthropic, beta_tool
from anthropic.lib.tools._toolsets._runnable import BetaAsyncRunnableToolset, BetaRunnableToolset
from openai import AsyncOpenAI, OpenAI
from scripted_model import ScriptedModel, tool_use
from support import entries, only

import actum

TOOLS = [{"name": "refund", "type": "function"}]
ASK = {
    "messages": {"model": "m", "max_tokens": 9, "messages": GO, "tools": TOOLS},
    "chat": {"model": "m", "messages": GO, "tools": TOOLS},
    "responses": {"model": "m", "input": GO, "tools": TOOLS},
}
TEXT = {"type": "text", "text": "très bien"}

refund = actum.tool(action="refund")(lambda amount, password="": "refunded")


@pytest.fixture(autouse=True)
def quiet(home, monkeypatch):
    isolate(monkeypatch)


def client_for(api, model, is_async=False):
    if api == "messages":
        return (AsyncAnthropic if is_async else Anthropic)(base_url=model.url)
    return (AsyncOpenAI if is_async else OpenAI)(base_url=f"{model.url}/v1")


def resource(client, api):
    return client.chat.completions if api == "chat" else getattr(client, api)


def model_calls(session):
    actum.flush()
    return [it for it in actum.timeline(session=session.id) if it.kind == "model_call"]


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def drained(stream):
    return [it async for it in stream] if hasattr(stream, "__aiter__") else list(stream)


async def within(manager, use):
    if hasattr(manager, "__aenter__"):
        async with manager as entered:
            return await use(entered)
    with manager as entered:
        return await use(entered)


async def streamed(endpoint, ask):
    return await drained(await settled(endpoint.create(**ask, stream=True)))


async def raw(endpoint, ask):
    return await settled((await settled(endpoint.with_raw_response.create(**ask))).parse())


WAYS = [
    lambda endpoint, ask: settled(endpoint.create(**ask)),
    streamed,
    raw,
    lambda endpoint, ask: within(
        endpoint.stream(**{**ask, "tools": [{"type": "custom", "name": "refund"}]}), drained
    ),
    lambda endpoint, ask: within(
        endpoint.with_streaming_response.create(**ask), lambda it: settled(it.json())
    ),
    lambda endpoint, ask: within(
        endpoint.with_streaming_response.create(**ask, stream=True),
        lambda it: drained(it.iter_bytes(7)),
    ),
]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", ASK)
def test_every_way_of_asking_is_recorded_once_and_linked(api, is_async):
    turns = [[TEXT, tool_use(f"c{n}", "refund", amount=n, password="hush")] for n in range(12)]

    async def ask_in_every_way(model):
        client = actum.wrap_client(actum.wrap_client(client_for(api, model, is_async)))
        copied = client.with_options(timeout=30).copy()
        endpoints = [resource(client, api), resource(copied, api)]
        if api == "messages":
            endpoints[1] = copied.beta.messages
        for amount, (endpoint, way) in enumerate((a, b) for a in endpoints for b in WAYS):
            assert await way(endpoint, ASK[api])
            refund(amount, password="hush")
        await settled(client.close())

    with ScriptedModel(*turns) as model, actum.session() as session:
        asyncio.run(ask_in_every_way(model))
    calls = model_calls(session)
    assert [it.entry.call_ids for it in calls] == [[f"c{n}"] for n in range(12)]
    assert [it.call_id for it in actum.query()] == [f"c{n}" for n in range(12)]
    for call in calls:
        said = json.dumps(call.fields, ensure_ascii=False)
        assert call.entry.model == "m" and call.fields["data.complete"]
        assert '"go"' in said and "très bien" in said and "hush" not in said


@pytest.mark.parametrize("api", ASK)
def test_the_program_gets_what_it_would_have(api):
    replies = []
    for wrap in (lambda it: it), actum.wrap_client:
        with ScriptedModel([TEXT], [TEXT]) as model, wrap(client_for(api, model)) as client:
            create = resource(client, api).create
            stream = create(**ASK[api], stream=True)
            replies.append((type(stream), list(stream), create(**ASK[api]), model.requests))
    assert replies[0] == replies[1] and len(entries("model_call")) == 2


@pytest.mark.parametrize("api", ASK)
def test_a_stream_that_is_closed_early_is_recorded(api):
    with ScriptedModel([TEXT]) as model, actum.session() as session:
        client = actum.wrap_client(client_for(api, model))
        resource(client, api).create(**ASK[api], stream=True).close()
    (call,) = model_calls(session)
    assert call.fields["data.complete"] is False


def test_a_request_is_linked_only_to_the_call_that_answers_it():
    uses = [tool_use(id, "refund", amount=5) for id in ("first", "second", "declined")]
    with ScriptedModel(uses) as model, actum.session():
        client = actum.wrap_client(client_for("messages", model))
        client.messages.create(**ASK["messages"])
        with actum.session():
            refund(5)
        refund(6)
        actum.tool(action="other")(lambda amount: None)(5)
        refund(amount=5)
        with actum.decision("refund", {"amount": 5}):
            pass
        result = {"type": "tool_result", "tool_use_id": "declined", "content": "no"}
        answer = [{"role": "user", "content": [result]}]
        client.messages.create(**{**ASK["messages"], "messages": answer})
        refund(5)
    assert [it.call_id for it in actum.query()] == [None, None, None, "first", "second", None]


def test_a_call_that_waited_for_approval_is_still_linked(log, ssh_key):
    Path("actum.toml").write_text('[actions.refund]\napproval = { by = ["alice"] }')
    key = ssh_key("alice")
    log.add_approver("alice", f"{key}.pub")
    with ScriptedModel([tool_use("held", "refund", amount=5)]) as model:
        actum.wrap_client(client_for("chat", model)).chat.completions.create(**ASK["chat"])
    with pytest.raises(actum.ApprovalRequired) as held:
        refund(5)
    log.approve(held.value.request, key)
    refund(5)
    assert only(status="ok").call_id == "held"


def search(id, result):
    use = {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": id}}
    return [use, {"type": "web_search_tool_result", "tool_use_id": id, "content": result}]


def hosted(id, status):
    return {"type": "web_search_call", "id": id, "status": status, "action": {"query": id}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["messages", "responses"])
def test_calls_that_the_provider_ran_are_seen_afterwards(api, stream):
    Path("actum.toml").write_text('[actions.web_search]\nrequire = ["false"]')
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    turn = [*search("a", []), *search("b", error), search("c", [])[0]]
    if api == "responses":
        turn = [hosted("a", "completed"), hosted("b", "failed"), hosted("c", "searching")]
    with ScriptedModel(turn) as model:
        client = actum.wrap_client(client_for(api, model))
        assert list(resource(client, api).create(**ASK[api], stream=stream))
    assert [(it.action, it.args.query, it.status, it.recorded) for it in actum.query()] == [
        ("web_search", "a", "ok", "afterwards"),
        ("web_search", "b", "failed", "afterwards"),
        ("web_search", "c", "unknown", "afterwards"),
    ]


def test_prompts_can_be_left_out():
    with ScriptedModel([TEXT]) as model, actum.session() as session:
        client = actum.wrap_client(client_for("messages", model), prompts=False, agent="writer")
        client.messages.create(**ASK["messages"])
    (call,) = model_calls(session)
    said = json.dumps(call.fields)
    assert call.entry.agent == "writer" and "input_tokens" in said
    assert "bien" not in said and '"go"' not in said


def test_only_a_wrapped_clients_runner_is_recorded_and_in_its_own_log():
    @beta_tool
    @actum.tool
    def look() -> str:
        """Looks."""
        return "seen"

    other = actum.open("other")
    for wrap in other.wrap_client, lambda it: it:
        with ScriptedModel([tool_use("c", "look")]) as model:
            runner = wrap(client_for("messages", model)).beta.messages.tool_runner
            runner(**{**ASK["messages"], "tools": [look]}).until_done()
    assert only(other).call_id == "c"
    assert [it.call_id for it in actum.query()] == [None, None]


def test_what_is_not_a_client_or_a_framework_is_refused():
    with pytest.raises(actum.BadInput, match="anthropic or openai"):
        actum.wrap_client(Anthropic().messages)
    with pytest.raises(actum.BadInput, match="ClaudeAgentOptions"):
        actum.wrap_claude_options({})
    with pytest.raises(actum.BadInput, match=r"no adapter for 'langchian'.*langchain"):
        actum.instrument("langchian")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_toolsets_members_are_actions(is_async):
    Path("actum.toml").write_text('[actions."browser.navigate"]\nrequire = ["args.url == \'a\'"]')
    visited = []

    async def later(value):
        return value()

    class Browser(BetaAsyncRunnableToolset if is_async else BetaRunnableToolset):
        toolset_name = "browser"

        def to_dict(self):
            return {"type": "browser_toolset_20260801"}

        def call(self, context, name, input):
            def visit():
                visited.append(input["url"])
                return "there"

            return later(visit) if is_async else visit()

    uses = [{**tool_use(it, "navigate", url=it), "toolset_name": "browser"} for it in "ab"]
    with ScriptedModel(uses) as model:
        client = actum.wrap_client(client_for("messages", model, is_async))
        runner = client.beta.messages.tool_runner(**{**ASK["messages"], "tools": [Browser()]})
        asyncio.run(settled(runner.until_done()))
    assert visited == ["a"] and "(refused)" in model.told()["b"]
    assert [(it.action, it.status) for it in actum.query()] == [
        ("browser.navigate", "ok"),
        ("browser.navigate", "refused"),
    ]


@pytest.mark.parametrize("environment_key", [None, "dummy"])
def test_a_hosted_sessions_runner(environment_key):
    Path("actum.toml").write_text('[actions.pay]\nrequire = ["args.amount <= 500"]')
    paid, history = [], []
    for id, amount, answer in ("a", 1, "allow"), ("b", 900, "allow"), ("c", 2, "deny"):
        use = {"type": "agent.tool_use", "id": id, "name": "pay", "input": {"amount": amount}}
        confirmed = {"type": "user.tool_confirmation", "tool_use_id": id, "result": answer}
        history += [{**use, "evaluated_permission": "ask"}, {**confirmed, "id": f"{id}-answer"}]

    @beta_tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    async def silence():
        yield b""
        await asyncio.Event().wait()

    def api(request):
        if request.url.path.endswith("/stream"):
            return httpx2.Response(200, content=silence())
        if request.url.path.endswith("/events"):
            return httpx2.Response(200, json={"data": history if request.method == "GET" else []})
        return httpx2.Response(200, json={"id": "hosted-1", "status": "running"})

    async def serve():
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(api))
        client = actum.wrap_client(AsyncAnthropic(base_url="http://127.0.0.1", http_client=http))
        runner = client.beta.sessions.events.tool_runner
        calls = aiter(runner("hosted-1", tools=[pay], environment_key=environment_key))
        async with contextlib.aclosing(calls):
            return {it.tool_use_id: it.result for it in [await anext(calls) for _ in range(3)]}

    told = asyncio.run(serve())
    assert paid == [1] and told["b"]["is_error"] and "(refused)" in str(told["b"])
    decisions = actum.query(session="hosted-1")
    assert sorted((it.call_id, it.status, it.approvals[0].answer) for it in decisions) == [
        ("a", "ok", "approved"),
        ("b", "refused", "approved"),
        ("c", "refused", "denied"),
    ]
