//! The toolprint API.

use actum_interop::toolprint::{self, Checks, Envelope, Hash, Plaintext, Receipt};

use crate::support::*;

fn reason(envelope: &Envelope, checks: &Checks) -> Option<&'static str> {
    toolprint::verify(envelope, checks).err().map(|rejection| rejection.reason)
}

#[test]
fn canonical_forms_and_hashes_match_both_references() {
    for case in json(&text("toolprint/hashes.json")).as_array().unwrap() {
        let value = case["json"].as_str().unwrap();
        assert_eq!(toolprint::canonical(value).unwrap(), case["canonical"]);
        assert_eq!(Hash::of(value).unwrap().to_string(), case["hash"]);
    }
    for value in ["NaN", "[-Infinity]", "1e999", r#""\ud800""#, "{", "01", &"9".repeat(400)] {
        assert_eq!(Hash::of(value).unwrap_err().reason, "value", "{value}");
    }
}

#[test]
fn signing_a_reference_receipt_gives_the_reference_envelope() {
    let names =
        ["basic", "awkward", "status-error"].map(|name| text(&format!("toolprint/{name}.json")));
    for reference in names.into_iter().chain(lines("toolprint/chain.jsonl")) {
        let receipt = Envelope::from_json(&reference).unwrap().unverified_receipt().unwrap();
        assert_eq!(json(&signed(&receipt).to_json()), json(&reference));
    }
}

#[test]
fn the_api_keeps_the_window_by_default() {
    let old =
        signed(&Receipt { ts: "2020-01-01T01:00:00.1234567890123+01:00".into(), ..receipt() });
    assert_eq!(reason(&signed(&receipt()), &Checks::default()), None);
    assert_eq!(reason(&old, &Checks::default()), Some("timestamp"));
    assert_eq!(reason(&old, &Checks { window: None, ..Checks::default() }), None);
}

#[test]
fn a_resolver_decides_which_key_counts() {
    let receipt = receipt();
    let rotated = toolprint::sign_agent(&receipt, &key(7)).unwrap();
    let envelope = toolprint::countersign_tool(&rotated, &key(0x42)).unwrap();
    let directory = |did: &str, key_id: &str, time| {
        assert_eq!(time, receipt.time().unwrap());
        if key_id == "agent" {
            Some(key(7).public_key())
        } else {
            toolprint::parse_did_key(did).ok()
        }
    };
    let nobody = |_: &str, _: &str, _| None;
    assert_eq!(reason(&envelope, &Checks::default()), Some("agent_signature"));
    assert_eq!(reason(&envelope, &Checks { resolver: &directory, ..Checks::default() }), None);
    assert_eq!(reason(&envelope, &Checks { resolver: &nobody, ..Checks::default() }), Some("did"));
}

#[test]
fn a_tool_countersigns_only_the_call_that_it_saw() {
    let countersign = |agent, tool, name, args: Option<&str>| {
        let offered = toolprint::sign_agent(&receipt(), &key(agent)).unwrap();
        let plaintext = Plaintext { args: args.map(Into::into), response: Some("2.0".into()) };
        let checks = Checks { plaintext, ..Checks::default() };
        toolprint::check_and_countersign(&offered, &key(tool), name, &checks)
            .err()
            .map(|r| r.reason)
    };
    assert_eq!(countersign(0x41, 0x42, "add", Some("[ 1 ]")), None);
    assert_eq!(countersign(0x41, 0x42, "add", Some("[9]")), Some("args_hash"));
    assert_eq!(countersign(0x41, 0x42, "add", None), Some("wrong_call"));
    assert_eq!(countersign(0x41, 0x42, "pay", Some("[1]")), Some("wrong_call"));
    assert_eq!(countersign(0x41, 0x43, "add", Some("[1]")), Some("wrong_call"));
    assert_eq!(countersign(0x43, 0x42, "add", Some("[1]")), Some("agent_signature"));
    let again = toolprint::countersign_tool(&signed(&receipt()), &key(0x42));
    assert_eq!(again.unwrap_err().reason, "signature_count");
}

#[test]
fn an_ill_formed_receipt_is_not_signed() {
    let receipts = [
        Receipt { name: String::new(), ..receipt() },
        Receipt { id: receipt().id + "\n", ..receipt() },
        Receipt { ts: "2026-06-01T12:00Z".into(), ..receipt() },
        Receipt { ts: "2026-06-01t12:00:00Z".into(), ..receipt() },
        Receipt { ts: "2026-06-01T12:00:00.Z".into(), ..receipt() },
    ];
    for receipt in receipts {
        let refusal = toolprint::sign_agent(&receipt, &key(0x41)).unwrap_err();
        assert_eq!(refusal.reason, "receipt_schema", "{receipt:?}");
    }
}

#[test]
fn a_did_holds_exactly_one_ed25519_key_and_a_key_prints_only_that() {
    let did = key(1).did();
    assert_eq!(toolprint::parse_did_key(&did).unwrap(), key(1).public_key());
    for bad in [&did[..did.len() - 1], &did.repeat(2), &did.replace("z6Mk", "z6LS"), "did:web:a"] {
        assert_eq!(toolprint::parse_did_key(bad).unwrap_err().reason, "did", "{bad}");
    }
    assert_eq!(format!("{:?}", key(1)), format!("SigningKey({did})"));
}
