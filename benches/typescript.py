"""Recording from Node: one decision at a time, and many calls at once."""

import json
from pathlib import Path
from typing import Any

from harness import Bench, process


def run(bench: Bench) -> None:
    def node(*args: str | int) -> Any:
        script = Path(__file__).with_name("from_node.mjs")
        return json.loads(process(["node", script, *map(str, args)], bench.fresh().env).output)

    for kind, target in [("synchronous", 1.5), ("asynchronous", 2)]:
        ours, bare = node(kind, bench.scaled(10_000))
        bench.row(
            f"One durable decision from Node, {kind}",
            f"{ours * 1e3:.3f} ms",
            f"{ours / bare:.2f}× two bare syncs ({bare * 1e3:.3f} ms)",
            f"{target}×",
            ours / bare <= target,
        )

    rate = node("concurrent", bench.scaled(500_000))
    bench.row(
        "512 concurrent calls in Node", f"{rate:,.0f} entries/s", "", "50,000", rate >= 50_000
    )
