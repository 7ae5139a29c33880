"""Other products' files through the real command: verifying, importing and exporting."""

import json
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from others import FIXTURES, OCC_KEY, blocks, needs_peers, peer, shell, verdict
from support import command, entries, only, python, segment

import actum

LOG, PROOFS = FIXTURES / "verityledger/basic.jsonl", FIXTURES / "occ/basic.jsonl"

CASES = {
    f"{file.parent.name}/{name}": case
    for file in sorted(FIXTURES.glob("*/expected.json"))
    for name, case in json.loads(file.read_text())["files"].items()
}

# Where the fixtures allow a second verdict, or there is nothing to check.
OURS = {
    "verityledger/empty.jsonl": (2, None),
    "verityledger/false-alarm-int-keys.jsonl": (3, None),
    "occ/false-alarm-int-keys.jsonl": (3, None),
    "toolprint/same-key-both-roles.json": (1, 0),
    "toolprint/base64-spare-bits.json": (1, 0),
    "toolprint/impossible-date.json": (1, 0),
}


def lines(path):
    return Path(path).read_text().splitlines(keepends=True)


@pytest.mark.parametrize("name", CASES)
def test_each_fixture_gives_its_verdict(name):
    case = CASES[name]
    status, first_bad = OURS.get(name, (3 if case["valid"] else 1, case["first_bad_index"]))
    values = json.loads(case.get("plaintext_json", "{}"))
    options = [f"--{name}={json.dumps(value)}" for name, value in values.items()]
    options += ["--now", case["now"]] if "now" in case else []
    assert verdict(FIXTURES / name, *options, status=status)["first_bad"] == first_bad


def test_only_a_trusted_key_verifies():
    assert verdict(PROOFS, "--trust", OCC_KEY, status=0)["verdict"] == "verified"
    assert verdict(PROOFS, "--trust", "-" + OCC_KEY[1:], status=1)["verdict"] == "wrong_key"
    assert verdict(LOG, "--trust", OCC_KEY, status=3)["verdict"] == "untrusted"
    assert verdict(FIXTURES / "occ/torn.jsonl", "--trust", OCC_KEY, status=4)["first_bad"] == 5
    assert verdict(FIXTURES / "occ/forked-two-writers.jsonl", status=1)["verdict"] == "forked"
    state = ["--trust", OCC_KEY, "--checkpoint", FIXTURES / "occ/signer-state.json"]
    cut = verdict(FIXTURES / "occ/undetectable-tail-removed.jsonl", *state, status=1)
    assert cut["verdict"] == "truncated"
    assert "cannot prove" in command("verify", LOG, status=3).stdout


def test_nothing_to_check_and_options_that_do_not_apply():
    Path("folder").mkdir()
    Path("blank.jsonl").write_text("\ufeff\r\n\r\n")
    assert verdict("folder", status=2)["verdict"] == "unchecked"
    assert "nothing to check" in verdict("blank.jsonl", status=2)["error"]["message"]
    assert "time window" in verdict(LOG, "--window", "1h", status=2)["error"]["message"]
    actum.note("ours")
    assert "other products" in verdict("--window", "1h", status=2)["error"]["message"]


def test_a_damaged_stream_is_not_taken_for_another_format():
    actum.note("ours")
    actum.close()
    Path("actum-log/HEAD").write_text('{"stream":"tnb1:0"}')
    first = min(Path("actum-log").glob("*.jsonl"))
    first.write_bytes(LOG.read_bytes())
    for path in ["actum-log", first]:
        assert "format" not in verdict(path, status=1)
    for file in Path("actum-log").glob("*.jsonl"):
        file.unlink()
    assert "format" not in verdict("actum-log", status=1)


def test_every_fixture_imports_once():
    for name in CASES:
        first, again = (actum.import_file(FIXTURES / name, allow_broken=True) for _ in range(2))
        assert first.added + first.present == again.present == first.source.entries, name
        assert again.added == 0, name
    assert actum.verify()


def test_an_import_keeps_the_history_and_its_bytes_encrypted():
    assert "Imported 6 records" in command("import", LOG).stdout
    line = next(line for line in lines(LOG) if '"tool_call"' in line)
    record, decision = json.loads(line), next(actum.query())
    assert decision.imported.original == line.strip()
    assert (decision.action, decision.result) == (record["data"]["tool"], record["data"]["result"])
    assert (decision.recorded, decision.imported.verdict) == ("imported", "untrusted")
    assert (decision.session, decision.duration_ms) == (record["session_id"], None)
    assert record["hash"].encode() not in segment().read_bytes()
    assert {"note", "model_call"} < {it.kind for it in actum.timeline(session=decision.session)}


def test_a_grown_or_respaced_file_adds_only_what_is_new():
    Path("log.jsonl").write_text("".join(lines(LOG)[:3]))
    assert actum.import_file("log.jsonl").added == 3
    respaced = (json.dumps(json.loads(line), sort_keys=True) for line in lines(LOG))
    Path("log.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(respaced)).encode())
    grown = json.loads(command("import", "log.jsonl", "--json").stdout)
    assert (grown["added"], grown["present"]) == (3, 3)

    torn = actum.import_file(FIXTURES / "occ/torn.jsonl", trust=OCC_KEY)
    assert (torn.added, actum.import_file(PROOFS, trust=OCC_KEY).added) == (5, 1)


def test_a_broken_file_is_refused_or_else_marked():
    broken = FIXTURES / "occ/tampered-tool.jsonl"
    assert "--allow-broken" in command("import", broken, status=1).stderr
    with pytest.raises(actum.Damaged, match="entry 2"):
        actum.import_file(broken)
    assert not Path("actum-log").exists()
    actum.import_file(PROOFS)
    assert actum.import_file(broken, allow_broken=True).added == 1
    assert [it.imported.broken for it in actum.query()] == [False] * 6 + [True]
    assert command("query").stdout.count("[imported from a BROKEN file]") == 1


def test_an_id_that_holds_something_else_stops_the_import():
    with actum.open("scratch") as scratch:
        scratch.import_file(PROOFS)
        taken = next(scratch.query()).id
    actum.decision("other", id=taken).begin().finish()
    with pytest.raises(actum.Conflict, match=r"entry 0.*used for something else"):
        actum.import_file(PROOFS)


def test_imports_look_imported_and_escape_todays_rules():
    Path("actum.toml").write_text('[actions."*"]\npolicy = "today@1"\nrequire = ["false"]\n')
    actum.import_file(PROOFS, trust=OCC_KEY)
    decision = next(actum.query())
    assert (decision.status, decision.policy, decision.rules) == ("ok", None, None)
    actum.receipt(decision.seq).save("receipt.json")
    assert "inputHash" not in Path("receipt.json").read_text()
    for args in [("show", str(decision.seq)), ("verify", "receipt.json")]:
        shown = command(*args).stdout
        assert "(imported)" in shown and "occ file (verified)" in shown
    actum.export("report.html")
    assert Path("report.html").read_text().count(">imported</span>") == 6
    assert command("export", "--format", "csv", "-o", "-").stdout.count("occ file (verified)") == 6
    assert entries("intent")[0]["source"] == {"format": "occ", "verdict": "verified"}


@pytest.mark.parametrize("complete", [False, True])
def test_times_are_the_claimed_ones(complete):
    actum.import_file(FIXTURES / "toolprint/chain.jsonl")
    actum.decision("today").begin().finish()
    day = "2026-06-01"
    assert len(list(actum.query(since=day, until=day, complete=complete))) == 4
    assert only(where="recorded == null", complete=complete).action == "today"
    assert only(since="1h", complete=complete).action == "today"
    then = actum.stats(until=day, complete=complete).total
    assert (then.decisions, then.first[:10], then.duration_ms) == (4, day, None)


def test_through_a_server_and_in_its_viewer():
    command("init")
    admin, auditor, writer = (
        command("token", "create", "--role", *role).stdout.strip()
        for role in (["admin"], ["auditor"], ["writer", "--agent", "bot"])
    )
    serve = [sys.executable, "-m", "actum", "serve", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            url, chain = json.loads(server.stdout.readline())["url"], "toolprint/chain.jsonl"
            with pytest.raises(actum.Forbidden, match="admin token"):
                actum.open(f"{url}/default", token=writer).import_file(FIXTURES / chain)
            with actum.open(f"{url}/default", token=admin) as remote:
                assert [remote.import_file(FIXTURES / chain).added for _ in range(2)] == [4, 0]
                first = next(remote.query())
                signer = remote.export("proofs.jsonl", "occ").signer
            assert first.imported.original == lines(FIXTURES / chain)[0].strip()
            assert verdict("proofs.jsonl", "--trust", signer, status=0)["entries"] == 4

            def page(address):
                headers = {"Authorization": f"Bearer {auditor}"}
                request = urllib.request.Request(
                    f"{url}/view/default/data/{address}", None, headers
                )
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(request) as response:
                    return response.read().decode()

            assert page("decisions").count(">imported</span>") == 4
            shown = page(f"decision?seq={first.seq}")
            assert "toolprint file (untrusted)" in shown and first.toolprint.tool in shown
        finally:
            server.terminate()


def test_a_record_past_the_limit_is_abridged_and_counted():
    entry = json.loads(lines(LOG)[1])
    entry["data"] = {"decision": "x" * (9 << 20)}
    Path("big.jsonl").write_text(json.dumps({**entry, "event_type": "decision"}))
    assert actum.import_file("big.jsonl", allow_broken=True).abridged == 1


def record_some():
    with actum.session(agent="bot") as session:
        with actum.decision("refund", {"amount": 4.5, "é": 2**70}, subject="c_81") as call:
            call.result = "done"
        actum.decision("refund").begin().fail(actum.Refused("no"))
        session.note("approved", reasoning="photo")
        session.model_call(model="m", prompt="p", response="r")
    return session.id


def test_exports_verify_and_come_back():
    record_some()
    signer = actum.export("proofs.jsonl", "occ").signer
    assert verdict("proofs.jsonl", "--trust", signer, status=0)["entries"] == 2
    command("export", "--format", "verityledger", "-o", "log.jsonl")
    kinds = [json.loads(line)["event_type"] for line in lines("log.jsonl")]
    assert kinds == [
        "session_start",
        "tool_call",
        "tool_call",
        "decision",
        "model_call",
        "session_end",
    ]
    with actum.open("back") as back:
        back.import_file("log.jsonl")
        ours, theirs = (
            [(it.agent, it.args, it.status) for it in on.query()] for on in (actum, back)
        )
        assert ours == theirs
    actum.erase("c_81")
    actum.export("log.jsonl", "verityledger")
    assert json.loads(lines("log.jsonl")[1])["data"]["kwargs"] == {"$omitted": "erased"}


def test_occ_hashes_survive_an_import_and_an_export():
    actum.import_file(PROOFS)
    actum.export("out.jsonl", "occ")
    before, after = ([json.loads(it) for it in lines(path)] for path in (PROOFS, "out.jsonl"))
    assert [it["payload"] for it in after] == [it["payload"] for it in before]
    assert after[0]["metadata"]["actum"]["recorded"] == "imported"


@needs_peers
def test_the_real_packages_accept_our_exports():
    session = record_some()
    actum.export("log.jsonl", "verityledger")
    assert peer("check_verityledger", "log.jsonl") == {session: True}
    actum.export("proofs.jsonl", "occ")
    assert peer("check_occ", "proofs.jsonl") == 2


@needs_peers
def test_what_the_real_packages_write_imports():
    peer("write_verityledger", "log.jsonl", "report.json")
    assert actum.import_file("log.jsonl").added == 106
    assert actum.import_file("report.json").added == 0
    assert actum.import_file("p.jsonl", trust=peer("write_occ", "p.jsonl", "state")).added == 201

    pin = peer("write_tenbri", "tenbri", "tenbri-keys")
    size = verdict("tenbri", "--trust", pin, status=0)["entries"]
    assert verdict("tenbri", status=3)["format"] == "tenbri"
    assert [actum.import_file("tenbri", trust=pin).added for _ in range(2)] == [size, 0]
    statuses = actum.stats(agent="*bot").total.statuses
    assert sum(statuses.values()) == 600 and statuses.ok and statuses.failed and statuses.refused
    assert actum.verify()


def test_the_manual():
    shutil.copy(LOG, "verityledger_log.jsonl")
    shutil.copy(PROOFS, "proof.jsonl")
    assert "[imported]" in shell(blocks("docs/moving-over.md", "sh"))
    python(blocks("docs/moving-over.md", "python"))
    ours = [it.action for it in actum.query() if not it.recorded]
    assert ours == ["issue_refund", "search", "issue_refund"]
