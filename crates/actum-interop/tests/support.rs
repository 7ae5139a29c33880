//! Fixtures, temporary files and short ways to state a verdict.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use actum_interop::toolprint::{self, Envelope, Hash, Party, Receipt, Status};
use actum_interop::{Options, Record, Report, SigningKey, Trust, Verdict};
use serde_json::Value;
use tempfile::NamedTempFile;

pub const OCC_KEY: &str = "0EqyMnQrtKs6E2i9RhXk5tAiSrcaAWuvhSCjMsl3hzc";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

pub fn lines(name: &str) -> Vec<String> {
    text(name).lines().map(|line| format!("{line}\n")).collect()
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".jsonl").unwrap();
    fs::write(&file, content).unwrap();
    file
}

/// As a Windows editor might save it.
pub fn reformatted(text: &str) -> String {
    format!("\u{feff}\r\n{}\r\n \t\r\n", text.replace('\n', "\r\n\r\n"))
}

pub fn check(path: impl AsRef<Path>, trusted: &[&str]) -> Report {
    check_with(path, trusted, &Options::default())
}

pub fn check_with(path: impl AsRef<Path>, trusted: &[&str], options: &Options) -> Report {
    actum_interop::verify(path.as_ref(), &Trust::parse(trusted).unwrap(), options).unwrap()
}

pub fn outcome(report: &Report) -> (Verdict, Option<(u64, &'static str)>) {
    (report.verdict, report.problem.as_ref().map(|problem| (problem.position, problem.reason)))
}

pub fn read(path: impl AsRef<Path>) -> Vec<Record> {
    actum_interop::records(path.as_ref()).unwrap().collect::<Result<_, _>>().unwrap()
}

pub fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32])
}

/// A receipt between the fixtures' agent and tool, for the arguments `[1]` and the response `2`.
pub fn receipt() -> Receipt {
    let (agent, tool) = (Party::of(&key(0x41), "agent"), Party::of(&key(0x42), "tool"));
    let (args, response) = (Hash::of("[1]").unwrap(), Hash::of("2").unwrap());
    Receipt::new(agent, tool, "add", args, Status::Ok, response).unwrap()
}

pub fn signed(receipt: &Receipt) -> Envelope {
    let offered = toolprint::sign_agent(receipt, &key(0x41)).unwrap();
    toolprint::countersign_tool(&offered, &key(0x42)).unwrap()
}

/// Writes past the test harness's capture, so that a skip is seen.
pub fn say_skipped(why: &str) {
    std::io::stderr().write_all(format!("skipped: {why}\n").as_bytes()).unwrap();
}
