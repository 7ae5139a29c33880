//! Approvers, with keys from the real `ssh-keygen` and a real `ssh-agent`.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use actum::Status;

use crate::common::{ACTUM, Background, Machine, first_line};

const PAY: &str = "run --action pay --agent bot --argjson amount=900 -- echo paid";

fn machine(approval: &str) -> Machine {
    let machine = Machine::new();
    machine.write("actum.toml", format!("[actions.pay]\napproval = {{ {approval} }}"));
    machine
}

/// Makes the call, which is held, and gives its request's id.
fn ask(machine: &Machine) -> String {
    let held = machine.actum(&format!("--json {PAY}")).exits(125);
    let held: serde_json::Value = serde_json::from_str(&held.err).unwrap();
    assert_eq!(held["error"]["code"], "approval_required");
    held["error"]["entry"]["id"].as_str().unwrap().into()
}

#[test]
fn each_kind_of_key_approves_one_run_of_one_call() {
    let machine = machine("");
    for (name, kind) in
        [("a", "ed25519"), ("b", "rsa -b 2048"), ("c", "ecdsa"), ("d", "ecdsa -b 384")]
    {
        machine.approver(name, kind, "");
        let request = ask(&machine);
        machine.actum("pending").ok().says(&request).says("amount = 900");
        machine.actum(&format!("approve {request} --key {name}")).ok().says("amount = 900");
        machine.actum(PAY).ok().says("paid");
        machine
            .actum(&format!("approve {request} --key {name}"))
            .fails("bad_approval", "been used");
    }
    machine.actum("pending").ok().says("Nothing is waiting");
    machine.actum(&format!("approve {} --key a", ask(&machine))).ok();
    machine.actum(&PAY.replace("900", "901")).fails("approval_required", "--wait");
    machine.actum(&format!("receipt {} -o r", machine.decisions()[1].seq)).ok();
    machine.actum("verify r").ok().says("signed: approved by b");
    machine.actum("check").ok();
}

#[test]
fn a_key_that_could_never_sign_is_not_listed() {
    let machine = Machine::new();
    machine.sh("ssh-keygen -q -t ecdsa -b 521 -N '' -f odd").ok();
    machine.actum("approvers add odd odd.pub").fails("bad_input", "nistp521");
    machine.actum("approvers add odd odd").fails("bad_input", "`.pub`");
}

#[test]
fn a_passphrase_comes_from_a_file_or_the_terminal() {
    let machine = machine("");
    machine.approver("a", "ed25519", "open sesame");
    let approve = format!("approve {} --key a", ask(&machine));
    machine.actum(&approve).fails("no_key", "--passphrase-file");
    machine.write("phrase", "shut\n");
    machine
        .actum(&format!("{approve} --passphrase-file phrase"))
        .fails("no_key", "not the passphrase");
    machine.write("phrase", "open sesame\r\n");
    machine.actum(&format!("{approve} --passphrase-file phrase")).ok();
    machine.actum(PAY).ok();

    let line = format!("actum approve {} --key a --yes", ask(&machine));
    let mut script = machine.command("script");
    script.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut terminal = Background(script.spawn().unwrap());
    // What is typed before the prompt is thrown away.
    while terminal.0.try_wait().unwrap().is_none() {
        let _ = terminal.0.stdin.as_ref().unwrap().write_all(b"open sesame\n");
        std::thread::sleep(Duration::from_millis(100));
    }
    machine.actum(PAY).ok();
}

#[test]
fn an_agent_signs_with_the_keys_that_it_holds() {
    let machine = machine("quorum = 3");
    let mut agent = machine.command("ssh-agent");
    agent.args(["-D", "-a"]).arg(machine.path("agent")).stdout(Stdio::piped());
    let mut agent = Background(agent.spawn().unwrap());
    assert!(first_line(agent.0.stdout.as_mut().unwrap()).contains("SSH_AUTH_SOCK"));
    let sh = |line: &str| machine.sh(&format!("export SSH_AUTH_SOCK=$PWD/agent; {line}"));
    for (name, kind) in [("a", "ed25519"), ("b", "rsa -b 2048"), ("c", "ecdsa")] {
        machine.approver(name, kind, "");
    }
    let approve = format!("actum approve {}", ask(&machine));
    machine.sh(&approve).fails("no_key", "no ssh-agent");
    sh(&approve).fails("no_key", "holds no key");
    sh(&format!("{approve} --key a.pub")).fails("no_key", "does not hold");
    sh(&format!("ssh-add a; rm a; {approve}")).ok().says("short of its quorum");
    sh(&format!("ssh-add b c; {approve}")).fails("no_key", "several");
    sh(&format!("{approve} --key a.pub")).fails("bad_approval", "already approved");
    sh(&format!("{approve} --key b.pub")).ok();
    machine.actum(PAY).exits(125);
    sh(&format!("ssh-keygen -p -a 1 -N 'now locked' -f c; {approve} --key c")).ok().says("can run");
    machine.actum(PAY).ok();
    machine.actum("verify").ok();
}

#[test]
fn only_a_listed_approver_who_is_not_the_agent_counts() {
    let machine = machine("by = ['a', 'bot']");
    for name in ["a", "other", "bot"] {
        machine.approver(name, "ed25519", "");
    }
    let approve = format!("approve {} --key", ask(&machine));
    machine.actum(&format!("{approve} other")).fails("bad_approval", "not among");
    machine.actum(&format!("{approve} bot")).fails("bad_approval", "cannot answer it");
    machine.actum(&format!("{approve} actum.toml")).fails("bad_input", "not an OpenSSH key");
    machine.actum(&format!("{approve} a")).ok();
    machine.actum("approvers remove a").ok();
    assert_eq!(machine.actum("approvers list --json").ok().lines().len(), 2);
    machine.actum(&format!("{approve} a")).fails("bad_approval", "not an approver's");
    machine.actum(PAY).exits(125).never_says("paid");
}

#[test]
fn a_waiting_command_runs_when_approved_and_is_refused_when_denied() {
    let machine = machine("");
    machine.approver("a", "ed25519", "");
    for (verb, code) in [("approve", 0), ("deny", 125)] {
        let mut waiting = machine.command(ACTUM);
        waiting.args(PAY.replace("run", "run --wait").split(' ')).stdout(Stdio::null());
        let mut waiting = Background(waiting.stderr(Stdio::piped()).spawn().unwrap());
        let notice = first_line(waiting.0.stderr.as_mut().unwrap());
        let request = notice.trim_end_matches('`').rsplit(' ').next().unwrap();
        machine.actum(&format!("{verb} {request} --key a --reason budget")).ok();
        assert_eq!(waiting.0.wait().unwrap().code(), Some(code));
    }
    let [ran, denied] = &machine.decisions()[..] else { panic!("not two decisions") };
    assert_eq!((ran.status, denied.status), (Status::Ok, Status::Refused));
    assert_eq!(denied.error.as_str(), Some("a denied it: budget"));
}

#[test]
fn what_cannot_be_shown_can_be_denied_but_not_approved() {
    let machine = machine("");
    machine.approver("a", "ed25519", "");
    machine.actum(&PAY.replace("run", "run --subject c_81")).exits(125);
    machine.actum("erase c_81 --yes").ok();
    let request = &machine.actum("pending --json").ok().json()["seq"];
    machine
        .actum(&format!("approve {request} --key a"))
        .fails("no_key", "cannot be shown (erased)");
    machine.actum(&format!("deny {request} --key a")).ok();
}

#[test]
fn on_a_terminal_the_approver_sees_the_call_and_may_back_out() {
    let machine = machine("");
    machine.approver("a", "ed25519", "");
    let approve = format!("actum approve {} --key a > /dev/null", ask(&machine));
    machine.terminal(&approve, "n\n").exits(1).says("amount = 900");
    machine.actum(PAY).exits(125);
    machine.terminal(&approve, "y\n").ok();
    machine.actum(PAY).ok();
}
