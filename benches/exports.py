"""The time and memory of exports from the large history, and of checking an audit report."""

import json

from harness import Bench


def run(bench: Bench) -> None:
    stream, folder = bench.large(), bench.folder()
    bench.actum(stream, "stats")  # Builds the index.

    def row(work: str, *args: str) -> None:
        ran = bench.actum(stream, *args, "--json")
        decisions = json.loads(ran.output)["decisions"]
        ours = f"{ran.seconds:.1f} s, {ran.megabytes:.0f} MB"
        bench.row(f"{work}, {decisions:,} decisions", ours, "", "300 MB", ran.megabytes < 300)

    for name in ["csv", "parquet"]:
        row(f"Verify and export as {name}", "export", "--format", name, "-o", "/dev/null")
    for name in ["json", "html", "otlp"]:
        path = str(folder / f"failed.{name}")
        row(f"Verify and export as {name}", "export", "--status", "failed", "-o", path)
    fingerprint = bench.actum(stream, "fingerprint").output.strip()
    row("Check an audit report", "verify", str(folder / "failed.json"), "--trust", fingerprint)
