//! Failing disks and kills, made real with `strace` and a limit on file size.
#![cfg(target_os = "linux")]

use crate::common::{Machine, REFUND};

fn failing(syscall: &str, how: &str, words: &str) -> String {
    format!(
        "exec strace -f -o /dev/null -e trace={syscall} -e inject={syscall}:{how} actum {words}"
    )
}

#[test]
fn a_command_does_not_run_if_its_intent_cannot_be_synced() {
    let machine = Machine::with_refund();
    let ran = machine.sh(&failing("fdatasync", "error=EIO", "run -- touch ran"));
    ran.exits(125).fails("unavailable", "Input/output error");
    assert!(!machine.path("ran").exists());
    machine.sh("actum run -- touch ran; actum verify").ok();
}

#[test]
fn a_full_disk_stops_the_command_unless_it_may_run_unrecorded() {
    let machine = Machine::with_refund();
    let full = |words: &str| machine.sh(&format!("trap '' XFSZ; ulimit -f 1; actum {words}"));
    full("run -- touch ran").exits(125).fails("unavailable", "cannot write");
    assert!(!machine.path("ran").exists());
    full("run --unrecorded -- touch ran").ok().says("runs unrecorded");
    assert!(machine.path("ran").exists());
    machine.actum("run true").ok();
    assert_eq!(machine.actum("verify --json").ok().json()["unrecorded_calls"], 1);
}

#[test]
fn an_append_that_fills_the_disk_can_be_sent_again() {
    let machine = Machine::with_refund();
    machine.write(
        "drafts",
        (2..100).map(|it| REFUND.replace("r1", &format!("r{it}"))).collect::<String>(),
    );
    let ran = machine.sh("trap '' XFSZ; ulimit -f 16; actum append drafts");
    ran.fails("unavailable", "line 1:").says("Recorded 0 drafts");
    machine.sh("actum append drafts; actum verify").ok();
    assert_eq!(machine.decisions().len(), 99);
}

#[test]
fn a_lost_outcome_is_reported_and_the_exit_status_stands() {
    let machine = Machine::with_refund();
    let ran = machine.sh("actum run -- sh -c 'mv actum-log away; touch actum-log; exit 3'");
    ran.exits(3).says("its outcome is not recorded");
    machine.sh("rm actum-log; mv away actum-log; actum verify").ok();
    assert_eq!(machine.decisions()[1].status, actum::Status::Open);
}

#[test]
fn a_kill_at_any_step_of_creation_is_never_tampering_and_loses_no_key() {
    let mut kills = 0;
    // A kill just before each call that changes a file leaves every state that there can be.
    for syscall in "mkdir mkdirat openat write pwrite64 ftruncate fsync fdatasync rename renameat renameat2 linkat unlink".split(' ') {
        for when in 1.. {
            let machine = Machine::new();
            let killed = machine.sh(&failing(&format!("?{syscall}"), &format!("signal=KILL:when={when}"), "init"));
            if killed.code != -9 {
                killed.ok();
                break;
            }
            kills += 1;
            let before = machine.actum("verify --json");
            assert_ne!(before.code, 1, "{syscall} {when}: {before:?}");
            let after = machine.sh("actum run true; actum keys rotate >&2; actum verify --json");
            assert_eq!(after.code, 0, "{syscall} {when}: {after:?}");
            let (before, after) = (before.json(), after.json());
            assert!(before["fingerprint"].is_null() || before["fingerprint"] == after["fingerprint"]);
            assert!(after["predecessor"].is_null(), "{syscall} {when}: {after}");
        }
    }
    assert!(kills > 20, "only {kills} kills");
}
