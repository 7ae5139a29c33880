"""No value fails a call, and none is rounded."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import io
import pathlib
import types
import uuid

import numpy
import pydantic
import pytest
from support import only

import actum


def recorded(value):
    with actum.decision("look", {"value": value}, sync=False) as decision:
        pass
    return actum.show(decision.seq).args["value"]


class Colour(enum.IntEnum):
    RED = 1


class Loud(str):
    def __str__(self):
        return "something else"


@dataclasses.dataclass
class Order:
    customer: str
    lines: list


class Model(pydantic.BaseModel, extra="allow"):
    amount: decimal.Decimal


class Plain:
    __slots__ = ("a", "unset")

    def __init__(self):
        self.a = 1


class Client:
    def __init__(self):
        self.region, self._socket = "eu", object()


UTC = dt.timezone.utc
CASES = [
    (2**53 + 1, 2**53 + 1),
    (-(2**200), -(2**200)),
    (0.1 + 0.2, 0.30000000000000004),
    (5e-324, 5e-324),
    (float("nan"), {"$float": "NaN"}),
    (float("-inf"), {"$float": "-Infinity"}),
    ("a\0\u2028\x85\n😀", "a\0\u2028\x85\n😀"),
    ("a\ud83db", {"$text": ["a", 0xD83D, "b"]}),
    (Loud("quiet"), "quiet"),
    (b"\xff\0", {"$bytes": "/wA="}),
    (bytearray(b"\xff\0"), {"$bytes": "/wA="}),
    (decimal.Decimal("1.10"), {"$decimal": "1.10"}),
    (dt.datetime(2027, 1, 2, 3, tzinfo=UTC), {"$datetime": "2027-01-02T03:00:00+00:00"}),
    (dt.date(2027, 1, 2), {"$date": "2027-01-02"}),
    (dt.time(3, 4), {"$time": "03:04:00"}),
    (dt.timedelta(seconds=-1.5), {"$duration": -1.5}),
    (dt.timedelta(0), {"$duration": 0}),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (pathlib.PurePosixPath("/a/b"), "/a/b"),
    (Colour.RED, 1),
    (frozenset({"b", "a"}), {"$set": ["a", "b"]}),
    ({1: "a", "1": "b"}, {"$map": [["1", "b"], [1, "a"]]}),
    ({"$bytes": "forged"}, {"$map": [["$bytes", "forged"]]}),
    (collections.OrderedDict(a=(1, None, True)), {"a": [1, None, True]}),
    (types.MappingProxyType({"a": collections.deque([1])}), {"a": [1]}),
    (collections.namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    (Order("c_1", [1]), {"customer": "c_1", "lines": [1]}),
    (Model(amount="2.50", note="x"), {"amount": {"$decimal": "2.50"}, "note": "x"}),
    (Plain(), {"a": 1}),
    (Client(), {"$object": {"type": "test_values.Client", "public": {"region": "eu"}}}),
    (Order, {"$object": {"type": "type", "repr": "<class 'test_values.Order'>"}}),
    (1 + 2j, {"$object": {"type": "complex", "repr": "(1+2j)"}}),
    (numpy.uint64(2**64 - 1), 2**64 - 1),
    (numpy.float32(0.1), float(numpy.float32(0.1))),
    (numpy.bool_(True), True),
    (numpy.arange(4000).reshape(2, -1), [list(range(2000)), list(range(2000, 4000))]),
    (numpy.array([1], dtype="M8[ns]"), [{"$datetime": "1970-01-01T00:00:00.000000001"}]),
]


def test_each_kind_of_value_has_its_spelling():
    for value, expected in CASES:
        found = recorded(value)
        assert found == expected and isinstance(found, type(expected)), repr(value)
    assert actum.verify()


def test_integers_past_the_interpreters_limit_on_digits():
    for number in (7**20_000, -(7**20_000), 10**5000):
        assert recorded(number) - number == 0


def test_values_are_copied_before_the_tool_can_change_them():
    @actum.tool(subject="{order.customer}")
    def empty(order):
        order.lines.clear()

    empty(Order("c_1", [1, 2]))
    assert (only().subject, only().args.order.lines) == ("c_1", [1, 2])


def test_iterators_are_not_consumed():
    numbers, file = (n for n in range(3)), io.StringIO("text")
    assert actum.tool(lambda a, b: (list(a), b.read()))(numbers, file) == ([0, 1, 2], "text")
    assert only().args.a == {"$object": {"type": "generator"}}


def test_cycles_are_named_and_shared_parts_repeated():
    shared, order = [1], Order("c", [])
    order.lines.append(order)
    assert recorded(order) == {"customer": "c", "lines": [{"$cycle": 2}]}
    assert recorded([shared, shared]) == [[1], [1]]
    assert recorded([[0] * 300] * 300) == [[0] * 300] * 300


@pytest.mark.parametrize("wrap", [lambda it: [it], lambda it: {"a": it, "b": it}])
@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_and_exponential_values_are_abridged_and_told_apart(wrap, depth):
    def nest(value):
        for _ in range(depth):
            value = wrap(value)
        return value

    if depth == 100 and wrap(0) == [0]:
        assert recorded(nest(1)) == nest(1)
    else:
        one, other = (recorded(nest({"password": it}))["$abridged"] for it in ("pw1", "pw2"))
        assert one.sha256 != other.sha256 and one.length > depth
        assert one.start and "pw1" not in one.start


def test_a_web_of_cycles_is_abridged():
    nodes = [[] for _ in range(30)]
    for node in nodes:
        node.extend(nodes)
    assert list(recorded(nodes)) == ["$abridged"]


def test_a_value_past_the_limit_is_abridged_and_its_neighbours_are_kept():
    text = "x" * (17 << 20)
    assert actum.tool(lambda text, small: len(text))(text, 1) == len(text)
    args = only().args
    assert (args.small, args.text["$abridged"].length) == (1, len(text) + 2)
    assert args.text["$abridged"].start.startswith('"xxx')
    assert recorded(numpy.zeros(9 << 20, "u1"))["$abridged"].length == 9 << 20


@pytest.mark.parametrize("error", [RuntimeError, SystemExit, RecursionError])
def test_hostile_objects_are_recorded_as_their_type(error):
    class Hostile:
        def __repr__(self):
            raise error

        def __getattribute__(self, name):
            raise error

    assert recorded([Hostile()])[0]["$object"].type.endswith("Hostile")


def test_a_repr_that_empties_its_container():
    class Saboteur:
        def __repr__(self):
            box.clear()
            return "gone"

    box = {"a": Saboteur(), "b": 2}
    assert recorded(box)["b"] == 2


def test_names_that_are_not_whole_text_do_not_fail_a_call():
    tool = actum.tool(target="{text}", subject="{text}")(lambda text, **more: 1)
    assert tool("\ud800" + "x" * 5000, **{"\udc00": 1}) == 1
    assert len(only().args) == 2 and actum.verify()
