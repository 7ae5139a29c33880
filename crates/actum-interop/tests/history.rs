//! Reading records for an import, and writing them for an export.

use actum_interop::{Kind, OccWriter, Record, Status, Verdict, VerityLedgerWriter};
use serde_json::json;

use crate::support::{self, *};

fn ids(records: Vec<Record>) -> Vec<String> {
    records.into_iter().map(|record| record.id).collect()
}

fn value(text: &Option<String>) -> serde_json::Value {
    support::json(text.as_ref().unwrap())
}

#[test]
fn verityledger_events_take_their_neutral_shape() {
    let records = read(fixture("verityledger/basic.jsonl"));
    let kinds =
        [Kind::SessionStart, Kind::ModelCall, Kind::Call, Kind::Note, Kind::Call, Kind::SessionEnd];
    assert_eq!(records.iter().map(|record| record.kind).collect::<Vec<_>>(), kinds);
    let (call, raised) = (&records[2], &records[4]);
    assert_eq!(
        (call.session.as_deref(), call.action.as_deref()),
        (Some("run-1"), Some("book_room"))
    );
    assert_eq!(call.time.unwrap().as_microsecond(), 1_798_880_931_041_109);
    assert_eq!(value(&call.args), json!({"args": ["R-204", 42.0], "urgent": true}));
    assert_eq!((call.status, &value(&call.result)["ref"]), (Some(Status::Ok), &json!("R-204-ok")));
    assert_eq!(call.original, lines("verityledger/basic.jsonl")[2].trim_end().as_bytes());
    assert_eq!(
        (raised.status, raised.error_type.as_deref()),
        (Some(Status::Failed), Some("KeyError"))
    );
    assert_eq!(value(&records[3].args)["reasoning"], "within limits");
}

#[test]
fn proofs_and_receipts_take_their_neutral_shape() {
    let proofs = read(fixture("occ/policy.jsonl"));
    assert_eq!(
        (proofs[0].kind, proofs[0].action.as_deref()),
        (Kind::Note, Some("policy-commitment"))
    );
    assert_eq!(proofs[1].policy.as_deref(), Some("Front desk@131bd04e4eb5"));
    assert_eq!((proofs[1].status, proofs[2].status), (Some(Status::Ok), Some(Status::Refused)));
    assert_eq!(read(fixture("occ/wrap-client.jsonl"))[0].status, Some(Status::Unknown));
    let receipts = read(fixture("toolprint/chain.jsonl"));
    assert_eq!(receipts[1].parent.as_ref(), Some(&receipts[0].id));
    assert_eq!(receipts[1].agent, Some(key(0x41).did()));
    assert_eq!(read(fixture("toolprint/status-error.json"))[0].status, Some(Status::Failed));
}

#[test]
fn ids_survive_growth_and_respelling_but_not_edits() {
    let of = |name| ids(read(fixture(name)));
    let log = of("verityledger/basic.jsonl");
    assert_eq!(of("verityledger/report-valid.json"), log);
    assert_eq!(of("verityledger/undetectable-tail-removed.jsonl"), log[..4]);
    assert_eq!(ids(read(file(reformatted(&text("verityledger/basic.jsonl"))))), log);
    assert_ne!(of("verityledger/tampered-data.jsonl")[2], log[2]);
    assert_eq!(of("occ/respelled.jsonl"), of("occ/awkward.jsonl"));
}

#[test]
fn every_fixture_reads_as_strict_json_with_one_record_for_each_entry() {
    for product in ["verityledger", "occ", "toolprint"] {
        let expected = support::json(&text(&format!("{product}/expected.json")));
        for name in expected["files"].as_object().unwrap().keys() {
            let path = fixture(&format!("{product}/{name}"));
            let records = read(&path);
            assert_eq!(records.len() as u64, check(&path, &[]).entries, "{name}");
            for record in records {
                let texts = [record.args, record.result, record.error, record.details];
                for text in texts.into_iter().flatten() {
                    assert!(
                        serde_json::from_str::<serde_json::Value>(&text).is_ok(),
                        "{name}: {text}"
                    );
                }
            }
        }
    }
    assert_eq!(read(fixture("occ/torn.jsonl"))[5].kind, Kind::Malformed);
}

#[test]
fn exports_verify_and_read_back() {
    let refused = Record {
        id: "r1".into(),
        time: "2026-06-01T12:00:00Z".parse().ok(),
        session: Some("sé".into()),
        agent: Some("bot".into()),
        action: Some("refund".into()),
        policy: Some("refund@14".into()),
        status: Some(Status::Refused),
        args: Some(r#"{"amount":9007199254740993}"#.into()),
        error: Some(r#""over the ceiling""#.into()),
        ..Record::default()
    };
    let note = Record { kind: Kind::Note, ..refused.clone() };
    let mut ledger = VerityLedgerWriter::new(Vec::new());
    let mut proofs = OccWriter::new(Vec::new(), key(0x11));
    assert_eq!([&refused, &note].map(|record| ledger.write(record).unwrap()), [true, true]);
    assert_eq!([&refused, &note].map(|record| proofs.write(record).unwrap()), [true, false]);
    let broken = Record { args: Some("{".into()), ..refused.clone() };
    assert_eq!(ledger.write(&broken).unwrap_err().code(), "usage");

    let (ledger, proofs) = (file(ledger.finish().unwrap()), file(proofs.finish().unwrap()));
    assert_eq!(check(&ledger, &[]).verdict, Verdict::Consistent);
    assert_eq!(check(&proofs, &[OCC_KEY]).verdict, Verdict::Verified);
    let kept = |r: Record| (r.time, r.session, r.agent, r.action, r.policy, r.status, r.error);
    assert_eq!(read(&ledger)[0].args, refused.args);
    assert_eq!(
        [&ledger, &proofs].map(|path| kept(read(path).remove(0))),
        [(); 2].map(|()| kept(refused.clone()))
    );
}

#[test]
fn exported_proofs_hash_values_as_occ_does() {
    let calls = support::json(&text("occ/calls.json"));
    let calls: Vec<_> =
        calls.as_object().unwrap().values().flat_map(|file| file.as_array().unwrap()).collect();
    assert!(calls.len() > 6);
    for call in calls {
        let [args, result] =
            ["input_json", "output_json"].map(|name| call[name].as_str().map(Into::into));
        let mut writer = OccWriter::new(Vec::new(), key(0x11));
        writer.write(&Record { args, result, ..Record::default() }).unwrap();
        let proof = support::json(str::from_utf8(&writer.finish().unwrap()).unwrap());
        for hash in ["inputHash", "outputHash"] {
            assert_eq!(proof["payload"][hash], call[hash], "{call}");
        }
    }
}
