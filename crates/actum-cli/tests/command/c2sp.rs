//! Go's `sumdb/note` and `sumdb/tlog` judge our checkpoints and proofs.

use crate::common::{Machine, REFUND, finish};

#[test]
fn go_accepts_our_checkpoint_and_proofs_and_rejects_damaged_ones() {
    let machine = Machine::new();
    let mut go = machine.command("go");
    go.envs([
        ("GO111MODULE", "off"),
        ("GOPATH", "/usr/share/gocode"),
        ("GOPROXY", "off"),
        ("CGO_ENABLED", "0"),
    ]);
    go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/go/main.go");
    finish(go.args(["build", "-o", "judge", source]), "").ok();
    let judge = |file: &str| machine.sh(&format!("./judge \"$(actum fingerprint --vkey)\" {file}"));

    machine
        .append(&(1..=6).map(|it| REFUND.replace("r1", &format!("r{it}"))).collect::<String>())
        .ok();
    machine.sh("actum checkpoint > note").ok();
    judge("note").ok().says("size 13");
    machine.edit("note", "\n13\n", "\n12\n");
    judge("note").exits(1).says("invalid signature");

    for number in 1..=6 {
        machine.actum(&format!("receipt r{number} --format tlog-proof -o proof")).ok();
        judge("proof").ok().says(&format!(r#""id":"r{number}""#));
    }
    machine.actum("verify proof").exits(2).says("actum fingerprint --vkey");
    let proof = machine.read("proof");
    let lines: Vec<&str> = proof.lines().collect();
    for (from, to) in [("index 11", "index 10"), ("extra eyJ", "extra eyK"), (lines[3], lines[4])] {
        machine.write("damaged", proof.replacen(from, to, 1));
        judge("damaged").exits(1).says("invalid transparency proof");
    }
    machine.actum("keys rotate").ok();
    judge("proof").exits(1).says("no verifiable signatures");
}
