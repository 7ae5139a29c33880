//! The real packages write what we verify, and verify what we write.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use actum_interop::Verdict::{Consistent, Verified};
use actum_interop::toolprint::{self, Checks, Envelope, Plaintext, Receipt};
use actum_interop::{Options, VerityLedgerWriter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, *};
use crate::{tenbri, tenbri_writer};

struct Peers {
    python: PathBuf,
    home: TempDir,
}

impl Peers {
    fn find() -> Option<Self> {
        let Some(python) = std::env::var_os("ACTUM_PEERS_PYTHON") else {
            say_skipped("ACTUM_PEERS_PYTHON does not name a Python with the other products");
            return None;
        };
        Some(Self { python: python.into(), home: tempfile::tempdir().unwrap() })
    }

    fn run(&self, args: &[&str]) -> Value {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers/peers.py");
        let mut command = Command::new(&self.python);
        command
            .arg(script)
            .args(args)
            .current_dir(&self.home)
            .env_clear()
            .env("HOME", self.home.path());
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        support::json(str::from_utf8(&output.stdout).unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }
}

#[test]
fn verityledger_in_both_directions() {
    let Some(peers) = Peers::find() else { return };
    let exported = peers.run(&["write_verityledger", "log.jsonl", "report.json"]);
    let (log, report) =
        (check(peers.path("log.jsonl"), &[]), check(peers.path("report.json"), &[]));
    assert_eq!((outcome(&log), log.entries), ((Consistent, None), 106));
    assert_eq!((outcome(&report), json!(report.entries)), ((Consistent, None), exported));

    let mut writer = VerityLedgerWriter::new(File::create(peers.path("ours.jsonl")).unwrap());
    let sources =
        [peers.path("log.jsonl"), fixture("verityledger/basic.jsonl"), fixture("occ/policy.jsonl")];
    sources.iter().flat_map(read).for_each(|record| assert!(writer.write(&record).unwrap()));
    writer.finish().unwrap();
    let verdicts = peers.run(&["check_verityledger", "ours.jsonl"]);
    assert_eq!(verdicts, json!({"a": true, "é": true, "run-1": true, "default": true}));
}

#[test]
fn occ_proofs_of_random_values_verify() {
    let Some(peers) = Peers::find() else { return };
    let signer = peers.run(&["write_occ", "proof.jsonl", "state"]);
    let options =
        Options { checkpoints: vec![peers.path("state/signer-state.json")], ..Options::default() };
    let report = check_with(peers.path("proof.jsonl"), &[signer.as_str().unwrap()], &options);
    assert_eq!((outcome(&report), report.entries), ((Verified, None), 201));
}

#[test]
fn toolprint_in_both_directions() {
    let Some(peers) = Peers::find() else { return };
    let cases: Vec<[String; 3]> = serde_json::from_value(peers.run(&["write_toolprint"])).unwrap();
    assert_eq!(cases.len(), 200);
    for [receipt, args, envelope] in cases {
        assert_eq!(signed(&Receipt::from_json(receipt).unwrap()).to_json(), envelope);
        let plaintext = Plaintext { args: Some(args), response: Some("null".into()) };
        let checks = Checks { window: None, plaintext, ..Checks::default() };
        toolprint::verify(&Envelope::from_json(envelope).unwrap(), &checks).unwrap();
    }
    assert_eq!(peers.run(&["check_toolprint", &signed(&receipt()).to_json()]), true);
}

#[test]
fn tenbri_streams_verify_with_their_checkpoints() {
    let Some(peers) = Peers::find() else { return };
    let fingerprint = peers.run(&["write_tenbri", "stream", "keys"]);
    let report = check(peers.path("stream"), &[fingerprint.as_str().unwrap()]);
    assert_eq!((outcome(&report), report.entries), ((Verified, None), 1202));
    assert!(report.notes[0].starts_with("checkpoints that match"), "{report}");
}

#[test]
fn tenbri_agrees_on_where_and_why_each_stream_breaks() {
    let Some(peers) = Peers::find() else { return };
    let (cases, fingerprint) = (tenbri::cases(), tenbri_writer::fingerprint());
    let mut args = vec!["check_tenbri", &fingerprint];
    args.extend(cases.iter().map(|(folder, _)| folder.path().to_str().unwrap()));
    let expected: Vec<_> = cases.iter().map(|(_, expected)| expected).collect();
    assert_eq!(peers.run(&args), json!(expected));
}
