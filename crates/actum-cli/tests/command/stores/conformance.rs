//! What every store must do.

use std::collections::BTreeSet;
use std::thread;

use actum::{Answer, ApproverKey, Code, Filter, Options, Trust, Verdict};
use serde_json::json;

use super::proxy::{Fault, is_commit};
use super::services::Postgres;
use super::site::{Site, Store, decisions, draft, fails, intent, refund};
use crate::common::{ACTUM, SEGMENT, finish};
use crate::outsiders::{Witness, authority};

macro_rules! cases {
    ($($case:ident,)*) => {
        fn conforms(store: &Store) {
            $(
                println!(stringify!($case));
                $case(&store.site(stringify!($case)));
            )*
        }
    };
}

cases! {
    an_auditor_verifies_what_was_recorded,
    racing_writers_record_each_id_once,
    a_writer_that_is_behind_answers_from_the_real_head,
    an_approval_is_used_once,
    an_erasure_reaches_every_writer,
    an_interrupted_write_is_recorded_once,
    a_cut_stream_is_not_extended,
    a_changed_or_missing_commit_is_named,
    a_copy_resumes_and_verifies,
    cosignatures_and_timestamps_are_kept_and_copied,
    it_works_inside_an_async_runtime,
}

#[test]
fn a_folder_conforms() {
    conforms(&Store::Folder);
}

#[test]
fn a_bucket_conforms() {
    conforms(&Store::bucket());
}

#[test]
fn a_database_conforms() {
    conforms(&Store::Database(Postgres::new()));
}

fn an_auditor_verifies_what_was_recorded(site: &Site) {
    let (a, b) = (site.log("a"), site.log("b"));
    (0..3).for_each(|amount| a.begin(refund(amount)).unwrap().ok("refunded").unwrap());
    let read = serde_json::to_value(decisions(&b)).unwrap();
    assert_eq!((&read[2]["args"]["amount"], &read[2]["subject"]), (&json!(2), &json!("c_81")));

    let (auditor, trust) = (site.auditor("auditor").open().unwrap(), a.fingerprint().unwrap());
    assert_eq!(auditor.verify().unwrap().verdict, Verdict::Untrusted);
    let report = auditor.verify_with(trust.into(), |_, _| {}).unwrap();
    assert_eq!((report.verdict, report.entries), (Verdict::Verified, 7));
    let receipt = auditor.read().unwrap().receipt(&3.into(), &[""; 0]).unwrap().to_string();
    assert!(actum::receipt::verify(receipt.as_bytes(), Some(trust)).0.is_verified());
    fails(auditor.append(refund(9)), Code::NoKey, "signing key");
}

fn racing_writers_record_each_id_once(site: &Site) {
    let write = |machine| {
        let log = site.log(machine);
        let decide = |n: u64| {
            log.append(intent(&format!("{machine}{n}"), machine)).unwrap();
            let ack = log.append(intent(&format!("all{n}"), &format!("c_{n}"))).unwrap();
            let outcome = draft(json!({"kind": "outcome", "intent": ack.id, "status": "ok"}));
            [log.append(outcome).unwrap(), ack]
        };
        (0..10).flat_map(decide).collect::<Vec<_>>()
    };
    let acks = thread::scope(|scope| {
        ["a", "b", "c"].map(|it| scope.spawn(move || write(it))).map(|it| it.join().unwrap())
    });
    let seqs = acks.each_ref().map(|acks| acks.iter().map(|it| it.seq).collect::<Vec<_>>());
    assert!(seqs[0] == seqs[1] && seqs[1] == seqs[2], "{seqs:?}");
    assert_eq!(acks.iter().flatten().filter(|it| !it.duplicate).count(), 20);
    let report = site.log("a").verify().unwrap();
    assert_eq!((report.verdict, report.entries), (Verdict::Verified, 51));
    let ids: BTreeSet<_> = decisions(&site.log("c")).into_iter().map(|it| it.id).collect();
    assert_eq!(ids.len(), 40);
}

fn a_writer_that_is_behind_answers_from_the_real_head(site: &Site) {
    let (a, b) = (site.log("a"), site.log("b"));
    let outcome = |id, status| draft(json!({"kind": "outcome", "intent": id, "status": status}));
    b.append(intent("first", "c_1")).unwrap();

    // What `b` knows would make this "no such intent", which writes nothing.
    a.append(intent("second", "c_1")).unwrap();
    b.append(outcome("second", "ok")).unwrap();
    // And it would have `a` record a second outcome, and `b` use an id again.
    fails(a.append(outcome("second", "failed")), Code::Conflict, "another outcome");
    let third = a.append(intent("third", "c_1")).unwrap();
    fails(b.append(intent("third", "c_2")), Code::Conflict, "used for something else");

    // Entries that were taken back leave nothing behind.
    a.append(intent("fourth", "c_1")).unwrap();
    let acks = b
        .append_all([intent("fifth", "c_1"), outcome("first", "ok"), intent("third", "c_1")])
        .all()
        .unwrap();
    let acks: Vec<_> = acks.iter().map(|it| (it.seq, it.duplicate)).collect();
    assert_eq!(acks, [(6, false), (7, false), (third.seq, true)]);
    assert!(b.verify().unwrap().is_verified());
}

fn an_approval_is_used_once(site: &Site) {
    site.home.write("actum.toml", "[actions.issue_refund]\napproval = { by = ['alice'] }");
    let [a, b, c] = ["a", "b", "c"].map(|machine| site.log(machine));
    let key = ApproverKey::create(&site.home.path("alice")).unwrap();
    a.add_approver("alice", &key.public_key()).unwrap();
    let asked =
        [&b, &c].map(|log| fails(log.append(refund(500)), Code::ApprovalRequired, "approve"));
    assert_eq!(asked[0].request(), asked[1].request());
    let request = a.read().unwrap().request(&asked[0].request().unwrap().into()).unwrap();
    a.answer(&request, Answer::Approved, &key, None).unwrap();

    // Both last saw it pending.
    let mut results = thread::scope(|scope| {
        [&b, &c].map(|log| scope.spawn(|| log.append(refund(500)))).map(|it| it.join().unwrap())
    });
    results.sort_by_key(Result::is_err);
    let [ran, other] = results;
    ran.unwrap();
    assert_ne!(fails(other, Code::ApprovalRequired, "approve").request(), asked[0].request());
    assert!(a.verify().unwrap().is_verified());
}

fn an_erasure_reaches_every_writer(site: &Site) {
    let [a, b, c] = ["a", "b", "c"].map(|machine| site.log(machine));
    a.append(intent("one", "pat")).unwrap();
    b.append(intent("two", "pat")).unwrap();
    b.append(intent("other", "sam")).unwrap();
    c.erase("pat").unwrap();
    fails(a.erase("pat"), Code::NotFound, "already be erased");
    // `b` still remembers the key, and must not use it.
    b.append(intent("three", "pat")).unwrap();
    for log in [&a, &b, &c] {
        let read = serde_json::to_value(decisions(log)).unwrap();
        assert_eq!((&read[0]["values"], &read[1]["values"]), (&json!("erased"), &json!("erased")));
        assert_eq!(
            (&read[2]["args"]["id"], &read[3]["args"]["id"]),
            (&json!("other"), &json!("three"))
        );
    }
}

/// The store fails just before or just after a write lands, and stays away until its writer gives up.
fn an_interrupted_write_is_recorded_once(site: &Site) {
    for (id, lands) in [("before", false), ("after", true)] {
        let line = json!({"kind": "intent", "id": id, "action": "ping"}).to_string();
        let mut failing = site.command("b", ACTUM);
        if let Store::Folder = site.store {
            let fault = if lands { "fdatasync:signal=KILL" } else { "pwrite64:error=EIO" };
            failing = site.command("b", "strace");
            failing.args(["-f", "-o", "/dev/null", "-e", &format!("inject={fault}"), "-P"]);
            failing.arg(site.home.path(SEGMENT)).arg(ACTUM);
        }
        let mut is_away = false;
        site.proxy.rule(move |text| {
            let was_away = std::mem::replace(&mut is_away, true);
            is_away = was_away || is_commit(text);
            is_away.then_some(if lands && !was_away { Fault::After } else { Fault::Before })
        });
        assert_ne!(finish(failing.arg("append"), &line).never_says("s3cr3t").code, 0);
        site.proxy.rule(|_| None);
        let again = finish(site.command("b", ACTUM).args(["append", "--json"]), &line).ok();
        assert_eq!(again.json()["duplicate"], lands, "{id}");
    }
    // A passing fault is not the caller's concern.
    let log = site.log("b");
    for (id, faults) in [("x", [Fault::Before, Fault::After]), ("y", [Fault::After, Fault::Before])]
    {
        let befell = site.proxy.befall(is_commit, &faults);
        assert!(!log.append(intent(id, "c_1")).unwrap().duplicate);
        assert!(befell() || matches!(site.store, Store::Folder));
    }
    assert_eq!(
        decisions(&log).iter().map(|it| &*it.id).collect::<Vec<_>>(),
        ["before", "after", "x", "y"]
    );
    assert!(log.verify().unwrap().is_verified());
}

fn a_cut_stream_is_not_extended(site: &Site) {
    (0..2).for_each(|amount| drop(site.log("a").append(refund(amount)).unwrap()));
    site.rewrite(0, |_| String::new());
    fails(site.log("a").append(refund(3)), Code::RolledBack, "this machine has signed 3");
    site.actum("a", "verify").exits(1).says("missing");
}

fn a_changed_or_missing_commit_is_named(site: &Site) {
    let log = site.log("a");
    (0..5).for_each(|amount| drop(log.append(refund(amount)).unwrap()));
    let (auditor, trust) = (site.auditor("auditor").open().unwrap(), log.fingerprint().unwrap());
    let first_bad = || {
        let report = auditor.verify_with(trust.into(), |_, _| {}).unwrap();
        assert_eq!(
            (report.verdict, log.verify().unwrap().first_bad),
            (Verdict::Tampered, report.first_bad)
        );
        report.first_bad
    };
    site.rewrite(1, |commit| commit.replace("issue_refund", "issue_credit"));
    assert_eq!(first_bad(), Some(4));
    site.rewrite(3, |_| String::new());
    assert!(matches!(first_bad(), Some(2)));
    fails(auditor.read(), Code::Damaged, "entry 2");
    let copy = Options::inside(&site.home.path("copy")).open().unwrap();
    fails(log.copy_to(&copy, Trust::default(), |_, _| {}), Code::Damaged, "entry 2");
}

fn cosignatures_and_timestamps_are_kept_and_copied(site: &Site) {
    let (home, second) = (&site.home, site.store.empty_site("witnessed"));
    let copy = |from: &str, to: &str| site.actum("a", &format!("copy {from} {to}")).ok();
    copy(&site.location, "actum-log-copy");
    let witness = Witness::following(&site.actum("a", "fingerprint --vkey").ok().out, "w.example");
    let url = authority(home, "tsa", "ec -pkeyopt ec_paramgen_curve:P-256", "sha256");
    home.write("policy", witness.alone());
    let trust = site.log("a").fingerprint().unwrap();
    let verify = |it: &str| {
        home.actum(&format!("verify {it} --trust {trust} --policy policy --tsa-cert tsa.pem"))
    };
    verify(&site.location).exits(1).says("quorum");
    for amount in [1, 2] {
        site.log("a").append(refund(amount)).unwrap();
        site.actum("a", &format!("cosign --policy policy --tsa-url {url}")).ok();
        copy(&site.location, "actum-log-copy");
    }
    copy("actum-log-copy", &second.location);
    for place in [&site.location, "actum-log-copy", &second.location] {
        verify(place).ok().says("0 to 2 are witnessed").says("0 to 1 existed by");
    }
}

fn a_copy_resumes_and_verifies(site: &Site) {
    let (log, second) = (site.log("a"), site.store.empty_site("second"));
    let copy = |from: &str, to: &str| {
        site.actum("a", &format!("copy {from} {to} --json")).never_says("s3cr3t")
    };
    log.append(refund(1)).unwrap();
    assert_eq!(copy(&site.location, "folder").ok().json()["added"], 2);
    log.append(refund(2)).unwrap();
    for added in [1, 0] {
        let copied = copy(&site.location, "folder").ok().json();
        assert_eq!((&copied["added"], &copied["entries"]), (&json!(added), &json!(3)));
    }
    // As an interrupted copy leaves it.
    let (segment, whole) =
        ("folder/0000000000000000.jsonl", site.home.read("folder/0000000000000000.jsonl"));
    site.home.write(segment, &whole[..whole.len() - 300]);
    copy(&site.location, "folder").ok();
    assert_eq!(site.home.read(segment), whole);
    site.home.actum(&format!("verify folder --trust {}", log.fingerprint().unwrap())).ok();

    let other = Options::inside(&site.home.path("other")).open().unwrap().init().unwrap();
    copy("folder", "other/actum-log").exits(1).says("holds another stream");
    site.actum("a", &format!("copy folder wrong --trust {other}")).exits(1).says("another key");
    assert!(!site.home.path("wrong").exists());

    // A move: the writer carries on in the new place, and the old one is then behind.
    copy("folder", &second.location).ok();
    let moved =
        Options { location: second.location.clone().into(), ..site.options("a") }.open().unwrap();
    assert_eq!(moved.append(refund(3)).unwrap().seq, 3);
    assert!(moved.verify().unwrap().is_verified());
    assert_eq!(serde_json::to_value(decisions(&moved)).unwrap()[0]["args"]["amount"], 1);
    copy("folder", &second.location).exits(1).says("entries that the source lacks");
    fails(site.log("a").append(refund(4)), Code::RolledBack, "this machine has signed 4");
}

fn it_works_inside_an_async_runtime(site: &Site) {
    let log = site.log("b");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move {
        (0..40)
            .for_each(|n| drop(log.append(intent(&format!("i{n}"), &format!("c_{n}"))).unwrap()));
        log.query(&Filter::default()).unwrap().count()
    });
    assert_eq!(runtime.block_on(task).unwrap(), 40);
}
