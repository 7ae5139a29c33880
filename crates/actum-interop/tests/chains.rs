//! Trust, forks, truncation and edits in the three formats that are single files.

use actum_interop::Verdict::*;
use actum_interop::toolprint::Receipt;
use actum_interop::{Options, Record, Trust, VerityLedgerWriter};

use crate::support::*;

fn ledger(ids: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut writer = VerityLedgerWriter::new(Vec::new());
    for id in ids {
        writer.write(&Record { id: id.to_string(), ..Record::default() }).unwrap();
    }
    let log = String::from_utf8(writer.finish().unwrap()).unwrap();
    log.split_inclusive('\n').map(str::to_owned).collect()
}

fn envelopes(receipts: &[&Receipt]) -> String {
    receipts.iter().map(|receipt| signed(receipt).to_json() + "\n").collect()
}

#[test]
fn only_a_trusted_key_makes_a_file_verified() {
    let key = key(0x11);
    for spelling in [OCC_KEY, &key.did(), &hex::encode(key.public_key())] {
        assert_eq!(outcome(&check(fixture("occ/basic.jsonl"), &[spelling])), (Verified, None));
    }
    let rewritten = check(fixture("occ/undetectable-fresh-key.jsonl"), &[OCC_KEY]);
    assert_eq!(outcome(&rewritten), (WrongKey, Some((0, "untrusted_key"))));
    assert_eq!(check(fixture("verityledger/basic.jsonl"), &[OCC_KEY]).verdict, Consistent);
    assert_eq!(Trust::parse(["nonsense"]).unwrap_err().code(), "usage");
}

#[test]
fn one_trusted_did_may_be_either_party_and_two_must_be_both() {
    let [agent, tool, other] = [0x41, 0x42, 0x43].map(|seed| key(seed).did());
    let verdict = |trusted: &[&str]| check(fixture("toolprint/chain.jsonl"), trusted).verdict;
    assert_eq!([verdict(&[&agent]), verdict(&[&tool]), verdict(&[&tool, &agent])], [Verified; 3]);
    assert_eq!([verdict(&[&other]), verdict(&[&agent, &other])], [WrongKey; 2]);
}

#[test]
fn a_cut_line_is_unfinished_only_at_the_end() {
    assert!(check(fixture("occ/torn.jsonl"), &[OCC_KEY]).trusted);
    assert!(!check(fixture("occ/torn.jsonl"), &[]).trusted);
    let mut log = lines("occ/basic.jsonl");
    log[2] = format!("{}\n", &log[2][..100]);
    assert_eq!(outcome(&check(file(log.concat()), &[])), (Tampered, Some((2, "malformed"))));
}

#[test]
fn occ_signer_state_exposes_a_removed_tail() {
    let options =
        Options { checkpoints: vec![fixture("occ/signer-state.json")], ..Options::default() };
    let against_state = |name| outcome(&check_with(fixture(name), &[OCC_KEY], &options));
    assert_eq!(against_state("occ/basic.jsonl"), (Verified, None));
    assert_eq!(
        against_state("occ/undetectable-tail-removed.jsonl"),
        (Truncated, Some((4, "truncated")))
    );
    let unsigned =
        actum_interop::verify(&fixture("verityledger/basic.jsonl"), &Trust::default(), &options);
    assert_eq!(unsigned.unwrap_err().code(), "usage");
}

#[test]
fn an_occ_file_may_continue_the_one_it_follows() {
    let after = |earlier| {
        let options = Options { continues: Some(fixture(earlier)), ..Options::default() };
        outcome(&check_with(fixture("occ/continued-in-new-file.jsonl"), &[OCC_KEY], &options))
    };
    assert_eq!(after("occ/restart.jsonl"), (Verified, None));
    assert_eq!(after("occ/basic.jsonl"), (Tampered, Some((0, "link"))));
}

#[test]
fn a_fork_is_told_from_an_edit_and_does_not_hide_one() {
    let (ours, theirs) = (ledger(["a", "b", "c"]), ledger(["a", "x", "y"]));
    let raced = [&ours[0], &ours[1], &theirs[1], &ours[2], &theirs[2]].map(String::as_str).concat();
    assert_eq!(outcome(&check(file(&raced), &[])), (Forked, Some((2, "fork"))));
    let edited = check(file(raced.replace(r#""id":"y""#, r#""id":"z""#)), &[]);
    assert_eq!(outcome(&edited), (Tampered, Some((2, "fork"))));
    assert!(edited.to_string().contains("after the fork, entry 4"), "{edited}");
}

#[test]
fn positions_hold_across_chunks() {
    let mut log = ledger(0..9000);
    assert_eq!(outcome(&check(file(log.concat()), &[])), (Consistent, None));
    log.remove(8192);
    let report = check(file(log.concat()), &[]);
    assert_eq!((outcome(&report), report.entries), ((Tampered, Some((8192, "link"))), 8999));
}

#[test]
fn receipts_form_a_chain_once_any_names_a_parent() {
    let (first, stranger) = (receipt(), receipt());
    let [child, twin] = [(); 2].map(|()| Receipt { parent: Some(first.id.clone()), ..receipt() });
    let of = |receipts: &[&Receipt]| outcome(&check(file(envelopes(receipts)), &[]));
    assert_eq!(of(&[&first, &stranger]), (Consistent, None));
    assert_eq!(of(&[&first, &child]), (Consistent, None));
    assert_eq!(of(&[&child, &first]), (Tampered, Some((1, "parent"))));
    assert_eq!(of(&[&first, &child, &child]), (Tampered, Some((2, "parent"))));
    assert_eq!(of(&[&first, &child, &twin]), (Forked, Some((2, "fork"))));
}

#[test]
fn a_report_must_agree_with_its_summary() {
    let valid = text("verityledger/report-valid.json");
    let after = |from, to| outcome(&check(file(valid.replacen(from, to, 1)), &[]));
    assert_eq!(
        after(r#""entry_count": 6"#, r#""entry_count": 7"#),
        (Truncated, Some((6, "summary")))
    );
    assert_eq!(after("run-1", "run-2"), (Tampered, Some((0, "summary"))));
    assert_eq!(after("true", "false"), (Tampered, Some((0, "summary"))));
    assert_eq!(after("]\n}", "], \"entries\": []}"), (Tampered, Some((6, "malformed"))));
    assert_eq!(check(file(&valid[..valid.len() - 200]), &[]).verdict, Tampered);
    // Sorted members put the entries before the summary.
    assert_eq!(outcome(&check(file(json(&valid).to_string()), &[])), (Consistent, None));
}

#[test]
fn no_changed_byte_of_a_signed_file_verifies() {
    let did = key(0x41).did();
    let files =
        [(&lines("occ/basic.jsonl")[0], OCC_KEY), (&lines("toolprint/chain.jsonl")[0], &did)];
    for (line, signer) in files {
        let trust = Trust::parse([signer]).unwrap();
        assert_eq!(check(file(line), &[signer]).verdict, Verified);
        for at in 0..line.len() {
            let mut bytes = line.clone().into_bytes();
            bytes[at] ^= 1;
            let report = actum_interop::verify(file(bytes).path(), &trust, &Options::default());
            assert!(!report.is_ok_and(|report| report.trusted), "byte {at} of {line}");
        }
    }
}
