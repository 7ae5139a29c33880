"""Which session, parent and trace each entry is given."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from opentelemetry.sdk.trace import TracerProvider
from support import by_action, entries, only, python

import actum


@actum.tool(sync=False)
def act(expected):
    pass


def assert_attributed(count):
    found = [(it.args.expected, it.agent if it.session else None) for it in actum.query()]
    assert len(found) == count and all(expected == agent for expected, agent in found), found


def test_a_session_names_everything_inside_it():
    with actum.session("bot", subject="c_1", on_behalf_of="desk", user="u_1") as session:
        act("bot")
        session.note("seen", reasoning="why", score=1)
        session.model_call(model="m", prompt="p", response="r", call_ids=["call_1"])
        actum.event("handoff", name="sales")
    act(None)
    assert_attributed(2)
    inside = only(session=session.id)
    assert (inside.subject, inside.on_behalf_of) == ("c_1", "desk")
    for kind in ("session_start", "note", "model_call", "event"):
        (entry,) = entries(kind)
        assert (entry["session"], entry["subject"]) == (session.id, inside.subject_handle)
    assert entries("model_call")[0]["call_ids"] == ["call_1"]
    fields = {it.kind: it.fields for it in actum.timeline(session=session.id)}
    assert fields["note"] == {"text": "seen", "reasoning": "why", "data.score": 1}
    assert fields["model_call"] == {"prompt": "p", "response": "r"}
    assert fields["event"] == {"data.name": "sales"}
    assert fields["session_start"] == {"metadata.user": "u_1"}
    assert [it.id for it in actum.sessions(agent="bot")] == [session.id]
    with pytest.raises(actum.Conflict, match="started before"), session:
        pass


def test_sessions_nest_and_end_on_an_exception():
    with actum.session("outer", subject="c_1"):
        with pytest.raises(OSError), actum.session("inner"):
            act("inner")
            raise OSError
        act("outer")
    assert_attributed(2)
    assert {it.subject for it in actum.query()} == {"c_1"} and len(entries("session_end")) == 2


def test_sessions_follow_tasks():
    async def run(name):
        with actum.session(name):
            await asyncio.sleep(0)
            await asyncio.create_task(asyncio.to_thread(act, name))
            await asyncio.get_running_loop().run_in_executor(None, act, name)

    async def main():
        await asyncio.gather(*(run(f"agent-{n}") for n in range(10)))

    asyncio.run(main())
    assert_attributed(20)


def test_sessions_follow_threads_and_no_other_variable_does():
    together, other = threading.Barrier(4), contextvars.ContextVar("other", default="unset")

    class Own(threading.Thread):
        def run(self):
            act(self.name if other.get() == "unset" else "leaked")

    def run(name):
        with actum.session(name):
            other.set("set")
            together.wait()
            for thread in (threading.Thread(target=act, args=[name]), Own(name=name)):
                thread.start()
                thread.join()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, "abcd"))
    assert_attributed(8)


def test_a_pools_worker_does_not_keep_the_session_that_started_it():
    outside = actum.bind(lambda job: job())
    with ThreadPoolExecutor(1) as pool, actum.session("first"), ThreadPool(1) as other:
        pool.submit(act, "first").result()
        outside(lambda: pool.submit(act, None).result())
        with actum.session("second"):
            pool.submit(act, expected="second").result()
            other.apply(act, [None])
            other.apply(actum.bind(act), ["second"])
    assert_attributed(5)


def test_a_thread_has_its_session_only_until_that_ends():
    go = threading.Event()
    with actum.session("over"):
        thread = threading.Thread(target=lambda: go.wait() and act(None))
        thread.start()
    go.set()
    thread.join()
    assert_attributed(1)


def test_a_daemon_has_its_session_only_while_no_other_is_open():
    def from_daemon(expected):
        thread = threading.Thread(target=act, args=[expected], daemon=True)
        thread.start()
        thread.join()

    with actum.session("outer"), actum.session("own"):
        from_daemon("own")
        in_own = actum.bind(from_daemon)
        with actum.session("other"):
            in_own(None)
    assert_attributed(2)


def test_a_forked_process_keeps_its_session_and_a_pools_worker_does_not():
    python("""
        import actum, multiprocessing, concurrent.futures
        @actum.tool
        def act(expected): pass
        fork = multiprocessing.get_context("fork")
        with actum.session("parent"):
            child = fork.Process(target=act, args=["parent"])
            child.start(); child.join()
            with fork.Pool(1) as pool:
                pool.apply(act, [None])
            with concurrent.futures.ProcessPoolExecutor(1, fork) as pool:
                pool.submit(act, None).result()
    """)
    assert_attributed(3)


def test_a_parent_is_linked_only_within_its_stream():
    other, same = actum.open("other"), actum.open("actum-log")
    with actum.decision("outer") as outer, other.decision("elsewhere"):
        with same.decision("inner") as inner:
            actum.note("inside")
        with ThreadPoolExecutor() as pool:
            pool.submit(act, None).result()
    assert only(other).parent is None
    assert by_action()["inner"].parent == by_action()["act"].parent == outer.seq
    assert entries("note")[0]["parent"] == inner.seq


def test_the_current_span_is_picked_up():
    tracer = TracerProvider().get_tracer("test")
    with tracer.start_as_current_span("run"), actum.session():
        with tracer.start_as_current_span("step") as span:
            act(None)
        actum.decision("named", trace="theirs").begin().finish()
    actum.decision("outside").begin().finish()
    ids, found = span.get_span_context(), by_action()
    assert (found["act"].trace, found["act"].span) == (
        f"{ids.trace_id:032x}",
        f"{ids.span_id:016x}",
    )
    assert (found["named"].trace, found["outside"].trace) == ("theirs", None)
