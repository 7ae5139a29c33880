use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use actum::{Code, Decision, Filter, Intent, Log, Options};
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

/// Asserts that `result` is an error with this code, whose message has `words`.
#[track_caller]
pub fn fails<T>(result: actum::Result<T>, code: Code, words: &str) -> actum::Error {
    let error = result.err().expect("it should have failed");
    assert!(error.code == code && error.message.contains(words), "{}: {error}", error.code);
    error
}

pub type Files = Vec<(PathBuf, Vec<u8>)>;

/// Every file under `folder`, with its bytes.
pub fn files(folder: &Path) -> Files {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |it| if it.is_dir() { files(&it) } else { vec![(it.clone(), fs::read(it).unwrap())] },
        )
        .collect()
}

/// Puts `folder` back as [`files`] found it.
pub fn restore(folder: &Path, files: &[(PathBuf, Vec<u8>)]) {
    let _ = fs::remove_dir_all(folder);
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

pub fn any_file_holds(folder: &Path, text: &[u8]) -> bool {
    files(folder).iter().any(|(_, bytes)| memchr::memmem::find(bytes, text).is_some())
}
