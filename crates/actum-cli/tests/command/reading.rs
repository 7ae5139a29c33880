//! `query`, `stats`, `sessions`, `show` and `tail`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::common::{ACTUM, Background, Machine, SEGMENT};

const MORE: &str = r#"{"kind":"intent","id":"r2","session":"s1","trace":"t1","action":"issue_refund","subject":"c_99","policy":"refund@15","args":{"amount":120.5}}
{"kind":"intent","id":"r3","session":"s1","parent":"r2","action":"send\u001b[2J\nmail","args":{"to":"\u202eevil"}}
{"kind":"outcome","intent":"r3","status":"failed","error":"bounced"}
"#;

fn machine() -> Machine {
    let machine = Machine::with_refund();
    machine.append(MORE).ok();
    machine
}

#[test]
fn the_manual_runs() {
    let ran = Machine::new().run_page("docs/queries.md").ok();
    ran.says("signed: approved by finance-lead").says("Session s-00000000").says("median");
}

#[test]
fn a_query_prints_joined_decisions_and_says_what_it_could_not_judge() {
    let machine = machine();
    let ids = |words: &str| {
        let found = machine.actum(&format!("query --json {words}")).ok().lines();
        found.iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(ids(""), ["r1", "r2", "r3"]);
    assert_eq!(ids("--policy refund --where args.amount>100"), ["r2"]);
    assert_eq!(ids("--status FAILED --complete"), ["r3"]);
    machine.actum("query --newest-first -n 1").ok().says("--cursor 4");
    assert_eq!(ids("--newest-first --cursor 4"), ["r2", "r1"]);
    machine.actum("query --where args.amount>1").ok().never_says("note");

    machine.actum("erase c_81 --yes").ok();
    machine.actum("query --where args.amount>1").ok().says("could not judge 1 decision,");
    machine.actum("query --subject c_81").ok().says("there is no subject \"c_81\"");
    assert_eq!(machine.actum("query --json -n 1").json()["values"], "erased");
    machine.actum("query --since soon").fails("bad_input", "is not a time");
    machine.actum("query --subject=").exits(2).says("a value is required");
}

#[test]
fn recorded_text_cannot_act_on_a_terminal() {
    let machine = machine();
    for words in ["query", "stats", "show s1", "show r3", "tail --no-follow"] {
        let ran = machine.actum(words).ok().says(r"send\u{1b}[2J\nmail");
        ran.never_says("\u{1b}").never_says("\u{202e}");
    }
}

#[test]
fn statistics_sessions_and_timelines_are_shown() {
    let machine = machine();
    let stats = machine.actum("stats --by policy --json").ok().json();
    assert_eq!(stats["total"]["statuses"]["open"], 1);
    assert_eq!(stats["breakdowns"][0]["groups"].as_array().unwrap().len(), 3);
    machine.actum("stats --by colour").exits(2).says("approver");
    machine.actum("sessions").ok().says("2 decisions, 1 failed, 1 open  (no end recorded)");
    let timeline = machine.actum("show s1 --json").ok().lines();
    let nesting: Vec<_> = timeline.iter().map(|it| json!([it["id"], it["depth"]])).collect();
    assert_eq!(nesting, [json!(["r2", 0]), json!(["r3", 1])]);
    machine.actum("show t1").ok().says("Trace t1").never_says("bounced");
    machine.actum("show 2").ok().says("Decision 1").says("amount = 42");
    machine.actum("show 0").ok().says("genesis");
    machine.actum("show s2").fails("not_found", "no decision, session or trace");
}

#[test]
fn an_answer_from_an_untrusted_doubted_or_damaged_stream_says_so() {
    let (machine, auditor) = (machine(), Machine::new());
    auditor.copy_from(&machine, "actum-log");
    for words in ["query", "stats", "sessions", "show s1", "show r1", "tail --no-follow"] {
        auditor.actum(words).ok().says("nothing trusted vouches");
        machine.actum(words).ok().never_says("nothing trusted");
    }
    auditor.edit(SEGMENT, "\"r3\"", "\"r4\"");
    auditor.actum("query").fails("damaged", "entry 4").says("refund@14");
    auditor.actum("stats").fails("damaged", "entry 4");

    let log = actum::Options::inside(&machine.path("")).open().unwrap();
    log.revoke_signing_key(3).unwrap();
    machine.actum("query").ok().says("entries 3 to 5 are in doubt");
}

#[test]
fn a_tail_follows_until_the_stream_is_cut_short() {
    let machine = Machine::with_refund();
    let before = machine.read(SEGMENT);
    let mut command = machine.command(ACTUM);
    command.args(["tail", "-n", "1", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut tail = Background(command.spawn().unwrap());
    let lines = BufReader::new(tail.0.stdout.take().unwrap()).lines();
    let mut seqs = lines
        .map(|it| serde_json::from_str::<serde_json::Value>(&it.unwrap()).unwrap()["seq"].clone());
    assert_eq!(seqs.next(), Some(json!(2)));
    machine.append(MORE).ok();
    assert_eq!(seqs.by_ref().take(3).collect::<Vec<_>>(), [3, 4, 5]);
    machine.write(SEGMENT, before);
    assert_eq!((seqs.next(), tail.0.wait().unwrap().code()), (None, Some(1)));
    assert!(std::io::read_to_string(tail.0.stderr.take().unwrap()).unwrap().contains("\"error\""));
}
