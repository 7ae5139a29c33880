//! What each filter means, and what is said when an answer cannot be whole.

use std::fs;
use std::sync::Arc;

use actum::draft::What;
use actum::query::{By, Item, Stats, Summary, period};
use actum::{
    Answer, ApproverKey, Code, Draft, Filter, Hidden, Intent, Options, Scope, Search, Status, Value,
};
use serde_json::json;

use crate::common::{Bench, fails, files, refund, restore};

fn filter(json: serde_json::Value) -> Filter {
    serde_json::from_value(json).unwrap()
}

/// The amounts of the decisions that match.
fn amounts(search: &Search, json: serde_json::Value) -> (Vec<String>, Summary) {
    let mut found = search.query(&filter(json)).unwrap();
    let amount =
        |it: actum::Decision| it.args.get("amount").cloned().unwrap_or_default().to_string();
    (found.by_ref().map(Result::unwrap).map(amount).collect(), found.summary().clone())
}

#[test]
fn one_question_joins_the_policy_the_outcome_the_values_and_the_approver() {
    let bench = Bench::new();
    let rule = "[actions.issue_refund]\napproval = { when = 'args.amount > 500' }";
    fs::write(bench.path("actum.toml"), rule).unwrap();
    let key = ApproverKey::create(&bench.path("alice")).unwrap();
    bench.add_approver("alice", &key.public_key()).unwrap();
    bench.begin(refund(50)).unwrap().ok("refunded").unwrap();
    bench.begin(refund(150)).unwrap().failed("declined").unwrap();
    bench.begin(refund(200).policy("refund@15").input("order", "7", 1)).unwrap().ok(2).unwrap();
    let request = fails(bench.begin(refund(900)), Code::ApprovalRequired, "approve");
    let pending = bench.read().unwrap().request(&request.request().unwrap().into()).unwrap();
    let (request, sig) =
        (pending.call.seq.into(), key.sign(&pending.statement("alice", Answer::Approved)).unwrap());
    bench
        .append(What::Approval {
            request,
            by: "alice".into(),
            answer: Answer::Approved,
            sig,
            reason: None,
        })
        .unwrap();
    bench.begin(refund(900)).unwrap().ok("refunded").unwrap();
    bench.append(Intent::new("issue*note").arg("other", 1)).unwrap();

    let indexed = Options { index_block: 2, ..bench.options().clone() }.open().unwrap();
    for (asked, expected) in [
        (json!({"policy": "refund@14", "status": "ok", "where": "args.amount > 100"}), "900"),
        (json!({"policy": "refund"}), "50 150 200 900"),
        (json!({"policy": "refund@1"}), ""),
        (json!({"policy": "*@15"}), "200"),
        (json!({"approver": "alice"}), "900"),
        (json!({"approver": "bob"}), ""),
        (json!({"input": "order"}), "200"),
        (json!({"input": "order@8"}), ""),
        (json!({"target": "stripe:*", "limit": 2, "newest_first": true}), "900 200"),
        (json!({"action": "issue*"}), "50 150 200 900 null"),
        (json!({"action": "issue\\*note"}), "null"),
        (json!({"action": "i*s*u*d", "subject": "c_*", "status": "failed"}), "150"),
        (json!({"action": "Issue_refund"}), ""),
        (json!({"since": "1h", "until": "today", "status": "open"}), "null"),
        (json!({"until": "yesterday"}), ""),
        (json!({"where": "result == 'refunded' && 'alice' in approvers"}), "900"),
        (json!({"where": "error.contains('decl') && duration_ms >= 0"}), "150"),
        (json!({"where": "inputs.order.version == '7' && subject == 'c_81'"}), "200"),
        (json!({"where": "args.size() == 1"}), "null"),
        (json!({"where": "args['amount'] < 100 && target.startsWith('stripe')"}), "50"),
        (json!({"where": "!has(args.amount)"}), "null"),
    ] {
        for search in [bench.search(), indexed.search()] {
            let (found, summary) = amounts(&search, asked.clone());
            assert_eq!((found.join(" ").as_str(), summary.unjudged), (expected, 0), "{asked}");
        }
    }
    fails(bench.query(&filter(json!({"where": "amount > 1"}))), Code::BadInput, "not one of args");
    fails(bench.query(&filter(json!({"where": "args.amount >"}))), Code::BadInput, "not valid CEL");
    fails(bench.query(&filter(json!({"since": "1h", "until": "2h"}))), Code::BadInput, "later");
    assert!(serde_json::from_value::<Filter>(json!({"acton": "pay"})).is_err());
}

#[test]
fn times_are_read_as_people_type_them() {
    let read = |text| period(text).map(|it| format!("{:.16} {:.16}", it.start, it.end)).unwrap();
    assert_eq!(read("2027-02-28"), "2027-02-28T00:00 2027-03-01T00:00");
    assert_eq!(read(" 2026-12 "), "2026-12-01T00:00 2027-01-01T00:00");
    assert_eq!(read("2026"), "2026-01-01T00:00 2027-01-01T00:00");
    for text in [
        "2027-01-31T11:30:00+02:00",
        "2027-01-31 09:30",
        "2027-01-31 09:30:00 UTC",
        "2027-01-31T09:30:00Z",
    ] {
        assert_eq!(read(text), "2027-01-31T09:30 2027-01-31T09:30", "{text}");
    }
    for (text, minutes) in
        [("2h", 120), ("90m", 90), ("2 hours ago", 120), ("7D", 10_080), ("1w", 10_080)]
    {
        let (then, now) = (period(text).unwrap().start, period("now").unwrap().start);
        assert_eq!((now.micros() - then.micros()) / 60_000_000, minutes, "{text}");
    }
    for text in ["2027-02-30", "01/02/2027", "soon", "12"] {
        fails(period(text), Code::BadInput, "is not a time");
    }
}

#[test]
fn what_cannot_be_judged_is_counted_and_an_unknown_subject_is_named() {
    let bench = Bench::with_refunds(3);
    bench.append(refund(7).subject("c_99")).unwrap();
    bench.append(Intent::new("pay").arg("amount", "8")).unwrap();
    bench.append(Intent::new("ping").arg("host", "a")).unwrap();
    let asked = json!({"where": "args.amount > 1"});
    let (found, summary) = amounts(&bench.search(), asked.clone());
    assert_eq!((found.join(" ").as_str(), summary.unjudged, summary.trusted), ("2 7", 1, true));
    bench.erase("c_81").unwrap();
    let (found, summary) = amounts(&bench.search(), asked.clone());
    assert_eq!((found.join(" ").as_str(), summary.unjudged), ("7", 4));
    let (found, summary) = amounts(&bench.auditor().search(), asked);
    assert_eq!((found.len(), summary.unjudged, summary.trusted), (0, 6, false));
    let unknown = |name| amounts(&bench.search(), json!({"subject": name})).1.unknown_subject;
    assert_eq!([unknown("c_81"), unknown("C_99"), unknown("c_99")], [true, true, false]);
}

#[test]
fn a_search_without_values_shows_none_and_cannot_be_used_to_guess_them() {
    let bench = Bench::new();
    let session = bench.session(Scope::agent("bot"), [("user", "pat")]).unwrap();
    session.begin(refund(41)).unwrap().ok("refunded").unwrap();
    session.begin(Intent::new("deploy").target("stripe:ch_1")).unwrap().failed("boom").unwrap();
    session.note("pat is upset", None).unwrap();
    let whole = filter(json!({"session": session.id(), "cursor": 0}));
    let indexed = Options { index_block: 2, ..bench.options().clone() }.open().unwrap();
    let shown = |search: &Search| {
        let decisions: Vec<_> = search.query(&whole).unwrap().map(Result::unwrap).collect();
        let tail = search.tail(&whole).unwrap().poll().unwrap();
        serde_json::to_string(&(decisions, search.timeline(&whole).unwrap(), tail)).unwrap()
    };
    for search in [bench.search().without_values(), indexed.search().without_values()] {
        for secret in ["\"c_81\"", "example.com", "refunded", "boom", "upset", "\"pat\""] {
            assert!(shown(&bench.search()).contains(secret) && !shown(&search).contains(secret));
        }
        let first = search.query(&whole).unwrap().next().unwrap().unwrap();
        assert_eq!((&first.target, first.values), (&None, Some(Hidden::Withheld)));
        let count = |json| {
            search.stats(&filter(json), &[]).map(|it| (it.total.decisions, it.summary.unjudged))
        };
        assert_eq!(count(json!({"target": "stripe:ch_1"})), Ok((1, 0)));
        assert_eq!(count(json!({"subject": first.subject_handle})), Ok((1, 0)));
        assert_eq!(count(json!({"where": "status == 'failed'"})), Ok((1, 0)));
        for guess in [
            "args.amount == 41",
            "result == 1",
            "error == 1",
            "subject == 'a'",
            "target == 'a'",
            "has(inputs.a)",
        ] {
            fails(count(json!({"where": guess})), Code::Forbidden, "access to values");
        }
        for name in ["c_81", "nobody", "c_*"] {
            fails(count(json!({"subject": name})), Code::Forbidden, "access to values");
        }
        fails(
            search.over(Arc::new(bench.read().unwrap())).query(&whole),
            Code::Forbidden,
            "without",
        );
    }
}

#[test]
fn statistics_count_rates_and_durations_and_survive_json() {
    thread_local!(static NOW: std::cell::Cell<i64> = const { std::cell::Cell::new(0) });
    let bench = Bench::new();
    let clock = |_: &str| actum::Time::from_micros(NOW.get());
    let log = Options { clock, ..bench.options().clone() }.open().unwrap();
    let monday = period("2030-01-07").unwrap().start.micros();
    for n in 1..=100 {
        NOW.set(monday + (n - 21) * 3_600_000_000);
        let running = log.begin(Intent::new(if n % 4 == 0 { "pay" } else { "read" })).unwrap();
        NOW.set(NOW.get() + n * 10_000);
        running.finish(if n % 20 == 0 { Status::Failed } else { Status::Ok }, |it| it).unwrap();
    }
    let stats = log.stats(&Filter::default(), &[By::Week, By::Action]).unwrap();
    let durations = stats.total.duration_ms.unwrap();
    assert_eq!((stats.total.failure_rate, durations.mean, durations.max), (0.05, 505.0, 1000.0));
    assert!(
        (durations.p50 / 500.0 - 1.0).abs() < 0.07 && (durations.p95 / 950.0 - 1.0).abs() < 0.07
    );
    let [weeks, actions] = [0, 1].map(|at| &stats.breakdowns[at].groups);
    assert_eq!((weeks[1].since.unwrap().micros(), weeks[1].figures.decisions), (monday, 80));
    assert_eq!((actions[1].name.as_deref(), actions[1].figures.failure_rate), (Some("pay"), 0.2));
    assert_eq!(
        serde_json::from_str::<Stats>(&serde_json::to_string(&stats).unwrap()).unwrap(),
        stats
    );
    fails("colour".parse::<By>(), Code::BadInput, "approver");
}

#[test]
fn a_timeline_nests_calls_and_a_session_sums_them_up() {
    let bench = Bench::new();
    let session = bench.session(Scope::agent("bot"), [("user", "pat")]).unwrap();
    let (id, outer) = (session.id().to_owned(), session.begin(Intent::new("outer")).unwrap());
    session.note("meanwhile", None).unwrap();
    bench.append(Intent::new("elsewhere")).unwrap();
    let inner = bench.begin(Intent::new("inner").within(&outer.scope())).unwrap();
    let event = Draft::of(What::Event { name: "retry".into(), data: Vec::new() });
    bench.append(event.within(&inner.scope())).unwrap();
    inner.failed("boom").unwrap();
    outer.ok(()).unwrap();
    session.end().unwrap();

    let timeline = bench.timeline(&filter(json!({"session": id}))).unwrap();
    let name = |it: &Item| {
        format!("{}{}", "-".repeat(it.depth as usize), it.text("action").unwrap_or(&it.kind))
    };
    let names: Vec<_> = timeline.items.iter().map(name).collect();
    assert_eq!(names, ["session_start", "outer", "-inner", "--event", "note", "session_end"]);
    assert_eq!(timeline.items[4].fields.get("text"), Some(&Value::from("meanwhile")));
    let json = serde_json::to_string(&timeline).unwrap();
    assert_eq!(serde_json::from_str::<actum::query::Timeline>(&json).unwrap(), timeline);
    fails(bench.timeline(&filter(json!({"session": "other"}))), Code::NotFound, "actum sessions");
    fails(bench.timeline(&Filter::default()), Code::BadInput, "`session` or a `trace`");

    let sessions =
        |json| bench.sessions(&filter(json)).unwrap().map(Result::unwrap).collect::<Vec<_>>();
    let [it] = &sessions(json!({"action": "inner"}))[..] else { panic!("there is one session") };
    assert_eq!((it.decisions, it.statuses.failed, it.notes, it.ended), (2, 1, 2, true));
    assert_eq!(sessions(json!({"action": "elsewhere"})), []);
}

#[test]
fn a_tail_gives_each_entry_once_resumes_and_notices_a_rewrite() {
    let bench = Bench::with_refunds(1);
    let seqs = |items: Vec<Item>| items.iter().map(|it| it.seq).collect::<Vec<_>>();
    let mut tail = bench.tail(&Filter::default()).unwrap();
    assert_eq!(tail.poll().unwrap(), []);
    let before = ["actum-log", "keys"].map(|name| (bench.path(name), files(&bench.path(name))));
    bench.begin(refund(5)).unwrap().failed("boom").unwrap();
    assert_eq!((seqs(tail.poll().unwrap()), seqs(tail.poll().unwrap())), (vec![3, 4], vec![]));
    let mut failures = bench.tail(&filter(json!({"cursor": 1, "status": "failed"}))).unwrap();
    assert_eq!(seqs(failures.poll().unwrap()), [3, 4]);

    before.iter().for_each(|(folder, files)| restore(folder, files));
    fails(tail.poll(), Code::RolledBack, "has 3 entries");
    fails(
        bench.tail(&Filter { cursor: tail.cursor(), ..Filter::default() }),
        Code::RolledBack,
        "cut short",
    );
    let rewriter = bench.reopen();
    (0..3).for_each(|n| drop(rewriter.append(refund(n)).unwrap()));
    fails(tail.poll(), Code::RolledBack, "are not those");
}

#[test]
fn a_damaged_stream_gives_the_rows_that_still_verify_and_then_says_so() {
    for (count, index_block) in [(10, 8192), (700, 8192), (700, 64)] {
        let bench = Bench::new();
        for chunk in (0..count).collect::<Vec<u64>>().chunks(5) {
            let ends = |n: &u64| {
                [
                    refund(*n).id(format!("r{n}")).into(),
                    actum::Outcome::new(format!("r{n}").as_str(), Status::Ok).into(),
                ]
            };
            bench.append_all(chunk.iter().flat_map(ends)).all().unwrap();
        }
        let log = Options { index_block, ..bench.options().clone() }.open().unwrap();
        assert_eq!(log.query(&Filter::default()).unwrap().count() as u64, count);
        let text = String::from_utf8(bench.bytes()).unwrap();
        fs::write(bench.segment(), text.replace(r#""id":"r5""#, r#""id":"R5""#)).unwrap();
        for _ in 0..2 {
            let mut rows: Vec<_> = log.query(&Filter::default()).unwrap().collect();
            fails(rows.pop().unwrap(), Code::Damaged, "entry 11");
            assert_eq!(rows.into_iter().map(Result::unwrap).count(), 5);
        }
        fails(log.stats(&Filter::default(), &[]), Code::Damaged, "entry 11");
        let intact = Arc::new(log.read_intact().unwrap());
        assert_eq!((intact.size(), intact.problem().unwrap().entry), (11, Some(11)));
        assert_eq!(
            log.search().over(intact).stats(&Filter::default(), &[]).unwrap().total.decisions,
            5
        );
    }
}
