//! What verification found, as data and in words.

use std::fmt;

use serde::Serialize;

use crate::Format;

/// The result of checking one file or stream. `Display` gives it in plain words.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whose format it is.
    pub format: Format,
    /// The conclusion.
    pub verdict: Verdict,
    /// How many records there are, sound or not.
    pub entries: u64,
    /// The zero-based position of the first bad record, among non-blank lines. In a Tenbri stream
    /// that is one less than its `seq`.
    pub first_bad: Option<u64>,
    /// What is wrong with that record.
    pub problem: Option<Problem>,
    /// Whether a trusted key vouches for the records: all of them, or all but an unfinished one.
    pub trusted: bool,
    /// The keys that the file names as its own, as [`Trust`](crate::Trust) takes them; at most 64.
    pub signers: Vec<String>,
    /// The hash of the last record of a sound OCC file or Tenbri stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// VerityLedger's sessions, in order of first appearance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sessions: Vec<Session>,
    /// What a VerityLedger report says of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims_valid: Option<bool>,
    /// Other things worth knowing about this file.
    pub notes: Vec<String>,
    /// What no file of this format can show, even when it verifies.
    pub cannot_prove: Vec<&'static str>,
}

/// The conclusion about a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Sound, and signed by a trusted key.
    Verified,
    /// A record was changed, removed, repeated or moved, or breaks its format's rules.
    Tampered,
    /// Records that are known to have existed are missing from the end, or a file that no trusted
    /// key vouches for ends in the middle of one.
    Truncated,
    /// Every record is intact, but there are two histories.
    Forked,
    /// Signed by a key other than the trusted one.
    WrongKey,
    /// A toolprint receipt is dated outside the window that was asked for.
    OutsideWindow,
    /// Sound, but unsigned, or signed by a key that nobody vouched for.
    #[serde(rename = "untrusted")]
    Consistent,
    /// Signed by a trusted key, up to a last line that was cut short.
    Unfinished,
}

impl Verdict {
    /// The exit code of `actum verify`. An [`Error`](crate::Error) is 2.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Verified => 0,
            Self::Tampered | Self::Truncated | Self::Forked => 1,
            Self::WrongKey | Self::OutsideWindow => 1,
            Self::Consistent => 3,
            Self::Unfinished => 4,
        }
    }
}

/// Something wrong with one record.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The record's zero-based position.
    pub position: u64,
    /// A stable code, such as `hash`, `link`, `fork`, `signature` or `malformed`. Tenbri streams
    /// use the codes of Tenbri's specification.
    pub reason: &'static str,
    /// The same for people.
    pub message: String,
}

/// One VerityLedger session, which is a chain of its own.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Session {
    /// Its `session_id`.
    pub id: String,
    /// How many entries it has.
    pub entries: u64,
    /// The first bad entry, counted from zero within the session as VerityLedger does.
    pub first_bad: Option<u64>,
    /// Whether its last entry is a `session_end`.
    pub ended: bool,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 20;
        let conclusion = match self.verdict {
            Verdict::Verified => "Verified against a trusted key",
            Verdict::Tampered => "Tampered",
            Verdict::Truncated => "Truncated",
            Verdict::Forked => "Forked",
            Verdict::WrongKey => "Signed by another key",
            Verdict::OutsideWindow => "Outside the time window",
            Verdict::Consistent => "Consistent, but nothing trusted vouches for it",
            Verdict::Unfinished => "Verified up to an unfinished write",
        };
        let noun = if self.entries == 1 { "entry" } else { "entries" };
        write!(f, "{conclusion}: {}, {} {noun}", self.format, self.entries)?;
        if let Some(problem) = &self.problem {
            write!(f, "\n  Entry {} (counting from 0): {}", problem.position, problem.message)?;
        }
        let mut broken = self.sessions.iter().filter_map(|s| Some((&s.id, s.first_bad?)));
        for (id, index) in broken.by_ref().take(SHOWN) {
            write!(f, "\n  Session {id:?} breaks at its entry {index}")?;
        }
        if let more @ 1.. = broken.count() {
            write!(f, "\n  Further broken sessions: {more}")?;
        }
        if let intact @ 1.. = self.sessions.iter().filter(|s| s.first_bad.is_none()).count() {
            write!(f, "\n  Sessions with an unbroken chain: {intact} of {}", self.sessions.len())?;
        }
        self.signers.iter().try_for_each(|signer| write!(f, "\n  Signer: {signer}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n  Note: {note}"))?;
        write!(f, "\nThis format cannot prove:")?;
        self.cannot_prove.iter().try_for_each(|limit| write!(f, "\n  - {limit}"))
    }
}
