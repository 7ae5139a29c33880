"""Python callers of the stream that ACTUM_STREAM names: `on_stores.py MEASUREMENT ARGUMENTS…`."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from harness import timed
from peers import refund

STREAM, KEYS = os.environ["ACTUM_STREAM"], os.environ["ACTUM_KEYS"]


def one_by_one(tool: Callable[..., object], calls: str) -> float:
    """Decisions a second."""
    call = {"customer": "c_81", "charge": "ch_4471", "amount": 42.5}
    tool(**call)
    return int(calls) / timed(lambda: [tool(**call) for _ in range(int(calls))])


async def together(decide: Callable[[int], Awaitable[object]], tasks: str, each: str) -> float:
    """Entries a second."""

    async def task(number: int) -> None:
        for _ in range(int(each)):
            await decide(number)

    await decide(0)
    start = asyncio.get_running_loop().time()
    await asyncio.gather(*map(task, range(int(tasks))))
    return 2 * int(tasks) * int(each) / (asyncio.get_running_loop().time() - start)


def actum_sequential(calls: str) -> float:
    import actum

    return one_by_one(actum.tool(target="stripe:{charge}", subject="{customer}")(refund), calls)


def tenbri_open() -> Any:
    """Opening can fail just after Tenbri's check of the bucket, on a connection that has closed."""
    from tenbri import Tenbri
    from tenbri.errors import StoreUnavailableError

    for _ in range(10):
        with contextlib.suppress(StoreUnavailableError):
            return Tenbri.open(STREAM, keys=KEYS, create=True)
    raise RuntimeError("Tenbri cannot open the bucket")


def tenbri_sequential(calls: str) -> float:
    with tenbri_open() as log:
        decision = log.decision("issue_refund", target="stripe:ch_4471", principal="agent:bot")
        return one_by_one(decision(refund), calls)


def actum_concurrent(tasks: str, each: str) -> float:
    import actum

    @actum.tool(target="stripe:{charge}", subject="{customer}")
    async def issue_refund(customer: str, charge: str, amount: float) -> str:
        return f"refunded {amount}"

    return asyncio.run(together(lambda n: issue_refund(f"c_{n}", f"ch_{n}", 42.5), tasks, each))


def tenbri_concurrent(tasks: str, each: str) -> float:
    from tenbri import AsyncTenbri
    from tenbri.errors import StoreUnavailableError

    async def open_log() -> Any:
        for _ in range(10):
            with contextlib.suppress(StoreUnavailableError):
                return await AsyncTenbri.open(STREAM, keys=KEYS, create=True)
        raise RuntimeError("Tenbri cannot open the bucket")

    async def measure() -> float:
        log = await open_log()

        async def decide(number: int) -> None:
            action = {"type": "issue_refund", "target": f"stripe:ch_{number}"}
            await log.outcome(await log.intent(action=action, principal="agent:bot"), "ok")

        rate = await together(decide, tasks, each)
        await log.close()
        return rate

    return asyncio.new_event_loop().run_until_complete(measure())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
    # Tenbri's asyncio client sometimes aborts while Python shuts down.
    os._exit(0)
