use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use actum::{Decision, Filter, Intent, Log, Options};
use tempfile::TempDir;

/// A stream with keys of its own, in a folder that is deleted afterwards.
pub struct Bench {
    pub dir: TempDir,
    pub log: Log,
}

impl Bench {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { log: Options::inside(dir.path()).open().unwrap(), dir }
    }

    pub fn with_refunds(count: u64) -> Self {
        let bench = Self::new();
        (0..count).for_each(|n| bench.begin(refund(n)).unwrap().ok("refunded").unwrap());
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Another handle, which shares nothing in memory with the first.
    pub fn reopen(&self) -> Log {
        Options::inside(self.dir.path()).open().unwrap()
    }

    /// The same stream, on a machine that has none of its keys.
    pub fn auditor(&self) -> Log {
        Options { location: self.path("actum-log"), ..Options::inside(&self.path("auditor")) }
            .open()
            .unwrap()
    }

    pub fn segment(&self) -> PathBuf {
        self.path("actum-log/0000000000000000.jsonl")
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.segment()).unwrap()
    }
}

impl Deref for Bench {
    type Target = Log;
    fn deref(&self) -> &Log {
        &self.log
    }
}

pub fn refund(amount: u64) -> Intent {
    Intent::new("issue_refund")
        .target("stripe:ch_1")
        .subject("c_81")
        .policy("refund@14")
        .arg("amount", amount)
        .arg("email", "pat@example.com")
}

pub fn decisions(log: &Log) -> Vec<Decision> {
    log.query(&Filter::default()).unwrap().map(Result::unwrap).collect()
}
