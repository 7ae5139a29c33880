//! Which files are taken for which format, and the limits on what is read.

use std::fs;

use actum_interop::{Format, MAX_DEPTH, MAX_RECORD_BYTES, Options, Trust, Verdict, recognise};

use crate::support::*;

#[test]
fn other_files_are_not_claimed() {
    let others = [
        r#"{"kind":"genesis","prev":null,"seq":0,"version":1}"#,
        r#"{"session_id":"s","event_type":"click","data":{"previous_hash":"0"}}"#,
        r#"{"payloadType":"application/vnd.in-toto+json","payload":"e30=","signatures":[]}"#,
        r#"{"version":1,"note":"occ/proof/1"}"#,
        "plain words\n",
        "\0\u{1}\u{2}",
    ];
    for content in others {
        assert_eq!(recognise(file(content).path()).unwrap(), None, "{content}");
    }
    for name in [
        "occ",
        "occ/policy.md",
        "occ/signer-state.json",
        "occ/calls.json",
        "toolprint/expected.json",
    ] {
        assert_eq!(recognise(&fixture(name)).unwrap(), None, "{name}");
    }
    let repository = tempfile::tempdir().unwrap();
    fs::write(repository.path().join("HEAD"), "ref: refs/heads/main\n").unwrap();
    assert_eq!(recognise(repository.path()).unwrap(), None);
    assert_eq!(recognise(&fixture("absent")).unwrap_err().code(), "unavailable");
}

#[test]
fn a_damaged_or_very_long_first_line_does_not_hide_the_format() {
    for name in ["verityledger/basic.jsonl", "occ/basic.jsonl", "toolprint/chain.jsonl"] {
        let report = check(file(&text(name)[1..]), &[]);
        assert_eq!(outcome(&report), (Verdict::Tampered, Some((0, "malformed"))), "{name}");
    }
    let long = text("verityledger/basic.jsonl").replacen("guest-88", &"x".repeat(200_000), 1);
    assert_eq!(recognise(file(long).path()).unwrap(), Some(Format::VerityLedger));
}

#[test]
fn records_past_a_limit_are_refused() {
    let log = text("verityledger/basic.jsonl");
    let with = |value: String| {
        let log = file(log.replacen("\"On it\"", &value, 1));
        actum_interop::verify(log.path(), &Trust::default(), &Options::default())
    };
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(with(nested(MAX_DEPTH - 2)).unwrap().first_bad, Some(1));
    assert!(with(nested(MAX_DEPTH - 1)).unwrap_err().to_string().contains("512 levels"));
    assert!(with(" ".repeat(MAX_RECORD_BYTES)).unwrap_err().to_string().contains("32 MiB"));
}
