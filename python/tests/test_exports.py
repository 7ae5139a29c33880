"""The command's data files, read back by other people's parsers."""

import base64
import csv
import io
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import duckdb
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

Actum = Callable[..., str]
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def command(tmp_path: Path) -> Actum:
    env = {
        "PATH": os.environ["PATH"],
        "ACTUM_KEYS": str(tmp_path / "keys"),
        "ACTUM_CACHE": str(tmp_path / "cache"),
    }

    def run(*words: str, drafts: list[dict[str, object]] | None = None) -> str:
        lines = "".join(json.dumps(draft) + "\n" for draft in drafts or []).encode()
        done = subprocess.run(
            ["actum", *words], cwd=tmp_path, env=env, input=lines, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    return run


def test_parquet_has_what_json_lines_have_across_row_groups(command: Actum, tmp_path: Path) -> None:
    # Large enough to need a second row group.
    args = {"big": 2**70, "text": "é\0" + "x" * (1 << 20)}
    drafts: list[dict[str, object]] = []
    for number in range(30):
        drafts.append({"kind": "intent", "id": f"r{number}", "action": "pay", "args": args})
        if number % 2:
            drafts.append({"kind": "outcome", "intent": f"r{number}", "status": "ok", "result": 1})
    command("append", drafts=drafts)
    command("export", "-o", "all.parquet")
    path = str(tmp_path / "all.parquet")
    lines = command("export", "--format", "jsonl", "-o", "-").splitlines()
    expected = [json.loads(line) for line in lines]

    rows = duckdb.execute(
        "select seq, status, duration_ms, args, session,"
        " strftime(time at time zone 'UTC', '%Y-%m-%dT%H:%M:%S.%fZ') from read_parquet(?)",
        [path],
    ).fetchall()
    assert len(rows) == 30
    assert [(*row[:3], json.loads(row[3]), *row[4:]) for row in rows] == [
        (it["seq"], it["status"], it["duration_ms"], args, None, it["time"]) for it in expected
    ]
    groups = duckdb.execute("select num_row_groups from parquet_file_metadata(?)", [path])
    assert groups.fetchall() == [(2,)]
    about = duckdb.execute("select key, value from parquet_kv_metadata(?)", [path]).fetchall()
    assert dict(about)[b"actum.verdict"] == b"verified"

    command("export", "--action", "other", "-o", "all.parquet")
    assert duckdb.execute("select count(seq) from read_parquet(?)", [path]).fetchall() == [(0,)]


def test_no_csv_cell_is_a_formula_and_each_can_be_restored(command: Actum) -> None:
    targets = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "'quoted", 'a,"b"\r\nc', "plain"]
    command("append", drafts=[{"kind": "intent", "action": "a", "target": it} for it in targets])
    text = command("export", "--format", "csv", "-o", "-")
    cells = [row["target"] for row in csv.DictReader(io.StringIO(text, newline=""))]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert [cell.removeprefix("'") for cell in cells] == targets


def spans(text: str) -> dict[str, Span]:
    """OTLP/JSON is protobuf's JSON, except that ids are in hex where that has base64."""

    def with_ids_in_base64(members: dict[str, object]) -> dict[str, object]:
        for name in members.keys() & {"traceId", "spanId", "parentSpanId"}:
            members[name] = base64.b64encode(bytes.fromhex(str(members[name]))).decode()
        return members

    found = {}
    for line in text.splitlines():
        document = json.loads(line, object_hook=with_ids_in_base64)
        for resource in json_format.ParseDict(document, ExportTraceServiceRequest()).resource_spans:
            found |= {span.name: span for span in resource.scope_spans[0].spans}
    return found


def attributes(span: Span) -> dict[str, str]:
    return {it.key: it.value.string_value for it in span.attributes}


def test_traces_follow_the_genai_conventions(command: Actum) -> None:
    scope = {"agent": "bot", "session": "s1"}
    command(
        "append",
        drafts=[
            {"kind": "model_call", "model": "m-1", "prompt": "hello", **scope},
            {"kind": "intent", "id": "a", "action": "plan", "args": {"n": 1}, **scope},
            {"kind": "intent", "id": "b", "action": "pay", "parent": "a", **scope},
            {"kind": "outcome", "intent": "b", "status": "failed", "error_type": "Timeout"},
            {"kind": "outcome", "intent": "a", "status": "ok", "result": "done"},
            {"kind": "intent", "action": "traced", "trace": TRACE, "span": CALLER},
        ],
    )
    found = spans(command("export", "--session", "s1", "--format", "otlp", "--values", "-o", "-"))
    chat, plan, pay = found["chat m-1"], found["execute_tool plan"], found["execute_tool pay"]
    assert chat.trace_id == plan.trace_id == pay.trace_id
    assert (len(plan.trace_id), len(plan.span_id)) == (16, 8)
    assert (plan.parent_span_id, pay.parent_span_id) == (b"", plan.span_id)
    assert plan.start_time_unix_nano <= pay.start_time_unix_nano <= plan.end_time_unix_nano
    assert {key: it for key, it in attributes(plan).items() if key.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "plan",
        "gen_ai.tool.call.arguments": '{"n":1}',
        "gen_ai.tool.call.result": '"done"',
        "gen_ai.agent.name": "bot",
        "gen_ai.conversation.id": "s1",
    }
    assert (pay.status.code, attributes(pay)["error.type"]) == (Status.STATUS_CODE_ERROR, "Timeout")
    assert attributes(chat)["gen_ai.request.model"] == "m-1"

    found = spans(command("export", "--format", "otlp", "-o", "-"))
    traced = found["execute_tool traced"]
    assert (traced.trace_id.hex(), traced.parent_span_id.hex()) == (TRACE, CALLER)
    assert found["execute_tool plan"].span_id == plan.span_id
    assert "gen_ai.tool.call.arguments" not in attributes(found["execute_tool plan"])
