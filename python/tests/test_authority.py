"""Rules, approvals, keys and erasure."""

import asyncio
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import eventually, only, python

import actum

RULES = """
[actions.refund]
subject = "{customer}"
require = ["args.amount > 0"]
approval = { when = "args.amount > 100", by = ["alice"] }
"""


def refund(amount, customer="c_1"):
    return amount


tool = actum.tool(refund)


@pytest.fixture
def alice(log, ssh_key):
    Path("actum.toml").write_text(RULES)
    key = ssh_key("alice")
    log.add_approver("alice", key.with_suffix(".pub"))
    return key


def ask(call, *args):
    with pytest.raises(actum.ApprovalRequired) as required:
        call(*args)
    return required.value.request


def test_a_rule_refuses_and_sees_omitted_arguments(alice):
    hiding = actum.tool(omit="amount")(refund)
    assert hiding(5) == 5
    with pytest.raises(actum.Refused, match="amount > 0") as refused:
        hiding(-5)
    decision = only(status="refused")
    assert (decision.rule, decision.seq) == (refused.value.rule, refused.value.seq)
    assert list(decision.args.amount) == ["$omitted"]


def test_a_broken_rules_file_stops_every_call():
    Path("actum.toml").write_text("[actions.refund]\nrequier = []\n")
    with pytest.raises(actum.BadRules, match="line 2"):
        tool(1)
    assert actum.open("free", rules=False).tool(refund)(1) == 1


def test_an_approval_covers_one_exact_call_once(alice):
    request = ask(tool, 2**53)
    (pending,) = actum.pending()
    assert (pending.id, pending.args.amount, pending.approved) == (request, 2**53, False)
    actum.approve(request, alice)
    assert ask(tool, 2**53 + 1) != request
    assert tool(2**53) == 2**53
    assert ask(tool, 2**53) != request
    assert [(it.by, it.signed) for it in only().approvals] == [("alice", True)]
    assert actum.verify() and actum.check()


def test_two_processes_race_for_one_approval(alice):
    racer = """
        import actum
        try: actum.tool(action="refund")(lambda amount: print("ran"))(200)
        except actum.ApprovalRequired: pass
    """
    actum.configure(agent="python")
    actum.approve(ask(actum.tool(action="refund")(lambda amount: 0), 200), alice)
    with ThreadPoolExecutor() as pool:
        assert "".join(it.stdout for it in pool.map(python, [racer] * 2)) == "ran\n"


def test_only_a_listed_key_approves_and_a_report_does_not(alice, log, ssh_key):
    request = ask(actum.decision("refund", {"amount": 200}, approvals={"alice": True}).begin)
    with pytest.raises(actum.BadApproval, match="not an approver"):
        actum.approve(request, ssh_key("agent"))
    assert list(log.approvers()) == ["alice"]
    log.remove_approver("alice")
    with pytest.raises(actum.BadApproval, match="not an approver"):
        actum.approve(request, alice)


def test_a_denial_with_an_encrypted_key(alice, log, ssh_key):
    key = ssh_key("locked", "open sesame")
    log.add_approver("alice", key.with_suffix(".pub").read_text())
    request = ask(tool, 200)
    with pytest.raises(actum.NoKey, match="passphrase"):
        actum.deny(request, key)
    actum.deny(request, key, passphrase="open sesame", reason="too much")
    with pytest.raises(actum.Refused, match="alice denied it: too much"):
        tool(200)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_call_waits_for_its_approval(alice, asynchronous):
    async def later(amount):
        return amount

    waiting = actum.tool(action="refund", wait=True)
    call = (lambda n: asyncio.run(waiting(later)(n))) if asynchronous else waiting(refund)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(call, 200)
        actum.approve(eventually(actum.pending)[0].id, alice)
        assert result.result() == 200
    assert only().approvals[0].signed


def test_waiting_ends_at_its_limit_or_the_requests_expiry(alice):
    assert ask(actum.tool(wait=0.05)(refund), 200) == actum.pending()[0].id
    Path("actum.toml").write_text(RULES.replace('by = ["alice"]', 'expires = "1s"'))
    with pytest.raises(actum.BadApproval, match="lapsed"):
        actum.tool(wait=True)(refund)(300)


def test_arguments_changed_while_waiting_are_not_covered(alice):
    lines = [10]
    waits = actum.tool(action="refund", wait=30)(lambda amount, lines: pytest.fail("it ran"))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(waits, 200, lines)
        eventually(actum.pending)
        lines.append(1000)
        assert isinstance(result.exception(), actum.BadApproval)


def test_what_has_already_run_is_not_judged(alice):
    then = datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc)
    actum.decision("refund", {"amount": -1}, afterwards=True, claimed_time=then).begin().finish()
    assert (only().status, only().recorded) == ("ok", "afterwards")
    assert only().claimed_time.startswith("2026-01-01T00:00:00")


def test_check_shows_what_other_rules_would_refuse(alice):
    tool(50)
    Path("strict.toml").write_text(RULES.replace("> 0", "< 10"))
    assert actum.check().allowed == 1
    checked = actum.check("strict.toml")
    assert not checked and [it.seq for it in checked.findings] == [only().seq]


def test_a_hold_forbids_erasure(alice, log):
    tool(5)
    hold = log.hold("c_1", reason="dispute")
    with pytest.raises(actum.Held):
        log.erase("c_1")
    with pytest.raises(actum.Held):
        log.erase_before(datetime.date(2020, 1, 1))
    log.release(hold.seq)
    log.erase("c_1")
    assert (only().values, only().args, only().subject) == ("erased", None, None)
    with pytest.raises(actum.NotFound, match="c_1"):
        log.erase("c_1")
    assert log.verify()


def test_keys_change_and_the_fingerprint_stays(log):
    fingerprint = log.fingerprint
    log.rotate_signing_key()
    log.rotate_root_key()
    tool(1)
    assert log.verify(trust=fingerprint)
    log.revoke_signing_key(only().seq)
    assert log.verify().verdict == "in_doubt"


def test_errors_survive_pickling(alice):
    with pytest.raises(actum.Error) as raised:
        tool(200)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert type(copy) is actum.ApprovalRequired and str(copy) == str(raised.value)
    assert (copy.code, copy.request) == ("approval_required", raised.value.request)
    assert pickle.loads(pickle.dumps(actum.Refused("no"))).code == "refused"
