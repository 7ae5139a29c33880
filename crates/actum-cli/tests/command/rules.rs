//! `check`.

use serde_json::{Value, json};

use crate::common::{Machine, SEGMENT};

fn pay(machine: &Machine, amount: u32) -> i32 {
    machine
        .actum(&format!(
            "run --action pay --subject c_{amount} --argjson amount={amount} --arg token=t -- true"
        ))
        .code
}

/// The breaches that `check` finds, and its counts.
fn check(machine: &Machine, words: &str, code: i32) -> (Value, Value) {
    let mut lines = machine.actum(&format!("check --json {words}")).exits(code).lines();
    let tally = lines.pop().unwrap()["tally"].take();
    (lines.iter().map(|it| it["breach"].clone()).collect(), tally)
}

#[test]
fn a_rules_file_is_checked_without_a_stream() {
    let machine = Machine::new();
    machine.actum("check").fails("not_found", "no actum.toml");
    machine.write("actum.toml", "[actions.pay]\nrequire = ['args.amount > 0']\n");
    machine.actum("check").ok().says("valid").says("no decision was checked");
    machine.actum("check --stream absent").fails("not_found", "no stream");
    machine.edit("actum.toml", "require", "requires");
    machine.actum("check").fails("bad_rules", "line 2");
}

#[test]
fn each_decision_is_judged_by_the_rules_of_its_time() {
    let machine = Machine::new();
    assert_eq!(pay(&machine, 1), 0);
    machine.write("actum.toml", "[actions.pay]\nrequire = ['args.amount <= 500']\n");
    assert_eq!((pay(&machine, 400), pay(&machine, 600)), (0, 125));
    machine.edit("actum.toml", "500", "100");
    let (found, tally) = check(&machine, "", 0);
    assert_eq!(
        json!([found, tally["before_rules"], tally["allowed"], tally["stopped"]]),
        json!([[], 1, 1, 1])
    );
    assert_eq!(check(&machine, "--rules actum.toml", 0).0, json!(["refused"]));

    machine.sh("rm actum.toml").ok();
    assert_eq!(pay(&machine, 900), 0);
    assert_eq!(check(&machine, "", 1).0, json!(["no_rules"]));
    machine.edit(SEGMENT, "<= 500", "<= 900");
    machine.actum("check").exits(1).says("fails verification");
}

#[test]
fn a_missing_or_weaker_approval_is_found() {
    let machine = Machine::new();
    machine.approver("a", "ed25519", "");
    machine.write("actum.toml", "[actions.pay]\napproval = { when = 'args.amount > 100' }");
    assert_eq!((pay(&machine, 50), pay(&machine, 500)), (0, 125));
    machine
        .actum(&format!("approve {} --key a", machine.actum("pending --json").json()["seq"]))
        .ok();
    assert_eq!(pay(&machine, 500), 0);
    for stricter in ["quorum = 2", "by = ['b']", "expires = '1us'"] {
        machine.write("other.toml", format!("[actions.pay]\napproval = {{ {stricter} }}"));
        assert_eq!(
            check(&machine, "--rules other.toml", 0).0,
            json!(["no_approval", "weak_approval"])
        );
    }
    assert_eq!(check(&machine, "", 0).1["allowed"], 2);
}

#[test]
fn only_rules_that_read_a_lost_value_go_unjudged() {
    let machine = Machine::new();
    assert_eq!((pay(&machine, 1), pay(&machine, 2)), (0, 0));
    machine.actum("erase c_1 --yes").ok();
    for (rules, unjudged, findings) in [
        ("actions.pay.require = ['args.amount > 5']", 1, 1),
        ("actions.pay.require = ['args.token == \"t\"']", 2, 0),
        ("actions.pay.require = ['args[\"to\" + \"ken\"] == \"t\"']", 2, 0),
        ("actions.pay.targets = ['false']", 1, 1),
        ("actions.pay.require = ['agent == \"other\"']", 0, 2),
        ("unlisted = 'refuse'", 0, 2),
    ] {
        machine.write("other.toml", rules);
        let tally = check(&machine, "--rules other.toml", 0).1;
        assert_eq!(
            json!([tally["unjudged"], tally["findings"]]),
            json!([unjudged, findings]),
            "{rules}"
        );
    }
}
