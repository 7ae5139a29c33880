"""How fast other products' files verify, beside those products' own verifiers."""

import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness import Bench, Ran, process
from recording import tenbri_stream


def run(bench: Bench) -> None:
    folder, stream = bench.folder(), bench.fresh()

    def compare(name: str, path: Path, trust: Sequence[str], theirs: Ran, target: int) -> None:
        pins = [f"--trust={key}" for key in trust]
        # An unsigned log exits with 3 at best.
        command = [
            "sh",
            "-c",
            '"$@" || test $? = 3',
            "sh",
            "actum",
            "verify",
            "--json",
            path,
            *pins,
        ]
        runs = [process(command, stream.env) for _ in range(3)]
        report = json.loads(runs[0].output)
        if report["verdict"] != ("verified" if trust else "untrusted"):
            raise RuntimeError(f"{path} does not verify: {report}")
        rate = report["entries"] / statistics.median(it.seconds for it in runs)
        peer = report["entries"] / theirs.seconds
        megabytes = max(it.megabytes for it in runs)
        bench.row(
            f"Verify {name}, {report['entries']:,} entries",
            f"{rate:,.0f} a second, {megabytes:.0f} MB",
            f"{rate / peer:.1f}× their own ({peer:,.0f} a second, {theirs.megabytes:.0f} MB)",
            f"{target}×, under 100 MB",
            rate / peer >= target and megabytes < 100,
        )

    for name, size, target in [("verityledger", 500_000, 10), ("toolprint", 50_000, 5)]:
        path, entries = folder / f"{name}.jsonl", bench.scaled(size)
        trust = bench.script("interop_peers.py", f"write_{name}", path, str(entries))
        script = Path(__file__).with_name("interop_peers.py")
        theirs = process([sys.executable, script, f"verify_{name}", path])
        compare(
            f"a {name} file", path, trust, replace(theirs, seconds=float(theirs.output)), target
        )

    peer = tenbri_stream(bench)
    command = ["tenbri", "--keys", folder / "keys", "verify", peer["stream"], "--key", peer["pin"]]
    compare("a Tenbri stream", Path(peer["stream"]), [peer["pin"]], process(command), 2)
