"""What rules cost a decision, and what a million subjects cost a write and an erasure."""

import statistics

from harness import Bench
from recording import write_drafts

RULES = """
[actions.issue_refund]
target = "stripe:{charge}"
subject = "{customer}"
policy = "refund@14"
require = ["args.amount > 0", "args.amount <= 5000"]
approval = { when = "args.amount > 100", by = ["alice", "bob"], quorum = 1, expires = "15m" }
"""


def run(bench: Bench) -> None:
    stream, calls = bench.fresh(), str(bench.scaled(10_000))
    rules = stream.folder / "rules.toml"
    rules.write_text(RULES)
    ruled, free = bench.script("from_python.py", "with_rules", calls, rules, env=stream.env)
    bench.row(
        "A durable decision under three conditions",
        f"{ruled * 1e3:.3f} ms",
        f"{ruled / free - 1:+.1%} on {free * 1e3:.3f} ms without rules",
        "+10%",
        ruled / free < 1.1,
    )

    stream, subjects = bench.fresh(), bench.scaled(1_000_000)
    write_drafts(stream.folder / "drafts", subjects, subjects)
    rate = 2 * subjects / bench.actum(stream, "append", stream.folder / "drafts").seconds
    bench.row("Bulk append, every subject new", f"{rate:,.0f} entries/s")
    many, one = bench.script(
        "from_python.py", "known_subject", calls, str(subjects), env=stream.env
    )
    bench.row(
        f"A durable decision about any of {subjects:,} subjects",
        f"{many * 1e3:.3f} ms",
        f"{many / one - 1:+.1%} on {one * 1e3:.3f} ms with one subject",
        "no slower (+10%)",
        many / one < 1.1,
    )
    names = [f"c_{number}" for number in range(0, subjects, subjects // 9)]
    erase = statistics.median(bench.actum(stream, "erase", it, "--yes").seconds for it in names)
    bench.row(
        "Erasing one of them, as a whole command", f"{erase * 1e3:.0f} ms", "", "1 s", erase < 0.5
    )
