//! `verify`, `checkpoint` and `receipt`, for the owner and for an auditor who has only a fingerprint.

use serde_json::{Value, json};

use crate::common::{Machine, REFUND, Ran, SEGMENT};

fn verdict(ran: Ran) -> Value {
    let report = ran.json();
    json!([ran.code, report["verdict"], report["entries"], report.get("first_bad").unwrap()])
}

#[test]
fn an_auditor_needs_only_the_files_and_the_fingerprint() {
    let (owner, auditor) = (Machine::with_refund(), Machine::new());
    auditor.copy_from(&owner, "actum-log");
    let (right, wrong) = (owner.fingerprint(), Machine::with_refund().fingerprint());
    let verify = |words: &str| {
        verdict(auditor.sh(&format!("unset ACTUM_KEYS ACTUM_CACHE; actum verify --json {words}")))
    };
    assert_eq!(verify(&format!("actum-log --trust {right}")), json!([0, "verified", 3, null]));
    assert_eq!(
        verify(&format!("{SEGMENT} --trust {}", right.to_uppercase())),
        json!([0, "verified", 3, null])
    );
    assert_eq!(verify("actum-log"), json!([3, "untrusted", 3, null]));
    assert_eq!(verify(&format!("--trust {wrong}")), json!([1, "tampered", 0, 0]));
    assert_eq!(auditor.sh("ls -A").out, "actum-log\n");

    auditor.write(SEGMENT, owner.read(SEGMENT) + r#"{"action":"cut sh"#);
    assert_eq!(verify(&format!("--trust {right}")), json!([4, "unfinished", 3, null]));
    auditor.edit(SEGMENT, r#""status":"ok""#, r#""status":"failed""#);
    assert_eq!(verify(&format!("--trust {right}")), json!([1, "tampered", 1, 2]));
    auditor.actum(&format!("verify --trust {right}")).says("entry 2").says("still verify");
}

#[test]
fn nothing_to_check_is_never_valid() {
    let machine = Machine::new();
    machine
        .sh("mkdir folder; touch empty; echo words > other; echo '{}' > 0000000268435456.jsonl")
        .ok();
    for words in [
        "",
        "folder",
        "empty",
        "other",
        "absent",
        "0000000268435456.jsonl",
        "--trust 12",
        "--trust=",
        "--wrong",
    ] {
        let ran = machine.actum(&format!("verify --json {words}"));
        assert_eq!(verdict(ran), json!([2, "unchecked", 0, null]), "{words}");
        machine.actum(&format!("verify {words}")).exits(2).never_says("Verified");
    }
}

#[test]
fn a_kept_checkpoint_exposes_a_stream_cut_short() {
    let (owner, auditor) = (Machine::with_refund(), Machine::new());
    auditor.copy_from(&owner, "actum-log");
    owner.append(&REFUND.replace("r1", "r2")).ok();
    auditor.write(
        "kept",
        format!("\u{feff}{}\r\n", owner.actum("checkpoint").ok().out.replace('\n', "\r\n")),
    );
    let verify = format!("verify --trust {} --checkpoint kept", owner.fingerprint());
    auditor.actum(&verify).exits(1).says("Tampered");
    auditor.copy_from(&owner, "actum-log");
    auditor.actum(&verify).ok();
    auditor.actum("verify kept").exits(2).says("--checkpoint");
    auditor.write("kept", "words");
    auditor.actum(&verify).exits(2).says("is not what `actum checkpoint` prints");
}

#[test]
fn a_receipt_shows_only_what_was_chosen() {
    let (owner, auditor) = (Machine::with_refund(), Machine::new());
    owner.actum("receipt r1 -o r --reveal args.amount").ok().says("reveals args.amount, target");
    owner.actum("verify r").ok();
    auditor.copy_from(&owner, "r");
    auditor.actum("verify r").exits(3).never_says("Verified");
    let verify = format!("verify r --trust {}", owner.fingerprint());
    auditor
        .actum(&verify)
        .ok()
        .says("support-bot called issue_refund")
        .says("amount = 42")
        .never_says("example.com");
    auditor.edit("r", r#""value":42"#, r#""value":43"#);
    auditor.actum(&verify).exits(1).says("entry 1").never_says("amount");
}

#[test]
fn a_receipt_with_any_of_its_opening_bytes_changed_is_tampered() {
    let machine = Machine::with_refund();
    let receipt = machine.actum("receipt 1").ok().out.into_bytes();
    for at in 0..48 {
        let mut changed = receipt.clone();
        changed[at] ^= 1;
        machine.write("r", changed);
        machine.actum("verify r").exits(1).says("Tampered");
    }
}

#[test]
fn a_receipt_that_fails_leaves_the_old_file() {
    let machine = Machine::with_refund();
    machine.write("r", "old");
    machine.actum("receipt r1 -o r --reveal args.amuont").fails("not_found", "args.amount");
    machine.actum("receipt r9 -o r").fails("not_found", "r9");
    machine
        .actum("receipt r1 -o r --format tlog-proof --reveal args")
        .fails("bad_input", "holds no values");
    machine
        .sh("trap '' XFSZ; ulimit -f 1; actum receipt r1 -o r")
        .fails("unavailable", "cannot write r");
    assert_eq!(machine.read("r"), "old");
    machine.sh("ls -A").never_says(".actum-");
}
