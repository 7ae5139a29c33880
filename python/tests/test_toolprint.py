"""The toolprint protocol in Python and the command, and envelopes kept with decisions."""

import asyncio
import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from others import FIXTURES, ROOT, blocks, needs_peers, peer, shell, verdict
from support import command, only, python, segment

import actum
from actum import toolprint

AGENT, TOOL, OTHER = b"\x41" * 32, b"\x42" * 32, b"\x43" * 32
BASIC = FIXTURES / "toolprint/basic.json"
CALL = ("add", [1], 2)


def signed(*call, **more):
    offer = toolprint.offer(AGENT, toolprint.did(TOOL), *call, **more)
    return toolprint.countersign(TOOL, offer, *call, failed=more.get("failed", False))


def reason(work, *args, **more):
    with pytest.raises(toolprint.Rejected) as raised:
        work(*args, **more)
    return raised.value.reason


def test_envelopes_are_those_of_the_reference():
    envelope = json.loads(BASIC.read_text())
    receipt = toolprint.unverified_receipt(envelope)
    offer = toolprint.sign_agent(receipt, AGENT)
    assert toolprint.countersign_tool(offer, TOOL) == envelope
    Path("receipt.json").write_text(json.dumps(receipt, indent=2))
    Path("agent.key").write_text(AGENT.hex() + "\r\n")
    ours = command("toolprint", "sign", "receipt.json", "--key", "agent.key").stdout
    assert json.loads(ours) == offer
    assert command("toolprint", "canonical", "receipt.json").stdout == toolprint.canonical(receipt)
    assert command("toolprint", "hash", "receipt.json").stdout[:-1] == toolprint.sha256_hash(
        receipt
    )
    assert reason(toolprint.canonical, float("nan")) == reason(toolprint.canonical, {1}) == "value"


@needs_peers
def test_the_real_package_in_both_directions():
    assert peer("check_toolprint", json.dumps(signed(*CALL))) is True
    for _, args, envelope in peer("write_toolprint"):
        assert toolprint.verify(envelope, window=None, args=json.loads(args), response=None)


def test_the_window_is_on_in_the_protocol_and_off_for_archives():
    text, then = BASIC.read_text(), datetime(2026, 6, 1, 12, tzinfo=timezone.utc)
    assert toolprint.verify(text).reason == "timestamp"
    assert toolprint.verify(text, now=then + timedelta(hours=23))
    assert toolprint.verify(text, window=None)
    assert verdict(BASIC, status=3)["first_bad"] is None
    assert verdict(BASIC, "--window", "1d", status=1)["verdict"] == "outside_window"
    assert "Outside" in command("toolprint", "verify", BASIC, status=1).stdout


def test_resolvers():
    envelope, keys = signed(*CALL), {"agent": AGENT, "tool": TOOL}

    def resolver(did, key_id, time):
        assert abs(datetime.now(timezone.utc) - time) < timedelta(hours=1)
        return keys[key_id] and toolprint.public_key(keys[key_id])

    async def later(*who):
        return resolver(*who)

    assert toolprint.verify(envelope, resolver=resolver)
    assert asyncio.run(toolprint.averify(envelope, resolver=later))
    keys["tool"] = OTHER
    assert toolprint.verify(envelope, resolver=resolver).reason == "tool_signature"
    keys["tool"] = None
    assert toolprint.verify(envelope, resolver=resolver).reason == "did"
    assert toolprint.verify({}, resolver=resolver).reason == "envelope_schema"


def test_a_tool_signs_only_what_it_saw():
    offer, sign = toolprint.offer(AGENT, toolprint.did(TOOL), *CALL), toolprint.countersign
    assert reason(sign, TOOL, offer, "add", [2], 2) == "args_hash"
    assert reason(sign, TOOL, offer, "add", [1], 3) == "response_hash"
    assert reason(sign, TOOL, offer, "sub", [1], 2) == "wrong_call"
    assert reason(sign, TOOL, offer, *CALL, failed=True) == "wrong_call"
    assert reason(sign, TOOL, offer, *CALL, agent=toolprint.did(OTHER)) == "wrong_call"
    assert reason(sign, OTHER, offer, *CALL) == "wrong_call"
    own = toolprint.offer(AGENT, toolprint.did(AGENT), *CALL)
    assert reason(sign, AGENT, own, *CALL) == "same_key"
    assert reason(toolprint.accept, offer, signed(*CALL)) == "wrong_call"
    forged = toolprint.countersign_tool(offer, OTHER)
    assert reason(toolprint.accept, offer, forged) == "tool_signature"


def test_chains():
    first = toolprint.unverified_receipt(signed(*CALL))
    second = toolprint.unverified_receipt(signed(*CALL, parent=first["id"]))
    assert toolprint.chain(first, second) and not toolprint.chain(second, first)


def test_keys_are_private_and_never_replaced():
    did = command("toolprint", "keygen", "key").stdout.strip()
    assert toolprint.did(toolprint.read_key("key")) == did
    assert Path("key").stat().st_mode & 0o077 == 0
    assert "exists" in command("toolprint", "keygen", "key", status=1).stderr
    Path("half").write_text("ab" * 16)
    assert "not a private key" in command("toolprint", "did", "half", status=1).stderr


def record(envelope):
    with actum.decision("book", {"room": 7}, subject="guest") as call:
        call.result = "booked"
        call.countersigned(envelope)
    return actum.show(call.seq)


def test_an_envelope_is_encrypted_shown_and_erased_with_its_decision():
    envelope = signed("book", {"room": 7}, "booked")
    decision, seq = record(envelope), str(only().seq)
    assert (decision.toolprint.envelope, decision.toolprint.problem) == (envelope, None)
    assert envelope["payload"][:40].encode() not in segment().read_bytes()
    assert json.loads(command("toolprint", "export", seq).stdout) == envelope
    actum.export("report.html")
    actum.receipt(decision.seq, ["args.room", "result", "toolprint"]).save("receipt.json")
    outputs = [command(*it).stdout for it in (["query"], ["show", seq], ["verify", "receipt.json"])]
    for shown in [*outputs, Path("report.html").read_text()]:
        assert "over the arguments and the response shown" in shown
    assert toolprint.did(TOOL) in command("export", "--format", "csv", "-o", "-").stdout
    assert "payload" not in actum.receipt(decision.seq)
    actum.erase("guest")
    assert only().toolprint is None
    assert "erased" in command("toolprint", "export", seq, status=1).stderr


def test_another_calls_envelope_does_not_pass_for_this_ones():
    other = record(signed("book", {"room": 8}, "booked")).toolprint
    assert (other.covers_args, other.covers_response) == (False, True)
    assert "another action" in record(signed("cancel", {"room": 7}, "booked")).toolprint.problem
    failed = signed("book", {"room": 7}, "booked", failed=True)
    assert "ended otherwise" in record(failed).toolprint.problem
    offer = toolprint.offer(AGENT, toolprint.did(TOOL), "book", {"room": 7}, "booked")
    forged = record(toolprint.countersign_tool(offer, OTHER)).toolprint
    assert (forged.tool, forged.covers_args) == (None, False) and "signature" in forged.problem


def test_the_example_across_two_processes():
    example = [sys.executable, ROOT / "examples/countersigned_tool.py"]
    printed = subprocess.run(example, capture_output=True, text=True, check=True).stdout
    refused, recorded, check = printed.splitlines()
    assert "response_hash" in refused and recorded.endswith("True")
    assert command(*check.split()[1:]).stdout.startswith("Verified")


def test_the_manual():
    python(blocks("docs/toolprint.md", "python"))
    assert (
        shell(blocks("docs/toolprint.md", "sh")).count("Verified against a trusted key: toolprint")
        == 2
    )
