"""Writes and verifies files with other products' packages: `interop_peers.py FUNCTION PATH [SIZE]`.

A writer prints the keys to trust, and a verifier the seconds that it took, without its imports.
"""

import asyncio
import json
import sys
import uuid

from harness import timed


def write_verityledger(path: str, entries: str) -> list[str]:
    """One session, its verifier's best case: each session costs it a pass over the file."""
    from verityledger import LocalStore, Tracer

    class Appending(LocalStore):
        """Remembers the last hash, where the package reads the whole file again for each entry."""

        last = "0" * 64

        def latest_hash(self, session_id: str) -> str:
            return self.last

        def append(self, entry) -> None:
            self.last = entry.hash
            file.write(json.dumps(entry.to_dict()) + "\n")

    def issue_refund(customer: str, charge: str, amount: float) -> str:
        return f"refunded {amount}"

    with open(path, "w") as file, Tracer(store=Appending(path)).session("run") as session:
        tool = session.trace_tool(issue_refund)
        for number in range(int(entries) - 1):
            tool(customer=f"c_{number % 977}", charge=f"ch_{number}", amount=number % 500 + 0.5)
    return []


def verify_verityledger(path: str) -> float:
    from verityledger import Tracer

    return timed(lambda: Tracer(log_path=path).assert_valid("run"))


def write_toolprint(path: str, entries: str) -> list[str]:
    import agent_toolprint as tp
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    keys = [Ed25519PrivateKey.generate() for _ in range(2)]
    agent, tool = (key.private_bytes_raw() for key in keys)
    dids = [tp.did_key_from_ed25519_pubkey(key.public_key().public_bytes_raw()) for key in keys]
    with open(path, "w") as file:
        for number in range(int(entries)):
            receipt = {
                "v": tp.PROTOCOL_VERSION,
                "id": str(uuid.uuid4()),
                "ts": "2026-06-01T12:00:00Z",
                "agent": {"did": dids[0], "key_id": "agent"},
                "tool": {"did": dids[1], "key_id": "tool"},
                "call": {"name": "issue_refund", "args_hash": tp.sha256_hash([number])},
                "result": {"status": "ok", "response_hash": tp.sha256_hash("refunded")},
                "nonce": "A" * 43 + "=",
            }
            print(json.dumps(tp.countersign_tool(tp.sign_agent(receipt, agent), tool)), file=file)
    return dids


def verify_toolprint(path: str) -> float:
    import agent_toolprint as tp

    async def each() -> None:
        options = tp.VerifyOptions(resolver=tp.did_key_resolver, skip_timestamp_check=True)
        with open(path) as file:
            for line in file:
                if not (await tp.verify(json.loads(line), options)).ok:
                    raise RuntimeError(f"agent-toolprint rejects its own envelope: {line}")

    return timed(lambda: asyncio.run(each()))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
