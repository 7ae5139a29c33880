"""The published vectors, read by docs/format.md with none of Actum's code."""

import hashlib
import hmac
import json
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VECTORS = Path(__file__).parents[2] / "vectors/v1"
FINGERPRINT = (VECTORS / "fingerprint").read_text().strip()
LINES = (VECTORS / "actum-log/0000000000000000.jsonl").read_bytes().split(b"\n")[:-1]


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def spelt(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def root_of(leaves):
    if len(leaves) == 1:
        return leaves[0]
    left = 1 << (len(leaves) - 1).bit_length() - 1
    return digest(b"\1", root_of(leaves[:left]), root_of(leaves[left:]))


def check_signature(key, signature, text):
    Ed25519PublicKey.from_public_bytes(b64decode(key)).verify(b64decode(signature), text.encode())


def entries():
    """Each entry with its line and the line after it."""
    parsed = zip(map(json.loads, LINES), LINES, LINES[1:], strict=False)
    return [found for found in parsed if "seq" in found[0]]


def field_digest(salt, name, value):
    return digest(b"\3", salt, name, b"\n", value)


def test_the_chain_the_tree_and_the_keys():
    keys, link, leaves = json.loads(LINES[0]), bytes(32), []
    named = digest(b"actum fingerprint\n", b64decode(keys["root_key"]), b64decode(keys["nonce"]))
    assert named.hex() == FINGERPRINT
    lines = iter(LINES)
    for line in lines:
        item = json.loads(line)
        assert spelt(item) == line and b64decode(item["prev"]) == link
        link = digest(b"\0", line)
        if item["kind"] == "seal":
            assert (item["size"], b64decode(item["root"])) == (len(leaves), root_of(leaves))
            checkpoint = f"actum/{FINGERPRINT}\n{item['size']}\n{item['root']}\n"
            check_signature(keys["signing_key"], item["sig"], checkpoint)
            continue
        assert item["seq"] == len(leaves)
        leaves.append(link)
        if "body" in item:
            assert b64decode(item["body"]) == digest(b"\0", next(lines))
        if item["kind"] in ("genesis", "key"):
            signature = item.pop("sig")
            statement = f"actum key entry\n{FINGERPRINT}\n{spelt(item).decode()}\n"
            check_signature(keys["root_key"], signature, statement)
            keys = keys | item
    assert len(leaves) == 27 and (VECTORS / "checkpoint").read_text().startswith(checkpoint)


def test_openssh_accepts_the_approval():
    found = {entry["kind"]: (entry, line) for entry, line, _ in reversed(entries())}
    approval, approver = found["approval"][0], found["key"][0]["approver"]
    request = b64encode(digest(b"\0", found["request"][1])).decode()
    Path("signers").write_text(f"{approver['name']} {approver['key']}\n")
    Path("signature").write_text(approval["sig"])
    verify = "ssh-keygen -Y verify -f signers -I finance-lead -n actum-approval -s signature"
    for answer, accepted in [("approved", True), ("denied", False)]:
        statement = f"actum approval\n{FINGERPRINT}\n{request}\n{answer}\n{approval['by']}\n"
        ran = subprocess.run(verify.split(), input=statement.encode(), capture_output=True)
        assert (ran.returncode == 0) == accepted
    assert found["intent"][0]["values"] == found["request"][0]["values"]


def test_a_body_opens_and_gives_its_commitment():
    entry, _, body = next(found for found in entries() if found[0]["id"] == "r1")
    keys = (VECTORS / "keys" / FINGERPRINT / "values").read_text().splitlines()
    keys = [json.loads(key) for key in keys if key.strip()]
    subject = next(key for key in keys if key["for"] == {"subject": entry["subject"]})
    month = next(key for key in keys if "month" in key["for"])
    sealed = b64decode(json.loads(body)["ciphertext"])
    key = hmac.digest(
        b64decode(subject["secret"]), b64decode(month["secret"]) + sealed[:16], "sha256"
    )
    place = bytes.fromhex(FINGERPRINT) + entry["seq"].to_bytes(8, "big")
    plain = AESGCM(key).decrypt(bytes(12), sealed[16:], place)
    seed, lines = plain[:16], plain[16:].split(b"\n")[:-1]
    fields = dict(zip(lines[::2], lines[1::2], strict=True))
    assert fields[b'"args.reference"'] == b"9007199254740993"
    digests = [field_digest(digest(b"\2", seed, name), name, it) for name, it in fields.items()]
    assert digest(b"\4", *digests) == b64decode(entry["values"])


def test_the_receipt_reveals_what_its_entry_committed_to():
    receipt = json.loads((VECTORS / "receipt.json").read_bytes())
    (intent,) = (it for it in receipt["entries"] if it["entry"]["kind"] == "intent")
    digests = [
        b64decode(it["digest"])
        if "digest" in it
        else field_digest(b64decode(it["salt"]), spelt(it["name"]), spelt(it["value"]))
        for it in intent["fields"]
    ]
    assert digest(b"\4", *digests) == b64decode(intent["entry"]["values"])
    assert spelt(intent["entry"]) in LINES
