"""Investigating the large history: building its index, finding, counting and scanning."""

import json
import statistics
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from harness import Bench, Ran, Stream, process
from recording import tenbri_stream


def rows(ran: Ran) -> Iterator[Any]:
    return map(json.loads, ran.output.splitlines())


def build(bench: Bench, large: Stream, size: int) -> None:
    peer = tenbri_stream(bench)
    tenbri = peer["entries"] / process(["tenbri", "index", "rebuild", peer["stream"]]).seconds
    for index in (large.folder / "cache").glob("*/index.sqlite"):
        index.unlink()
    built = bench.actum(large, "stats")
    rate = size / built.seconds
    bench.row(
        f"Build the index of {size:,} entries, checking each",
        f"{rate:,.0f} entries/s, {built.megabytes:.0f} MB",
        f"{rate / tenbri:.1f}× Tenbri ({tenbri:,.0f})",
        "4×; 300 MB",
        rate / tenbri >= 4 and built.megabytes < 300,
    )
    used = sum(index.stat().st_size for index in (large.folder / "cache").glob("*/index.sqlite"))
    share = used / large.size()
    bench.row(
        "Size of the index",
        f"{used / 1e6:,.0f} MB",
        f"{share:.1%} of the log",
        "25%",
        share <= 0.25,
    )


def run(bench: Bench) -> None:
    large = bench.large()
    size = bench.count(large)
    build(bench, large, size)

    def command(work: str, milliseconds: int, *args: str) -> None:
        runs = [bench.actum(large, *args, "--json") for _ in range(11)]
        if not runs[0].output:
            raise RuntimeError(f"actum {' '.join(args)} found nothing")
        taken = statistics.median(ran.seconds for ran in runs) * 1e3
        bench.row(
            f"{work}, as a whole command",
            f"{taken:.0f} ms, {runs[0].megabytes:.0f} MB",
            target=f"{milliseconds} ms; 300 MB",
            met=taken <= milliseconds and runs[0].megabytes < 300,
        )

    refund = ["query", "--action", "issue_refund", "--limit", "1", "--cursor", str(size // 2)]
    middle = next(rows(bench.actum(large, *refund, "--json")))
    for name in ["session", "subject", "target"]:
        command(f"Query by {name}", 50, "query", f"--{name}", middle[name])
    command("Query by approver", 50, "query", "--approver", "on-call")
    newest = ["--newest-first", "--limit", "50"]
    command(
        "The newest 50 failures under a policy",
        50,
        "query",
        "--policy",
        "refund@14",
        "--status",
        "failed",
        *newest,
    )
    command("Show a session", 50, "show", middle["session"])
    command("The newest 50 sessions", 200, "sessions", *newest)

    total = json.loads(bench.actum(large, "stats", "--json").output)["total"]
    first, last = (datetime.fromisoformat(total[end]) for end in ("first", "last"))
    since, until = ((first + (last - first) * part).isoformat() for part in (0.1, 0.8))
    groupings = ["--by", "time,action,agent,policy,approver"]
    command("Statistics of everything, five ways", 200, "stats", *groupings)
    command(
        "Statistics of a period, five ways",
        200,
        "stats",
        *groupings,
        "--since",
        since,
        "--until",
        until,
    )

    scan = bench.actum(large, "query", "--where", "args.amount > 1e9", "--json")
    rate = total["decisions"] / scan.seconds
    bench.row(
        f"`--where` over all {total['decisions']:,} decisions",
        f"{rate:,.0f} decisions/s, {scan.megabytes:.0f} MB",
        target="300,000; 300 MB",
        met=rate >= 300_000 and scan.megabytes < 300,
    )
