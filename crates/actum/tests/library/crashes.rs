//! Unfinished writes, rolled-back and forged tails, outages, and recovery.

use std::fs;

use actum::core::verify::Fault;
use actum::draft::Handling;
use actum::{Code, Options, Status, Verdict};

use crate::common::{Bench, Files, decisions, fails, files, refund, restore};

/// A stream, its keys and its length before one last commit, and the stream after it.
fn before_and_after() -> (Bench, Files, usize, Vec<u8>) {
    let bench = Bench::with_refunds(1);
    let (keys, before) = (files(&bench.path("keys")), bench.bytes().len());
    bench.append_all([refund(5).into(), refund(6).into()]).all().unwrap();
    let after = bench.bytes();
    (bench, keys, before, after)
}

fn assert_set_aside(bench: &Bench, torn: &[u8]) {
    let report = bench.verify().unwrap();
    assert_eq!((report.verdict, report.entries), (Verdict::Unfinished, 3), "{report}");
    bench.reopen().append(refund(7)).unwrap();
    let report = bench.verify().unwrap();
    assert_eq!((report.verdict, report.entries, report.recoveries), (Verdict::Verified, 5, 1));
    let [(_, kept)] = &files(&bench.path("actum-log/unfinished"))[..] else { panic!() };
    assert_eq!(kept, torn);
    fs::remove_dir_all(bench.path("actum-log/unfinished")).unwrap();
}

#[test]
fn a_commit_cut_at_any_byte_is_set_aside_and_recorded() {
    let (bench, keys, before, after) = before_and_after();
    let trust = bench.fingerprint().unwrap();
    for cut in before + 1..after.len() {
        let report = crate::tampering::verify(&after[..cut], trust);
        assert_eq!(
            (report.verdict, report.unfinished_bytes),
            (Verdict::Unfinished, (cut - before) as u64),
            "cut at {cut}"
        );
        // Writing is slower, so it is tried around each line's end and at a sample of other bytes.
        if cut % 37 == 0 || after[cut - 1..=cut].contains(&b'\n') {
            restore(&bench.path("keys"), &keys);
            fs::write(bench.segment(), &after[..cut]).unwrap();
            assert_set_aside(&bench, &after[before..cut]);
        }
    }
}

#[test]
fn sectors_of_the_last_commit_that_a_power_cut_lost_are_not_tampering() {
    let (bench, keys, before, after) = before_and_after();
    for sector in before / 512..after.len().div_ceil(512) {
        let mut holed = after.clone();
        holed[before.max(sector * 512)..after.len().min(sector * 512 + 512)].fill(0);
        restore(&bench.path("keys"), &keys);
        fs::write(bench.segment(), &holed).unwrap();
        assert_set_aside(&bench, &holed[before..]);
    }
    let mut holed = after;
    holed[before - 300..before - 250].fill(0);
    assert_eq!(
        crate::tampering::verify(&holed, bench.fingerprint().unwrap()).verdict,
        Verdict::Tampered
    );
}

#[test]
fn a_writer_never_seals_a_history_that_was_cut_short() {
    let (bench, _, before, after) = before_and_after();
    for cut in [before, after.len() - 1] {
        fs::write(bench.segment(), &after[..cut]).unwrap();
        for log in [bench.log.clone(), bench.reopen()] {
            fails(log.append(refund(1)), Code::RolledBack, "has signed 5");
        }
        assert_eq!(bench.bytes(), after[..cut]);
        let report = bench.verify().unwrap();
        assert_eq!((report.first_bad, report.problem.unwrap().fault), (Some(3), Fault::Truncated));
    }
    fs::write(bench.segment(), &after).unwrap();
    bench.append(refund(1)).unwrap();
}

#[test]
fn cutting_back_to_where_an_idle_writer_left_off_does_not_fool_it() {
    let bench = Bench::with_refunds(1);
    let before = bench.bytes();
    bench.reopen().append(refund(2)).unwrap();
    fs::write(bench.segment(), before).unwrap();
    fails(bench.append(refund(3)), Code::RolledBack, "has signed 4");
}

#[test]
fn lines_appended_without_the_key_are_never_sealed() {
    let bench = Bench::with_refunds(1);
    let mut forger = crate::forging::Forger::new(&bench);
    let kind = forger.entries[1].0.kind.clone();
    forger.add(1, kind);
    let (before, mut forged) = (bench.bytes().len(), forger.extended());
    let signature = forged.len() - 40;
    forged[signature] = if forged[signature] == b'A' { b'B' } else { b'A' };
    fs::write(bench.segment(), &forged).unwrap();
    fails(bench.append(refund(2)), Code::Damaged, "did not seal");
    assert_eq!(bench.bytes(), forged);

    let unsealed = &forged[..=forged[..signature].iter().rposition(|byte| *byte == b'\n').unwrap()];
    fs::write(bench.segment(), unsealed).unwrap();
    assert_set_aside(&bench, &unsealed[before..]);
}

#[test]
fn a_stream_that_is_replaced_stripped_converted_or_empty_never_verifies() {
    let bench = Bench::with_refunds(2);
    let text = String::from_utf8(bench.bytes()).unwrap();
    let verdict_on = |bytes: &[u8]| {
        fs::write(bench.segment(), bytes).unwrap();
        let report = bench.verify().unwrap();
        assert_eq!(report.verdict, Verdict::Tampered, "{report}");
        assert!(bench.append(refund(1)).is_err());
        report.to_string()
    };
    let elsewhere = Options { location: bench.path("other"), ..Options::inside(bench.dir.path()) };
    elsewhere.open().unwrap().append(refund(1)).unwrap();
    assert!(
        verdict_on(&fs::read(bench.path("other/0000000000000000.jsonl")).unwrap())
            .contains("another key")
    );
    fails(bench.fingerprint(), Code::RolledBack, "keeps stream");
    let stripped: String =
        text.split_inclusive('\n').filter(|line| !line.contains(r#""seal""#)).collect();
    verdict_on(stripped.as_bytes());
    assert!(verdict_on(text.replace('\n', "\r\n").as_bytes()).contains("line ends were converted"));
    assert!(verdict_on(format!("\u{feff}{text}").as_bytes()).contains("byte-order mark"));
    assert!(verdict_on(b"").contains("gone"));
    assert_eq!(bench.auditor().verify().unwrap().problem.unwrap().fault, Fault::Empty);

    fs::write(bench.segment(), &text).unwrap();
    fs::write(bench.path("actum-log/extra.jsonl"), "{}\n").unwrap();
    assert!(bench.verify().unwrap().to_string().contains("not a segment"));
}

#[test]
fn a_newer_format_is_not_called_tampering_if_the_root_key_announced_it() {
    let bench = Bench::with_refunds(1);
    let (text, fingerprint) =
        (String::from_utf8(bench.bytes()).unwrap(), bench.fingerprint().unwrap());
    let prev = actum::core::tree::leaf_hash(text.lines().last().unwrap().as_bytes());
    let start = format!(r#"{{"format":2,"kind":"upgrade","prev":"{prev}","seq":3"#);
    for (role, verdict, code) in [
        ("signing-", Verdict::Tampered, Code::Damaged),
        ("root-", Verdict::Unchecked, Code::NewerFormat),
    ] {
        let statement = format!("actum key entry\n{fingerprint}\n{start}}}\n");
        let sig = crate::forging::sign(&crate::forging::stolen_key(&bench, role), &statement);
        fs::write(bench.segment(), format!("{text}{start},\"sig\":\"{sig}\"}}\n")).unwrap();
        assert_eq!(bench.verify().unwrap().verdict, verdict);
        fails(bench.append(refund(1)), code, "entry 3");
    }
}

#[test]
fn recovery_keeps_the_damaged_stream_and_its_successor_names_it() {
    let bench = Bench::with_refunds(2);
    let old = bench.fingerprint().unwrap();
    assert!(bench.recover().unwrap().is_none());
    let damaged =
        String::from_utf8(bench.bytes()).unwrap().replacen("issue_refund", "issue_credit", 1);
    fs::write(bench.segment(), &damaged).unwrap();
    fails(bench.reopen().append(refund(1)), Code::Damaged, "actum recover");

    let recovered = bench.reopen().recover().unwrap().unwrap();
    assert_eq!(
        fs::read_to_string(recovered.moved_to.join("0000000000000000.jsonl")).unwrap(),
        damaged
    );
    bench.append(refund(1)).unwrap();
    let report = bench.verify().unwrap();
    assert_eq!(
        (report.verdict, report.fingerprint),
        (Verdict::Verified, Some(recovered.fingerprint))
    );
    let named = report.predecessor.unwrap();
    assert_eq!((named.fingerprint, named.size), (Some(old), Some(5)));
    assert!(named.reason.contains("entry 1"), "{}", named.reason);
}

#[test]
fn a_new_stream_names_the_one_that_vanished_from_its_place() {
    let bench = Bench::with_refunds(1);
    let old = bench.fingerprint().unwrap();
    fs::remove_dir_all(bench.path("actum-log")).unwrap();
    assert_eq!(bench.verify().unwrap().verdict, Verdict::Tampered);
    bench.append(refund(2)).unwrap();
    let report = bench.verify().unwrap();
    assert!(
        report.is_verified() && report.to_string().contains(&format!("{old}: it vanished")),
        "{report}"
    );
}

/// An outcome once named its intent by number alone, and so could end a successor's decision.
#[test]
fn a_call_begun_in_a_stream_that_was_replaced_ends_nothing_in_the_new_one() {
    let bench = Bench::new();
    let running = bench.begin(refund(1)).unwrap();
    fs::remove_dir_all(bench.path("actum-log")).unwrap();
    bench.reopen().append(refund(2)).unwrap();
    fails(running.ok("refunded"), Code::NotFound, "no intent");
    assert_eq!(decisions(&bench)[0].status, Status::Open);
}

#[test]
fn nothing_is_written_without_the_signing_key() {
    let bench = Bench::with_refunds(1);
    let before = bench.bytes();
    fails(bench.auditor().append(refund(1)), Code::NoKey, "signing key");
    assert_eq!(bench.auditor().verify().unwrap().verdict, Verdict::Untrusted);
    let is_key = |path: &std::path::PathBuf| path.to_string_lossy().contains("signing-");
    fs::remove_file(files(&bench.path("keys")).into_iter().map(|it| it.0).find(is_key).unwrap())
        .unwrap();
    fails(bench.reopen().append(refund(1)), Code::NoKey, "actum keys rotate");
    assert_eq!(bench.bytes(), before);
    bench.reopen().rotate_signing_key().unwrap();
    bench.append(refund(1)).unwrap();
    assert!(bench.verify().unwrap().is_verified());
}

#[test]
fn keys_are_never_made_inside_the_stream() {
    let bench = Bench::new();
    let options =
        Options { keys: Some(bench.path("actum-log/keys")), ..Options::inside(bench.dir.path()) };
    fails(options.open().unwrap().init(), Code::BadInput, "inside the stream");
}

/// Makes the stream unwritable, even for root, until the result is called.
fn outage(bench: &Bench) -> impl FnOnce() {
    let lock = bench.path("actum-log/lock");
    fs::remove_file(&lock).and_then(|()| fs::create_dir(&lock)).unwrap();
    move || fs::remove_dir(lock).unwrap()
}

#[test]
fn an_outcome_that_cannot_be_written_is_kept_and_intents_fail_meanwhile() {
    let bench = Bench::new();
    let running = bench.begin(refund(1)).unwrap();
    let mend = outage(&bench);
    fails(running.ok("refunded"), Code::Unavailable, "being retried");
    fails(bench.begin(refund(2)), Code::Unavailable, "cannot write");
    assert!(bench.flush().is_err());
    mend();
    bench.append(refund(3)).unwrap();
    let [first, next] = &decisions(&bench)[..] else { panic!() };
    assert_eq!(
        (first.status, &first.result, first.outcome, next.seq),
        (Status::Ok, &"refunded".into(), Some(2), 3)
    );
}

#[test]
fn running_unrecorded_obeys_the_rules_and_leaves_a_gap_that_outlives_the_process() {
    let bench = Bench::with_refunds(1);
    fs::write(bench.path("actum.toml"), "[actions.issue_refund]\nrequire = ['args.amount < 100']")
        .unwrap();
    let handling = Handling { run_unrecorded: Some(true), ..Handling::default() };
    let log = Options { handling, ..Options::inside(bench.dir.path()) }.open().unwrap();
    let mend = outage(&bench);
    for amount in 1..=3 {
        let running = log.begin(refund(amount)).unwrap();
        assert!(running.intent().is_none());
        running.ok(()).unwrap();
    }
    fails(log.begin(refund(500)), Code::Unavailable, "cannot write");
    drop(log);
    mend();
    for _ in 0..2 {
        bench.reopen().append(refund(4)).unwrap();
    }
    let report = bench.verify().unwrap();
    assert_eq!((report.verdict, report.unrecorded_calls), (Verdict::Verified, 3));
}

#[test]
fn a_crash_at_a_change_of_segment_neither_restarts_nor_breaks_the_chain() {
    let bench = Bench::new();
    let large = actum::Intent::new("upload").arg("file", "x".repeat(15 << 20));
    while fs::metadata(bench.segment()).map_or(0, |it| it.len()) < 256 << 20 {
        bench.append(large.clone()).unwrap();
    }
    let length = fs::metadata(bench.segment()).unwrap().len();
    let next = bench.path(&format!("actum-log/{length:016}.jsonl"));
    let keys = files(&bench.path("keys"));
    let first = bench.append(refund(1)).unwrap().seq;
    let commit = fs::read(&next).unwrap();
    // The new segment was created and not written to; or it was written to in part.
    for (kept, recoveries) in [(0, 0), (100, 1)] {
        restore(&bench.path("keys"), &keys);
        fs::write(&next, &commit[..kept]).unwrap();
        assert_eq!(bench.reopen().append(refund(2)).unwrap().seq, first + recoveries);
    }
    let report = bench.verify().unwrap();
    assert_eq!((report.verdict, report.entries), (Verdict::Verified, first + 2));
    fs::remove_file(&next).unwrap();
    fails(bench.reopen().append(refund(3)), Code::RolledBack, "has signed");
}
