"""The peers' side of the benchmark: `peers.py MEASUREMENT FOLDER [ARGUMENT]` prints one as JSON."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import timed

TASKS = 512


def refund(customer: str, charge: str, amount: float) -> str:
    return f"refunded {amount}"


def median_call(tool: Any, calls: int) -> float:
    return statistics.median(
        timed(lambda: tool(customer="c_81", charge="ch_4471", amount=42.5)) for _ in range(calls)
    )


def tenbri_decision(folder: Path) -> float:
    from tenbri import Tenbri

    scratch = Path(tempfile.mkdtemp(dir=folder))
    with Tenbri.open(str(scratch / "log"), keys=str(scratch / "keys"), create=True) as log:
        decision = log.decision("issue_refund", target="stripe:ch_4471", principal="agent:bot")
        return median_call(decision(refund), 300)


def occ_decision(folder: Path) -> float:
    from occ_anthropic import OCCSigner, occ_tool

    scratch = Path(tempfile.mkdtemp(dir=folder))
    signer = OCCSigner(state_dir=str(scratch / "state"), proof_file=str(scratch / "proof.jsonl"))
    return median_call(occ_tool(signer=signer)(refund), 2000)


def verityledger_decision(folder: Path) -> float:
    """At 1,000 entries; it grows from there."""
    from verityledger import Tracer

    tracer = Tracer(log_path=str(Path(tempfile.mkdtemp(dir=folder), "log.jsonl")))
    with tracer.session() as session:
        tool = session.trace_tool(refund)
        median_call(tool, 950)
        return median_call(tool, 100)


def tenbri_tasks(folder: Path, entries: str) -> dict[str, Any]:
    """Writes the stream that Tenbri's other measurements read, in its fastest way to append."""
    from tenbri import AsyncTenbri

    stream, keys = str(folder / "tenbri"), str(folder / "tenbri-keys")
    loop = asyncio.new_event_loop()

    async def open_log() -> Any:
        return await AsyncTenbri.open(stream, keys=keys, create=True)

    async def task(number: int) -> None:
        for call in range(each):
            action = {"type": "issue_refund", "target": f"stripe:ch_{number}_{call}"}
            await log.outcome(await log.intent(action=action, principal="agent:bot"), "ok")

    async def tasks() -> None:
        await asyncio.gather(*map(task, range(TASKS)))
        await log.close()

    each = max(1, int(entries) // TASKS // 2)
    log = loop.run_until_complete(open_log())
    written, fingerprint = 2 * each * TASKS, log.fingerprint
    rate = written / timed(lambda: loop.run_until_complete(tasks()))
    return {"rate": rate, "entries": written, "stream": stream, "keys": keys, "pin": fingerprint}


def tenbri_verify(folder: Path, fingerprint: str) -> float:
    from tenbri import Tenbri

    log = Tenbri.open(str(folder / "tenbri"), keys=tempfile.mkdtemp(dir=folder))
    reports = []
    seconds = timed(lambda: reports.append(log.verify(fingerprint)))
    if not reports[0].ok:
        raise RuntimeError(f"Tenbri rejects its own stream: {reports[0]}")
    return float(reports[0].entries / seconds)


def tenbri_open(folder: Path) -> float:
    from tenbri import Tenbri

    def open_and_append() -> None:
        with Tenbri.open(str(folder / "tenbri"), keys=str(folder / "tenbri-keys")) as log:
            log.intent(action={"type": "ping"}, principal="agent:bot")

    return timed(open_and_append)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])), flush=True)
    # Tenbri's asyncio client sometimes aborts while Python shuts down.
    os._exit(0)
