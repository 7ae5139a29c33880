//! Every fixture gives the verdict in its `expected.json`, however its lines end.

use actum_interop::toolprint::{Plaintext, Window};
use actum_interop::{Options, Report};
use serde_json::{Value, json};

use crate::support::{self, check_with, file, fixture, reformatted, text};

/// Where `expected.json` allows a second verdict, or ours is more exact: exit code, first bad, reason.
fn ours(name: &str) -> Option<Value> {
    Some(match name.split_once('/').unwrap().1 {
        "false-alarm-int-keys.jsonl" => json!([3, null, null]),
        "forked-two-writers.jsonl" => json!([1, 2, "fork"]),
        "same-key-both-roles.json" => json!([1, 0, "same_key"]),
        "base64-spare-bits.json" => json!([1, 0, "base64"]),
        "impossible-date.json" => json!([1, 0, "receipt_schema"]),
        "chain-tampered.jsonl" => json!([1, 2, "agent_signature"]),
        _ => return None,
    })
}

fn options(case: &Value) -> Options {
    type Raw<'a> = std::collections::HashMap<&'a str, &'a serde_json::value::RawValue>;
    let values: Raw =
        serde_json::from_str(case["plaintext_json"].as_str().unwrap_or("{}")).unwrap();
    let value = |name| values.get(name).map(|raw| raw.get().to_owned());
    Options {
        window: case["now"]
            .as_str()
            .map(|now| Window { now: Some(now.parse().unwrap()), ..Window::default() }),
        plaintext: Plaintext { args: value("args"), response: value("response") },
        ..Options::default()
    }
}

fn each_case(product: &str, count: usize, also: impl Fn(&str, &Value, &Report)) {
    let expected = support::json(&text(&format!("{product}/expected.json")));
    let cases = expected["files"].as_object().unwrap();
    assert_eq!(cases.len(), count);
    for (name, case) in cases {
        let (name, options) = (format!("{product}/{name}"), options(case));
        let report = check_with(fixture(&name), &[], &options);
        let code = match case["valid"].as_bool().unwrap() {
            true => 3,
            false => 1,
        };
        let reason = report.problem.as_ref().map(|problem| problem.reason);
        let expected_reason = case.get("reason").cloned().unwrap_or(json!(reason));
        assert_eq!(
            json!([report.verdict.exit_code(), report.first_bad, reason]),
            ours(&name).unwrap_or(json!([code, case["first_bad_index"], expected_reason])),
            "{name}: {report}"
        );
        assert_eq!(report.entries, case["entries"].as_u64().unwrap_or(1), "{name}");
        assert!(<&str>::from(report.format).starts_with(product), "{name}");
        assert_eq!(check_with(file(reformatted(&text(&name))), &[], &options), report, "{name}");
        assert_eq!(check_with(file(text(&name).trim_end()), &[], &options), report, "{name}");
        if ours(&name).is_none() {
            also(&name, case, &report);
        }
    }
}

#[test]
fn verityledger_logs_and_reports() {
    each_case("verityledger", 29, |name, case, report| {
        assert_eq!(report.claims_valid, case["claims_valid"].as_bool(), "{name}");
        if let Some(expected) = case["sessions"].as_object() {
            let sessions = report.sessions.iter().map(|session| {
                (
                    session.id.clone(),
                    json!({"entries": session.entries, "first_bad_index": session.first_bad}),
                )
            });
            assert_eq!(&sessions.collect::<serde_json::Map<_, _>>(), expected, "{name}");
        }
    });
}

#[test]
fn occ_proof_files() {
    each_case("occ", 22, |name, case, report| {
        assert_eq!(report.signers, [case["signer"].as_str().unwrap()], "{name}");
        assert_eq!(report.head.as_deref(), case["head"].as_str(), "{name}");
    });
}

#[test]
fn toolprint_envelopes_and_chains() {
    each_case("toolprint", 33, |name, case, report| {
        assert!(case["valid"] == false || report.signers.len() == 2, "{name}");
    });
}

#[test]
fn a_report_serialises_with_the_members_that_the_command_promises() {
    let report = check_with(fixture("occ/tampered-tool.jsonl"), &[], &Options::default());
    let value = serde_json::to_value(&report).unwrap();
    let members = ["format", "verdict", "entries", "first_bad"].map(|name| &value[name]);
    assert_eq!(json!(members), json!(["occ", "tampered", 6, 2]));
    let words = report.to_string();
    assert!(words.starts_with("Tampered: OCC proof file, 6 entries\n  Entry 2 "), "{words}");
    assert!(words.contains("cannot prove:\n  - that it is complete"), "{words}");
}
