"""What each TypeScript adapter adds to a tool call, beyond the call's two durable writes."""

import json
from pathlib import Path

from harness import Bench, process

TARGET = 0.3e-3


def run(bench: Bench) -> None:
    script = Path(__file__).parents[1] / "node/benches/adapters.mjs"
    ran = process(["node", script, str(bench.scaled(4000))], bench.fresh().env)
    for name, (added, decision) in json.loads(ran.output).items():
        bench.row(
            f"Added to a call by the TypeScript adapter for {name}",
            f"{added * 1e3:.3f} ms",
            f"one durable decision: {decision * 1e3:.3f} ms",
            "0.3 ms",
            added < TARGET,
        )
