"""A refund agent: a refusal, an approval, a policy change, a receipt and an erasure.

    python examples/refund_agent.py [FOLDER]

Everything goes in FOLDER, or in a temporary one. It needs `ssh-keygen`, for the approver's key.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import actum


@actum.tool
def issue_refund(customer: str, charge: str, amount: int) -> str:
    return f"refunded {amount}"


def attempt(customer: str, charge: str, amount: int) -> str | None:
    """Tries a refund. Gives the request to approve, if it needs one."""
    try:
        print(f"  {amount}: {issue_refund(customer, charge, amount)}")
    except actum.Refused as refusal:
        print(f"  {amount}: {refusal}")
    except actum.ApprovalRequired as required:
        print(f"  {amount}: waits for approval")
        return required.request
    return None


def main(folder: Path) -> None:
    rules, alice = folder / "actum.toml", folder / "alice"
    shutil.copy(Path(__file__).with_suffix(".toml"), rules)
    actum.configure(folder / "actum-log", rules=rules, keys=folder / "keys", cache=folder / "cache")
    log = actum.default_log()

    # In real use the approver's key stays on their machine, and they run `actum approve` there.
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", alice], check=True)
    log.add_approver("alice", alice.with_suffix(".pub"))

    with actum.session(agent="support-bot", on_behalf_of="support-desk") as session:
        print("A small refund runs, and one over the ceiling is refused:")
        attempt("c_17", "ch_1002", 42)
        attempt("c_81", "ch_4471", 9000)

        print("A large one runs once Alice has signed for it:")
        request = attempt("c_81", "ch_4471", 900)
        assert request is not None
        print(f"  Alice is shown {log.pending()[0].args}")
        log.approve(request, alice)
        attempt("c_81", "ch_4471", 900)

        print("The policy changes, and the same refund is now over the ceiling:")
        stricter = rules.read_text().replace("refund@14", "refund@15").replace("5000", "500")
        rules.write_text(stricter)
        session.note("the refund ceiling is now 500", reasoning="chargebacks rose")
        attempt("c_81", "ch_4471", 900)
    print(f"  decisions that broke the rules of their own time: {len(log.check().findings)}")

    print("An auditor gets a receipt that reveals only the amount:")
    (approved,) = log.query(subject="c_81", status="ok")
    log.receipt(approved.seq, reveal=["args.amount"]).save(folder / "refund.receipt")
    proved = actum.verify(folder / "refund.receipt", trust=log.fingerprint)
    assert proved.decision is not None
    signers = [approval.by for approval in proved.decision.approvals if approval.signed]
    print(f"  {proved.verdict}: {proved.decision.args}, signed by {signers}")

    print("The customer is erased, and the evidence still holds:")
    log.erase("c_81")
    print(f"  their refund's values: {log.show(approved.seq).values}")
    print(f"  the receipt: {actum.verify(folder / 'refund.receipt').verdict}")
    print(f"  the stream: {log.verify().verdict}")
    actum.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        chosen = Path(sys.argv[1] if len(sys.argv) > 1 else temporary)
        chosen.mkdir(parents=True, exist_ok=True)
        main(chosen)
