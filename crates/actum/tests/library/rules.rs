//! Rules are enforced before the tool runs, and refusals are recorded.

use std::fs;

use actum::core::entry::Kind;
use actum::{Code, Intent, Status, Value};

use crate::common::{Bench, decisions, fails, refund};

fn ruled(rules: &str) -> Bench {
    let bench = Bench::new();
    fs::write(bench.path("actum.toml"), rules).unwrap();
    bench
}

fn call(amount: impl Into<Value>) -> Intent {
    Intent::new("issue_refund").arg("customer", "c_81").arg("charge", "ch_1").arg("amount", amount)
}

#[test]
fn a_refusal_is_a_recorded_decision_that_names_its_rule() {
    let bench = ruled(
        r#"[actions.issue_refund]
        target = "stripe:{charge}"
        subject = "{customer}"
        policy = "refund@14"
        require = ["args.amount > 0", "args.amount <= 5000"]"#,
    );
    let decimal = |text: &str| Value::parse(&format!(r#"{{"$decimal":"{text}"}}"#)).unwrap();
    for allowed in [1.into(), 0.5.into(), 5000.0.into(), decimal("42.10")] {
        bench.append(call(allowed).target("fake").policy("fake@1")).unwrap();
    }
    let error = fails(
        bench.append(call(5000.01).id("r")),
        Code::Refused,
        "`args.amount <= 5000` does not hold",
    );
    assert_eq!(error.rule.as_deref(), Some("actions.issue_refund.require[1]"));
    fails(bench.append(call(5000.01).id("r")), Code::Refused, "first sent");
    fails(bench.append(call(i128::MAX)), Code::Refused, "does not hold");
    for unjudgeable in ["50".into(), f64::NAN.into(), Value::Null, vec![1].into()] {
        fails(bench.append(call(unjudgeable)), Code::Refused, "cannot be evaluated");
    }
    fails(bench.append(Intent::new("issue_refund")), Code::Refused, "there is no `amount`");

    let decisions = decisions(&bench);
    assert_eq!(decisions.len(), 11);
    let (first, refused) = (&decisions[0], &decisions[4]);
    assert_eq!(
        [&first.target, &first.subject, &first.policy].map(Option::as_deref),
        ["stripe:ch_1", "c_81", "refund@14"].map(Some)
    );
    assert_eq!(
        (refused.status, refused.rule.as_deref(), refused.rules),
        (Status::Refused, error.rule.as_deref(), Some(1))
    );
}

#[test]
fn every_matching_rule_applies_and_unlisted_actions_can_be_refused() {
    let bench = ruled(
        r#"unlisted = "refuse"
        [actions."deploy_*"]
        targets = ["staging/*"]
        inputs = ["plan"]
        [actions.deploy_web]
        fields = { replicas = "integer", note = "string?" }
        require = ["inputs.plan.version == '7'", "args.zones.all(zone, zone.startsWith('eu'))"]"#,
    );
    let deploy = |target| {
        Intent::new("deploy_web").target(target).arg("zones", vec!["eu-1"]).input("plan", "7", ())
    };
    bench.append(deploy("staging/web").arg("replicas", 2)).unwrap();
    fails(bench.append(deploy("prod/web").arg("replicas", 2)), Code::Refused, "deploy_*.targets");
    fails(
        bench.append(deploy("staging/web").arg("replicas", 2.5)),
        Code::Refused,
        "of type integer",
    );
    fails(
        bench.append(Intent::new("deploy_db").target("staging/db")),
        Code::Refused,
        "`plan` is not pinned",
    );
    fails(bench.append(Intent::new("drop_db")), Code::Refused, "not listed");
}

#[test]
fn a_trial_records_what_would_have_been_refused() {
    let bench = ruled(
        "trial = true\n[actions.issue_refund]\nrequire = ['args.amount < 10']\n[actions.'*']\ntrial = false\nrequire = ['args.amount < 100']",
    );
    bench.append(call(50)).unwrap();
    fails(bench.append(call(500)), Code::Refused, "actions.*.require[0]");
    assert_eq!(
        decisions(&bench)[0].would_refuse.as_deref(),
        Some("actions.issue_refund.require[0]")
    );
}

#[test]
fn each_version_of_the_rules_is_recorded_once_with_its_document() {
    let version = |n: u32| {
        format!(
            "\u{feff}[actions.issue_refund]\r\npolicy = 'refund@{n}'\r\ndocument = 'policy.md'\r\n"
        )
    };
    let bench = ruled("");
    fs::write(bench.path("policy.md"), "Be fair.").unwrap();
    for n in [14, 14, 15, 14] {
        fs::write(bench.path("actum.toml"), version(n)).unwrap();
        bench.append(refund(1)).unwrap();
    }
    bench.reopen().append(refund(1)).unwrap();
    assert_eq!(
        decisions(&bench).iter().map(|it| it.rules.unwrap()).collect::<Vec<_>>(),
        [1, 1, 4, 1, 1]
    );
    let Kind::Rules(rules) = bench.auditor().read().unwrap().record(4).unwrap().entry.kind else {
        panic!()
    };
    assert!(rules.text.contains("refund@15") && rules.documents[0].text == "Be fair.");
}

#[test]
fn no_call_runs_under_a_file_that_is_wrong_or_has_gone() {
    let bench = ruled("");
    bench.append(refund(1)).unwrap();
    for (text, words) in [
        ("[actions.a]\n\nrequires = []", "line 3: unknown field `requires`"),
        ("[actions.a]\nrequire = ['args.amount >']", "line 2"),
        ("[actions.a]\nrequire = ['arg.amount > 1']", "uses `arg`"),
        ("[actions.a]\ntarget = 'x:{'", "not a template"),
        ("[actions.a]\napproval = { expires = 'soon' }", "length of time"),
        ("[actions.a]\napproval = { by = ['alice', 'alice'], quorum = 2 }", "fewer people"),
    ] {
        fs::write(bench.path("actum.toml"), text).unwrap();
        fails(bench.append(refund(1)), Code::BadRules, words);
    }
    fs::remove_file(bench.path("actum.toml")).unwrap();
    fails(bench.append(refund(1)), Code::BadRules, "cannot read");
    assert_eq!(decisions(&bench).len(), 1);
}

#[test]
fn a_target_never_spells_out_a_hidden_argument() {
    let bench = ruled(
        "[actions.fetch]\ntarget = '{url}?key={api_key}'\nrequire = ['args.api_key == \"k-1\"']",
    );
    bench
        .append(Intent::new("fetch").arg("url", "https://example.com").arg("api_key", "k-1"))
        .unwrap();
    assert_eq!(decisions(&bench)[0].target.as_deref(), Some("https://example.com?key=[hidden]"));
}

#[test]
fn an_odd_key_hides_nothing_from_a_rule() {
    let bench = ruled("[actions.push]\nrequire = ['!has(args.force)', '!has(args.options.force)']");
    for args in
        [r#"{"force":true,"options":{},"\ud800":0}"#, r#"{"options":{"force":true,"\ud800":0}}"#]
    {
        let draft = actum::Draft::from_json(&format!(
            r#"{{"kind":"intent","action":"push","args":{args}}}"#
        ));
        fails(bench.append(draft.unwrap()), Code::Refused, "does not hold");
    }
}
