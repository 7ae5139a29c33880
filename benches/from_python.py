"""Actum's side of the Python measurements, each in a process whose environment names a stream."""

import asyncio
import json
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path

from harness import side_by_side, timed
from peers import TASKS, refund

import actum

record = actum.tool(target="stripe:{charge}", subject="{customer}", policy="refund@14")


def bare_syncs(length: int) -> Callable[[], None]:
    """Two appends, each followed by `fdatasync`: the least that a durable decision can cost."""
    path = Path(os.environ["ACTUM_STREAM"]).with_name("bare")
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    line = b"x" * length

    def append_twice() -> None:
        for _ in range(2):
            os.write(file, line)
            os.fdatasync(file)

    return append_twice


def decision(calls: str) -> list[float]:
    tool = record(refund)
    return side_by_side(int(calls), lambda: tool("c_81", "ch_4471", 42.5), bare_syncs(800))


def remote(calls: str) -> float:
    tool = record(refund)
    return side_by_side(int(calls), lambda: tool("c_81", "ch_4471", 42.5))[0]


def unsynced(calls: str) -> float:
    """The mean, since this mode leaves a sync to every thousandth entry."""
    tool = actum.tool(target="stripe:{charge}", subject="{customer}", sync=False)(refund)
    tool("c_81", "ch_4471", 42.5)
    return timed(lambda: [tool("c_81", "ch_4471", 42.5) for _ in range(int(calls))]) / int(calls)


def large_values(size: str) -> list[float]:
    """A result of about `size` bytes, in rows, beside a bare write of as many."""
    rows = [
        {"id": n, "text": f"row {n} of the export", "share": n / 7} for n in range(int(size) // 70)
    ]
    tool = actum.tool(action="export")(lambda: rows)
    return side_by_side(30, tool, bare_syncs(int(size) // 2), lambda: json.dumps(rows))


def tasks(entries: str) -> float:
    @record
    async def issue_refund(customer: str, charge: str, amount: float) -> str:
        return f"refunded {amount}"

    async def task(number: int) -> None:
        for call in range(each):
            await issue_refund(f"c_{number}", f"ch_{number}_{call}", call + 0.5)

    async def all_tasks() -> None:
        await asyncio.gather(*map(task, range(TASKS)))

    each = max(1, int(entries) // TASKS // 2)
    return 2 * each * TASKS / timed(lambda: asyncio.run(all_tasks()))


def with_rules(calls: str, rules: str) -> list[float]:
    """The same call, with the rules and without them."""
    stream = os.environ["ACTUM_STREAM"]
    free = actum.open(stream + "-free").tool(subject="{customer}", action="issue_refund")(refund)
    os.environ["ACTUM_RULES"] = rules
    ruled = actum.open(stream).tool(subject="{customer}", action="issue_refund")(refund)
    return side_by_side(
        int(calls), lambda: ruled("c_81", "ch_4471", 42.5), lambda: free("c_81", "ch_4471", 42.5)
    )


def known_subject(calls: str, subjects: str) -> list[float]:
    """A call about any one of the stream's subjects, and one in a stream with just one."""
    many = record(refund)
    one = actum.open(os.environ["ACTUM_STREAM"] + "-one").tool(subject="{customer}")(refund)
    names = iter([f"c_{random.randrange(int(subjects))}" for _ in range(int(calls))])
    return side_by_side(
        int(calls), lambda: many(next(names), "ch_4471", 42.5), lambda: one("c_81", "ch_4471", 42.5)
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
