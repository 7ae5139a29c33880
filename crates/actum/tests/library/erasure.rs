//! Forgetting a subject or a month leaves the stream whole and the keys really gone.

use actum::{Code, Hidden, KeySelection, Log, Options, Status, Value, receipt};

use crate::common::{Bench, any_file_holds, decisions, fails, files, refund};

const NAME: &str = "pat-the-customer";

/// The secret on the line of the value keys that has `words`.
fn secret_on_line(bench: &Bench, words: &str) -> String {
    let (_, bytes) =
        files(&bench.path("keys")).into_iter().find(|(path, _)| path.ends_with("values")).unwrap();
    let line = String::from_utf8(bytes)
        .unwrap()
        .lines()
        .find(|line| line.contains(words))
        .unwrap()
        .to_owned();
    Value::parse(&line).unwrap().get("secret").unwrap().as_str().unwrap().into()
}

#[test]
fn an_erased_subject_is_in_no_file_and_the_evidence_still_verifies() {
    let bench = Bench::new();
    bench.begin(refund(1).subject(NAME)).unwrap().ok("done").unwrap();
    bench.append_all((0..1500).map(|n| refund(n).subject(format!("c{n}")).into())).all().unwrap();
    let running = bench.begin(refund(2).subject(NAME)).unwrap();
    let receipt = bench.read().unwrap().receipt(&1.into(), &["args.amount"]).unwrap().to_string();
    let name_hash = actum::core::Hash::of(&[b"name\n", NAME.as_bytes()]).0[..8].to_vec();
    let traces = [NAME.into(), secret_on_line(&bench, NAME).into_bytes(), name_hash];
    assert!(traces.iter().all(|trace| any_file_holds(bench.dir.path(), trace)));

    fails(bench.reopen().erase("Pat-the-customer"), Code::NotFound, "no subject");
    bench.reopen().erase(NAME).unwrap();
    running.ok("late result").unwrap();
    assert!(traces.iter().all(|trace| !any_file_holds(bench.dir.path(), trace)));
    fails(bench.erase(NAME), Code::NotFound, "already be erased");

    for log in [bench.log.clone(), bench.auditor()] {
        let all = decisions(&log);
        for erased in [&all[0], &all[1501]] {
            assert_eq!(
                (erased.values, erased.status, &erased.subject, &erased.target),
                (Some(Hidden::Erased), Status::Ok, &None, &None)
            );
            assert_eq!((&erased.args, &erased.result), (&Value::Null, &Value::Null));
        }
    }
    assert_eq!(decisions(&bench)[7].subject.as_deref(), Some("c6"));
    assert!(bench.verify().unwrap().is_verified());
    assert!(receipt::verify(receipt.as_bytes(), bench.fingerprint().ok()).0.is_verified());
    fails(bench.read().unwrap().receipt(&1.into(), &["args.amount"]), Code::NoKey, "erased");

    let again = bench.append(refund(3).subject(NAME)).unwrap();
    let again = bench.read().unwrap().decision(&again.seq.into()).unwrap();
    assert!(again.values.is_none() && again.subject_handle != decisions(&bench)[0].subject_handle);
}

#[test]
fn neither_a_crash_nor_a_backup_undoes_an_erasure() {
    let bench = Bench::new();
    bench.append(refund(1).subject(NAME)).unwrap();
    bench.export_keys(KeySelection::Everything, &bench.path("backup")).unwrap();
    let (keys, before) = (bench.path("keys"), files(&bench.path("keys")));
    bench.erase(NAME).unwrap();
    bench.import_keys(&bench.path("backup")).unwrap();
    assert!(!any_file_holds(&keys, NAME.as_bytes()));

    // As if the process had died between recording the erasure and destroying the keys.
    crate::common::restore(&keys, &before);
    assert_eq!(decisions(&bench)[0].values, Some(Hidden::Erased));
    bench.reopen().append(refund(2)).unwrap();
    assert!(!any_file_holds(&keys, NAME.as_bytes()));
}

#[test]
fn a_hold_blocks_erasure_until_it_is_released() {
    let bench = Bench::with_refunds(1);
    bench.append(refund(1).subject(NAME)).unwrap();
    let hold = bench.hold(Some(NAME), Some("case 12")).unwrap();
    fails(bench.reopen().erase(NAME), Code::Held, "hold 4");
    fails(bench.erase_before(jiff::Timestamp::now().into()), Code::Held, "hold 4");
    let everyone = bench.hold(None, None).unwrap();
    fails(bench.erase("c_81"), Code::Held, "hold 5");
    bench.release(&everyone.seq.into()).unwrap();
    bench.erase("c_81").unwrap();
    assert_eq!(bench.read().unwrap().holds().unwrap()[0].fields[0].1, "case 12".into());
    bench.release(&hold.seq.into()).unwrap();
    fails(bench.release(&hold.seq.into()), Code::NotFound, "not in force");
    bench.erase(NAME).unwrap();
}

#[test]
fn what_happens_inside_a_decision_is_erased_with_its_subject() {
    let bench = Bench::new();
    let outer = bench.append(refund(1).subject(NAME)).unwrap();
    let inside = actum::Scope { parent: Some(outer.name()), ..Default::default() };
    let inner = || {
        actum::Intent::new("mail")
            .id("m")
            .target("pat@example.org")
            .arg("text", "hi")
            .within(&inside)
    };
    bench.append(inner()).unwrap();
    assert!(bench.append(inner()).unwrap().duplicate);
    assert_eq!(decisions(&bench)[1].target.as_deref(), Some("pat@example.org"));
    bench.erase(NAME).unwrap();
    assert_eq!(decisions(&bench)[1].values, Some(Hidden::Erased));
    assert!(!any_file_holds(bench.dir.path(), b"pat@example.org"));
}

#[test]
fn erasures_and_holds_reach_a_stream_that_recovery_retired() {
    let bench = Bench::with_refunds(1);
    bench.append(refund(1).subject(NAME)).unwrap();
    bench.hold(Some("c_81"), None).unwrap();
    let damaged =
        String::from_utf8(bench.bytes()).unwrap().replacen("issue_refund", "issue_credit", 1);
    std::fs::write(bench.segment(), damaged).unwrap();
    bench.reopen().recover().unwrap().unwrap();
    bench.append(refund(2)).unwrap();
    fails(bench.erase("c_81"), Code::Held, "hold 1");
    bench.erase(NAME).unwrap();
    assert!(!any_file_holds(bench.dir.path(), NAME.as_bytes()));
}

/// The same stream, written in the middle of this month of 2020.
fn in_month<const MONTH: i8>(bench: &Bench) -> Log {
    let clock =
        |_: &str| jiff::civil::date(2020, MONTH, 15).in_tz("UTC").unwrap().timestamp().into();
    Options { clock, ..Options::inside(bench.dir.path()) }.open().unwrap()
}

fn erased(bench: &Bench) -> Vec<bool> {
    let is_erased =
        |it: &actum::Decision| it.values.inspect(|why| assert_eq!(*why, Hidden::Erased));
    decisions(bench).iter().map(|it| is_erased(it).is_some()).collect()
}

#[test]
fn erasing_before_a_date_destroys_the_keys_of_whole_months_only() {
    let bench = Bench::new();
    in_month::<1>(&bench).append(refund(1)).unwrap();
    let january = secret_on_line(&bench, "month");
    in_month::<2>(&bench).append(refund(2)).unwrap();
    let late_february = "2020-02-28T00:00:00Z".parse::<jiff::Timestamp>().unwrap().into();
    let (_, kept) = bench.erase_before(late_february).unwrap();
    assert_eq!(kept.to_string(), "2020-02-01T00:00:00.000000Z");
    assert_eq!(erased(&bench), [true, false]);
    assert!(!any_file_holds(bench.dir.path(), january.as_bytes()));

    // A clock that steps back into January gets a new key, which a replay must not destroy.
    in_month::<1>(&bench).append(refund(3)).unwrap();
    bench.reopen().append(refund(4)).unwrap();
    assert_eq!(erased(&bench), [true, false, false, false]);
    assert!(bench.verify().unwrap().is_verified());
}

#[test]
fn retention_expires_months_as_they_age_unless_a_hold_forbids_it() {
    let bench = Bench::new();
    std::fs::write(bench.path("actum.toml"), "retention_months = 1").unwrap();
    in_month::<1>(&bench).append(refund(1)).unwrap();
    in_month::<2>(&bench).append(refund(2)).unwrap();
    assert_eq!(erased(&bench), [false, false]);
    in_month::<3>(&bench).append(refund(3)).unwrap();
    assert_eq!(erased(&bench), [true, false, false]);
    let hold = bench.hold(Some("c_81"), None).unwrap();
    in_month::<4>(&bench).append(refund(4)).unwrap();
    assert_eq!(erased(&bench), [true, false, false, false]);
    bench.release(&hold.name()).unwrap();
    assert!(in_month::<4>(&bench).apply_retention().unwrap().is_some());
    assert!(in_month::<4>(&bench).apply_retention().unwrap().is_none());
    assert_eq!(erased(&bench), [true, true, false, false]);
}
