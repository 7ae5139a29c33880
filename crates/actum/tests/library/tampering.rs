//! No change to a stream or a receipt verifies, and each is blamed on the right entry.

use actum::core::verify::{Blocks, Verifier};
use actum::{Fingerprint, Intent, Outcome, Report, Status, Verdict, receipt};

use crate::common::{Bench, decisions, refund};

pub fn verify(bytes: &[u8], trust: Fingerprint) -> Report {
    let mut verifier = Verifier::new(trust.into());
    verifier.check_all(&mut Blocks::new(bytes)).unwrap();
    verifier.report()
}

/// Every way of changing, adding or removing one byte at `at` that these tests try.
fn edits(bytes: &[u8], at: usize) -> Vec<Vec<u8>> {
    let spliced =
        |removed: usize, added: &[u8]| [&bytes[..at], added, &bytes[at + removed..]].concat();
    let changed =
        [bytes[at] ^ 1, bytes[at] ^ 0x20, b'\n', b' '].into_iter().filter(|it| *it != bytes[at]);
    let added = [b' ', b'\n', b'0'].map(|byte| spliced(0, &[byte]));
    changed.map(|byte| spliced(1, &[byte])).chain(added).chain([spliced(1, &[])]).collect()
}

/// The entry that each byte belongs to. A body or a seal belongs to the entry before it.
fn owners(bytes: &[u8]) -> Vec<u64> {
    let (mut owners, mut seq) = (Vec::new(), 0);
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        seq = serde_json::from_slice::<serde_json::Value>(line).unwrap()["seq"]
            .as_u64()
            .unwrap_or(seq);
        owners.extend(std::iter::repeat_n(seq, line.len()));
    }
    owners
}

#[test]
fn no_change_of_one_byte_in_a_stream_verifies_and_each_names_its_entry() {
    let bench = Bench::with_refunds(1);
    let batch = [
        Intent::new("ping").id("p").into(),
        refund(2).into(),
        Outcome::new("p", Status::Ok).into(),
    ];
    bench.append_all(batch).all().unwrap();
    let (bytes, trust) = (bench.bytes(), bench.fingerprint().unwrap());
    assert_eq!(verify(&bytes, trust).verdict, Verdict::Verified);
    assert_eq!(decisions(&bench).len(), 3);
    let owners = owners(&bytes);
    for at in 0..bytes.len() {
        for edited in edits(&bytes, at) {
            let report = verify(&edited, trust);
            if edited == bytes[..bytes.len() - 1] {
                assert_eq!((report.verdict, report.entries), (Verdict::Unfinished, 3));
                continue;
            }
            assert_eq!(report.verdict, Verdict::Tampered, "byte {at}: {report}");
            // A bad signature casts doubt on its whole commit.
            if owners[at] == 5 && report.to_string().contains("entries 3 to 5") {
                continue;
            }
            // A newline that is added at the edge of a line lies between two entries.
            let at_edge = edited.len() > bytes.len() || edited[at] == b'\n';
            let near = |by: usize| {
                owners[at.saturating_sub(by)..]
                    .iter()
                    .take(2 * by + 1)
                    .any(|it| Some(*it) == report.first_bad)
            };
            let after = at_edge
                && report.first_bad == Some(owners[at] + 1)
                && (bytes[at] == b'\n' || bytes[at.saturating_sub(3)..=at].contains(&b'\n'));
            assert!(
                near(usize::from(at_edge)) || after,
                "byte {at} of entry {}: {report}",
                owners[at]
            );
            assert!(report.entries <= report.first_bad.unwrap(), "byte {at}: {report}");
        }
    }
    for byte in 0..=255 {
        assert_ne!(verify(&[&bytes[..], &[byte]].concat(), trust).verdict, Verdict::Verified);
    }
}

#[test]
fn no_change_of_one_byte_in_a_receipt_verifies() {
    let bench = Bench::with_refunds(2);
    let trust = bench.fingerprint().ok();
    let bytes = bench
        .read()
        .unwrap()
        .receipt(&3.into(), &["args.amount"])
        .unwrap()
        .to_string()
        .into_bytes();
    assert_eq!(receipt::verify(&bytes, trust).0.verdict, Verdict::Verified);
    for at in 0..bytes.len() {
        for edited in edits(&bytes, at) {
            let (report, decision) = receipt::verify(&edited, trust);
            assert!(receipt::looks_like(&edited));
            assert_eq!(report.verdict, Verdict::Tampered, "byte {at}: {report}");
            assert!(decision.is_none());
        }
    }
    let text = String::from_utf8(bytes).unwrap();
    for (from, to, seq) in [
        ("issue_refund", "issue_refunD", 3),
        (r#""value":1}"#, r#""value":9}"#, 3),
        (r#""ok""#, r#""oK""#, 4),
    ] {
        assert_eq!(
            receipt::verify(text.replace(from, to).as_bytes(), trust).0.first_bad,
            Some(seq),
            "{from}"
        );
    }
    let (report, _) = receipt::verify(format!("{text}\r\n").as_bytes(), trust);
    assert!(report.to_string().contains("line ends"), "{report}");
}
