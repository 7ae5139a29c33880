"""What only LangChain and LangGraph have: interrupts, retries and graphs of one's own."""

import asyncio
import uuid

import pytest
from agents_under_test import GO, chat_model, isolate
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from scripted_model import ScriptedModel, tool_use
from support import entries, only

import actum

ASKED = {"messages": [AIMessage("", tool_calls=[{"id": "c", "name": "pay", "args": {"sum": 5}}])]}
THREAD = {"configurable": {"thread_id": "thread-1"}}


@pytest.fixture(autouse=True)
def instrumented(home, monkeypatch):
    isolate(monkeypatch)
    with actum.instrument("langgraph"):
        yield


def graph(tool, **options):
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([tool], **options))
    return builder.add_edge(START, "tools").compile(InMemorySaver())


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.parametrize("decorate", [lambda it: it, actum.tool])
def test_an_interrupt_is_a_pause_that_the_next_try_resumes(decorate, forgets, is_async):
    @decorate
    def pay(sum: int) -> str:
        """Pays."""
        return f"paid by {interrupt('who pays?')}"

    app = graph(pay)

    def invoke(given):
        return asyncio.run(app.ainvoke(given, THREAD)) if is_async else app.invoke(given, THREAD)

    assert invoke(ASKED)["__interrupt__"][0].value == "who pays?"
    # Instrumenting again forgets everything, as resuming in another process would.
    with actum.instrument("langgraph") if forgets else actum.session(id="thread-1"):
        assert invoke(Command(resume="bob"))["messages"][-1].content == "paid by bob"
    first, second = actum.query(session="thread-1")
    assert (first.status, first.error, first.call_id) == ("paused", None, "c")
    assert (second.status, second.resumes, second.call_id) == ("ok", first.seq, "c")


def test_a_node_that_handles_errors_does_not_hide_them():
    def pay(sum: int) -> str:
        """Pays."""
        raise ValueError("the bank is down")

    told = graph(pay, handle_tool_errors=True).invoke(ASKED, THREAD)["messages"][-1]
    assert told.status == "error" and only().status == "failed" and "bank" in only().error


def test_each_retry_is_a_decision_in_the_runs_trace():
    answers = iter([0, 1])

    def pay() -> float:
        """Pays."""
        actum.note("paying")
        return 1 / next(answers)

    run, retry = uuid.uuid4(), ToolRetryMiddleware(initial_delay=0, jitter=False)
    with ScriptedModel([tool_use("c", "pay")]) as model:
        agent = create_agent(chat_model(model.url), [pay], middleware=[retry])
        agent.invoke({"messages": GO}, {"run_id": run})
    decisions = list(actum.query(session=str(run), trace=run.hex))
    assert [(it.call_id, it.status) for it in decisions] == [("c", "failed"), ("c", "ok")]
    assert [it["parent"] for it in entries("note")] == [it.seq for it in decisions]
    assert [(it["trace"], it["model"]) for it in entries("model_call")] == [(run.hex, "m")] * 2


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_providers_call_is_recorded_once_even_through_a_wrapped_client(wrapped, is_async):
    use = {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {"query": "q"}}
    turn = [use, {"type": "web_search_tool_result", "tool_use_id": "w", "content": []}]
    with ScriptedModel(turn) as model:
        chat = chat_model(model.url)
        if wrapped:
            actum.wrap_client(chat._async_client if is_async else chat._client)
        bound = chat.bind_tools([{"type": "web_search_20250305", "name": "web_search"}])
        asyncio.run(bound.ainvoke("go")) if is_async else bound.invoke("go")
    assert (only().action, only().status, only().recorded) == ("web_search", "ok", "afterwards")
    assert len(entries("model_call")) == 1
