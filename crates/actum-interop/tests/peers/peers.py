"""Drives the real packages: `peers.py FUNCTION ARG...` prints that function's result as JSON."""

import asyncio
import json
import math
import random
import struct
import sys
import uuid
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor

rng = random.Random(7)
AGENT, TOOL = b"\x41" * 32, b"\x42" * 32


def text(surrogates):
    ranges = [(0, 0x80), (0x80, 0xD800), (0xE000, 0x10000), (0x10000, 0x110000)]
    ranges += [(0xDC00, 0xE000)] * surrogates
    return "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randrange(5)))


def number(finite):
    any_double = struct.unpack("d", rng.randbytes(8))[0]
    choices = [
        any_double if math.isfinite(any_double) else -0.0,
        2.0 ** rng.randrange(-80, 80),
        rng.randrange(-999, 999) * 10.0 ** rng.randrange(-10, 24),
        rng.randrange(-(2**80), 2**80) >> rng.randrange(80),
    ]
    return rng.choice(choices + ([] if finite else [math.nan, math.inf, -math.inf]))


def value(depth=3, *, surrogates=False, finite=False):
    def inner():
        return value(depth - 1, surrogates=surrogates, finite=finite)

    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [inner() for _ in range(rng.randrange(6))]
    if kind == 5:
        return {text(surrogates): inner() for _ in range(rng.randrange(6))}
    return [rng.choice([None, True, False]), text(surrogates), number(finite), number(finite)][kind]


def numeric_keys():
    """Objects that Python sorts as numbers, beside one that it sorts as text."""
    big = 10**30
    return [{2: 0, 10: {-1: 0, -20: 0, 0.5: 0}}, {"2": 0, "10": 0}, {big: 0, big - 1: 0, True: 0}]


def write_verityledger(log, report):
    from verityledger import Tracer

    tracer = Tracer(log_path=log)
    for name in ["a", "é"]:
        with tracer.session(name, agent="bot") as session:
            session.log_event("keys", {"value": numeric_keys()})
            for _ in range(50):
                session.log_decision("d", values=[value(surrogates=True) for _ in range(10)])
    return tracer.export_report("é", report)["entry_count"]


def check_verityledger(log):
    from verityledger import Tracer

    tracer = Tracer(log_path=log)
    return {name: tracer.verify(name)[0] for name in tracer.store.all_sessions()}


def write_occ(proofs, state):
    from occ_anthropic import OCCSigner

    signer = OCCSigner(state_dir=state, proof_file=proofs)
    signer.sign_tool_call("keys", 1, 2, metadata={"value": numeric_keys()})
    for _ in range(200):
        signer.sign_tool_call(text(False), value(), value(), metadata={"value": value()})
    return signer.public_key


def check_occ(proofs):
    """The package has no verifier, so this uses its own serialiser and signature library."""
    from nacl.signing import VerifyKey
    from occ_anthropic.signer import _canonical_json, _sha256_hex

    with open(proofs) as file:
        chain, head = [json.loads(line) for line in file], None
    for proof in chain:
        assert proof["prev"] == head
        head = _sha256_hex(_canonical_json(proof))
        key, signature = (urlsafe_b64decode(proof[it] + "==") for it in ("signer", "signature"))
        del proof["signature"]
        VerifyKey(key).verify(_canonical_json(proof), signature)
    return len(chain)


def write_toolprint():
    import agent_toolprint as tp
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    def party(seed, label):
        key = Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()
        return {"did": tp.did_key_from_ed25519_pubkey(key), "key_id": label + text(False)}

    def case():
        args = [value(finite=True) for _ in range(10)]
        receipt = {
            "v": tp.PROTOCOL_VERSION,
            "id": str(uuid.UUID(bytes=rng.randbytes(16))),
            "ts": "2026-06-01T12:00:00.5-07:00",
            "agent": party(AGENT, "a"),
            "tool": party(TOOL, "t"),
            "call": {"name": "n" + text(False), "args_hash": tp.sha256_hash(args)},
            "result": {"status": "ok", "response_hash": tp.sha256_hash(None)},
            "nonce": "A" * 43 + "=",
        }
        envelope = tp.countersign_tool(tp.sign_agent(receipt, AGENT), TOOL)
        line = json.dumps(envelope, separators=(",", ":"), ensure_ascii=False)
        return [json.dumps(receipt), json.dumps(args), line]

    return [case() for _ in range(200)]


def check_toolprint(envelope):
    import agent_toolprint as tp

    plaintext = tp.Plaintext(args=[1], args_provided=True, response=2, response_provided=True)
    options = tp.VerifyOptions(resolver=tp.did_key_resolver, plaintext=plaintext)
    return asyncio.run(tp.verify(json.loads(envelope), options)).ok


def write_tenbri(stream, keys):
    """Threads share commits. The asyncio client would too, but it can abort as Python exits."""
    from tenbri import Tenbri

    def draft():
        action = {"type": "t" + text(False), "target": "x" + text(False)}
        ext = {text(False): [text(False), rng.randrange(1 - 2**53, 2**53)] for _ in range(3)}
        return action, ext, rng.choice(["ok", "error", "refused", "unknown"])

    def decide(action, ext, status):
        log.outcome(log.intent(action=action, principal="agent:bot", ext=ext), status)

    with Tenbri.open(stream, keys=keys, create=True) as log, ThreadPoolExecutor(64) as pool:
        for job in [pool.submit(decide, *draft()) for _ in range(600)]:
            job.result()
        return log.fingerprint


def check_tenbri(fingerprint, *streams):
    from tenbri import Tenbri

    def verdict(stream):
        broken = Tenbri.open(stream).verify(fingerprint).broken
        return broken and [broken.seq, broken.code]

    return [verdict(stream) for stream in streams]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
