"""What a decorated function records, and that it otherwise behaves as it did."""

import functools
import inspect
import pickle
import typing

import pytest
from support import by_action, entries, only

import actum


def test_the_intent_is_in_the_stream_before_the_tool_runs():
    @actum.tool(target="stripe:{charge}", subject="{customer}", policy="refund@14")
    def refund(customer, charge, amount=5):
        return only().status

    assert refund("c_81", charge="ch_1") == "open"
    decision = only()
    assert (decision.action, decision.status, decision.result) == ("refund", "ok", "open")
    assert (decision.target, decision.subject) == ("stripe:ch_1", "c_81")
    assert decision.policy == "refund@14"
    assert decision.args == {"customer": "c_81", "charge": "ch_1", "amount": 5}


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (actum.Refused("no"), "refused"),
        (OSError("no"), "failed"),
        (KeyboardInterrupt("no"), "unknown"),
        (SystemExit("no"), "unknown"),
    ],
)
def test_an_exception_sets_the_status_and_reaches_the_caller(error, status):
    @actum.tool
    def tool():
        raise error

    with pytest.raises(type(error)) as raised:
        tool()
    assert raised.value is error
    decision = only()
    assert (decision.status, decision.error) == (status, "no")
    assert decision.error_type == type(error).__name__


def test_an_exception_that_cannot_be_printed_is_still_recorded():
    class Odd(Exception):
        def __str__(self):
            raise RuntimeError

    @actum.tool
    def tool():
        raise Odd

    with pytest.raises(Odd):
        tool()
    assert (only().status, only().error_type) == ("failed", "Odd")


@actum.tool
def documented(a: int, *, b: "list[str] | None" = None) -> str:
    """Says what it does."""


def test_frameworks_see_the_function_that_was_written():
    assert str(inspect.signature(documented)) == "(a: int, *, b: 'list[str] | None' = None) -> str"
    assert typing.get_type_hints(documented)["b"] == list[str] | None
    assert (documented.__name__, documented.__doc__) == ("documented", "Says what it does.")
    assert pickle.loads(pickle.dumps(documented)) is documented


def test_every_kind_of_parameter_has_a_name():
    @actum.tool
    def tool(a, /, b, *rest, c=3, **more):
        pass

    tool(1, 2, 7, 8, a="keyword", rest="also", d=4)
    expected = {"a": 1, "b": 2, "rest": [7, 8], "c": 3, "**a": "keyword", "**rest": "also", "d": 4}
    assert only().args == expected


def test_a_call_that_does_not_fit_fails_as_it_would_have():
    @actum.tool
    def tool(a):
        pass

    with pytest.raises(TypeError, match="tool"):
        tool(1, 2, a=3)
    assert (only().status, only().args) == ("failed", {"a": 1, "*": [2], "**a": 3})


def test_methods_leave_out_their_receiver():
    class Desk:
        @actum.tool
        def method(self, x):
            return x

        @actum.tool
        @classmethod
        def above(cls, x):
            return x

        @classmethod
        @actum.tool
        def below(cls, x):
            return x

        @actum.tool
        @staticmethod
        def static(x):
            return x

        @staticmethod
        @actum.tool
        def seat(cls):
            return cls

        def bound(self, x):
            return x

        def __call__(self, x):
            return x

    desk = Desk()
    partial = functools.partial(Desk.bound, desk)
    others = [actum.tool(it) for it in (desk.bound, desk, partial)]
    for tool in [desk.method, Desk.above, desk.below, desk.static, *others]:
        assert tool(1) == 1
    assert [it.args for it in actum.query()] == [{"x": 1}] * 7
    assert [it.action for it in actum.query()][-3:] == ["bound", "Desk", "bound"]
    desk.seat("economy")
    assert only(action="seat").args == {"cls": "economy"}


def test_mistakes_are_reported_at_decoration():
    with pytest.raises(actum.BadInput, match=r"\{chrage\}.*charge"):
        actum.tool(target="{chrage}")(lambda charge: None)
    with pytest.raises(actum.BadInput, match="not a template"):
        actum.tool(target="{charge")(lambda charge: None)
    with pytest.raises(actum.BadInput, match="action="):
        actum.tool("refund")
    with pytest.raises(actum.BadInput, match="`wait`"):
        actum.tool(wait="5m")
    with pytest.raises(actum.BadInput, match="`inputs`"):
        actum.tool(inputs=["limits"])(lambda: None)


def test_a_repeated_id_does_not_run_the_tool():
    ran = []
    pay = actum.tool(id=lambda order: f"pay-{order}")(lambda order: ran.append(order))
    pay(1)
    with pytest.raises(actum.Conflict, match="begun before") as raised:
        pay(1)
    pay(2)
    assert ran == [1, 2]
    assert actum.show("pay-1").seq == raised.value.seq


def test_inputs_are_pinned():
    fixed = actum.tool(action="fixed", inputs=[actum.Input("limits", 3, {"max": 5})])
    computed = actum.tool(action="computed", inputs=lambda n: [{"name": "n", "content": n}])
    fixed(lambda: None)()
    computed(lambda n: None)(9)
    found = by_action()
    assert found["fixed"].inputs == [{"name": "limits", "version": "3", "content": {"max": 5}}]
    assert found["computed"].inputs == [{"name": "n", "version": None, "content": 9}]


def test_names_are_omitted_digested_or_kept():
    @actum.tool(omit="db", digest=["email"], keep=["page_token"])
    def tool(db, email, page_token, password, headers):
        return password

    assert tool("conn", "a@b", "p2", "pw", {"Authorization": "Bearer x"}) == "pw"
    args = only().args
    assert list(args.db) == ["$omitted"] and args.page_token == "p2"
    for hidden in (args.email, args.password, args.headers["Authorization"]):
        assert list(hidden) == ["$digest"]


def test_a_generator_is_recorded_from_its_first_step_to_its_last(log):
    @actum.tool
    def echo():
        try:
            got = yield "first"
            yield got
        except KeyError:
            yield "caught"
        return "done"

    assert inspect.isgeneratorfunction(echo) and log.fingerprint
    steps = echo()
    assert list(actum.query()) == []
    assert next(steps) == "first" and only().status == "open"
    assert steps.send("sent") == "sent"
    assert steps.throw(KeyError()) == "caught"
    with pytest.raises(StopIteration, match="done"):
        next(steps)
    assert only().result == {"yielded": ["first", "sent", "caught"], "count": 3, "returned": "done"}


def test_a_generator_that_raises_or_is_closed():
    cleaned = []

    @actum.tool
    def rows():
        try:
            yield 1
            raise OSError("late")
        finally:
            cleaned.append(True)

    with pytest.raises(OSError, match="late"):
        list(rows())
    for _ in rows():
        break
    assert [(it.status, it.result.count) for it in actum.query()] == [("failed", 1), ("unknown", 1)]
    assert cleaned == [True, True]


def test_the_record_of_a_long_generator_is_bounded():
    @actum.tool
    def repeat(size, count):
        yield from ["x" * size] * count

    assert len(list(repeat(1, 5000))) == 5000
    assert len(list(repeat(300_000, 50))) == 50
    kept = [(len(it.result.yielded), it.result.count) for it in actum.query()]
    assert kept == [(1000, 5000), (4, 50)]


def test_a_generators_consumer_is_not_inside_it():
    inner, beside = (actum.tool(action=name)(lambda: None) for name in ("inner", "beside"))

    @actum.tool
    def outer():
        with actum.session(agent="own"):
            yield
            inner()

    for _ in outer():
        beside()
    found = by_action()
    assert (found["inner"].parent, found["inner"].agent) == (found["outer"].seq, "own")
    assert (found["beside"].parent, found["beside"].session) == (None, None)


def test_a_generator_behind_another_decorator_is_followed():
    def rows():
        yield 1
        raise OSError

    tool = actum.tool(functools.wraps(rows)(lambda: rows()))
    with pytest.raises(OSError):
        list(tool())
    assert only().status == "failed"


def test_a_block_is_a_decision():
    with actum.decision("outer", {"n": 1}, target="{literal}", subject="c_1") as outer:
        outer.result = "done"
        with pytest.raises(actum.Refused), actum.decision("inner"):
            raise actum.Refused("no")
    found = by_action()
    assert (found["outer"].target, found["outer"].result) == ("{literal}", "done")
    assert (found["inner"].status, found["inner"].parent) == ("refused", outer.seq)
    assert (found["inner"].subject, found["outer"].id) == ("c_1", outer.id)
    with pytest.raises(actum.Conflict, match="begun before"):
        outer.begin()


def test_an_adapter_pauses_resumes_and_reports():
    first = actum.decision("deploy", call_id="call_1", agent="bot", session="run-7").begin()
    with pytest.raises(actum.BadInput, match="`status` must be"):
        first.finish("open")
    first.finish("paused", approvals={"eve": False})
    first.finish("ok")
    actum.decision("deploy", resumes=first.id, approvals={"bob": True}).begin().fail(OSError("x"))
    actum.decision("dropped").begin()

    paused, resumed, dropped = actum.query()
    assert (paused.status, paused.call_id, paused.session) == ("paused", "call_1", "run-7")
    assert [(it.by, it.answer, it.signed) for it in paused.approvals] == [("eve", "denied", False)]
    assert (resumed.status, resumed.resumes) == ("failed", first.seq)
    assert resumed.approvals[0].answer == "approved"
    assert dropped.status == "unknown" and len(entries("outcome")) == 3
    with pytest.raises(actum.BadInput, match="has not begun"):
        actum.decision("never").finish()
    with pytest.raises(actum.BadInput, match="True for approved"):
        actum.decision("deploy", approvals={"eve": "denied"})
