//! What a verification concludes, and the words for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::block::{Block, Stop};
use crate::canonical::words;
use crate::checkpoint::SEAL_PREFIX;
use crate::entry::{Predecessor, Span};
use crate::outside::{Stamped, Witnessed};
use crate::{FORMAT, Fingerprint};

words! {
    /// The conclusion of a verification.
    pub enum Verdict {
        /// Every byte is as a trusted key sealed it.
        Verified = "verified",
        /// Changed, cut short, forked, or signed by another key.
        Tampered = "tampered",
        /// There was nothing to check, or it is in a newer format.
        Unchecked = "unchecked",
        /// Consistent, but nothing trusted vouches for it.
        Untrusted = "untrusted",
        /// Consistent, but some entries were sealed by a key that has since been revoked.
        InDoubt = "in_doubt",
        /// Verified up to an unfinished write, as a crash leaves.
        Unfinished = "unfinished",
    }
}

impl Verdict {
    /// What `actum verify` exits with.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Verified => 0,
            Self::Tampered => 1,
            Self::Unchecked => 2,
            Self::Untrusted | Self::InDoubt => 3,
            Self::Unfinished => 4,
        }
    }
}

words! {
    /// The kind of thing that is wrong.
    pub enum Fault {
        /// Bytes were changed, added, removed or moved.
        Altered = "altered",
        /// It is shorter than a checkpoint says it once was.
        Truncated = "truncated",
        /// It contradicts a checkpoint.
        Forked = "forked",
        /// It is not the stream that the verifier trusts.
        WrongKey = "wrong_key",
        /// It is sealed, but records something that cannot be, such as an approval used twice.
        Invalid = "invalid",
        /// The witnesses or the timestamp authority that the verifier requires do not vouch for it.
        Unwitnessed = "unwitnessed",
        /// It was written by a later release.
        NewerFormat = "newer_format",
        /// There are no entries.
        Empty = "empty",
    }
}

/// The first thing found wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// What kind of thing it is.
    pub fault: Fault,
    /// The first bad entry, where one can be named.
    pub entry: Option<u64>,
    /// What is wrong, in words.
    pub message: String,
}

/// The result of verifying a stream or a receipt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The conclusion.
    pub verdict: Verdict,
    /// How many entries hold: all of them, or those sealed before the problem.
    pub entries: u64,
    /// The first bad entry, where one can be named.
    pub first_bad: Option<u64>,
    /// What is wrong, if anything is.
    pub problem: Option<Problem>,
    /// The fingerprint found in the evidence, which proves nothing by itself.
    pub fingerprint: Option<Fingerprint>,
    /// Whether that is the fingerprint that the verifier trusts.
    pub trusted: bool,
    /// How many bytes of an unfinished write follow the last seal.
    pub unfinished_bytes: u64,
    /// Entries sealed by a key that has since been revoked.
    pub in_doubt: Vec<Span>,
    /// The stream that this one takes over from.
    pub predecessor: Option<Predecessor>,
    /// How many calls ran unrecorded, as gap entries say.
    pub unrecorded_calls: u64,
    /// How many unfinished writes were set aside.
    pub recoveries: u64,
    /// How far the quorum of the verifier's policy vouches for it, if there is such a quorum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witnessed: Option<Witnessed>,
    /// What the verifier's timestamp authority vouches for, in order of size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timestamps: Vec<Stamped>,
}

impl Report {
    /// The report on evidence that names `found` as its stream, with the verdict still to be drawn.
    pub(crate) fn new(
        found: Option<Fingerprint>,
        trust: Option<Fingerprint>,
        entries: u64,
    ) -> Self {
        Self {
            verdict: Verdict::Unchecked,
            entries,
            first_bad: None,
            problem: None,
            fingerprint: found,
            trusted: found.is_some() && found == trust,
            unfinished_bytes: 0,
            in_doubt: Vec::new(),
            predecessor: None,
            unrecorded_calls: 0,
            recoveries: 0,
            witnessed: None,
            timestamps: Vec::new(),
        }
    }

    /// Draws the verdict. This is the only place that says "verified".
    pub(crate) fn conclude(mut self, trust: Option<Fingerprint>, problem: Option<Problem>) -> Self {
        self.problem = problem;
        if let (Some(found), Some(trusted)) = (self.fingerprint, trust)
            && found != trusted
        {
            let message = format!("it is signed by another key: expected {trusted}, found {found}");
            self.problem = Some(Problem { fault: Fault::WrongKey, entry: Some(0), message });
            self.entries = 0;
        }
        self.verdict = match self.problem.as_ref().map(|problem| problem.fault) {
            Some(Fault::NewerFormat | Fault::Empty) => Verdict::Unchecked,
            Some(_) => Verdict::Tampered,
            None if !self.trusted => Verdict::Untrusted,
            None if !self.in_doubt.is_empty() => Verdict::InDoubt,
            None if self.witnessed.is_some_and(|it| !it.suffices) => Verdict::Untrusted,
            None if self.unfinished_bytes > 0 => Verdict::Unfinished,
            None => Verdict::Verified,
        };
        self.first_bad = self.problem.as_ref().and_then(|problem| problem.entry);
        self
    }

    /// Whether the verdict is [`Verdict::Verified`].
    pub fn is_verified(&self) -> bool {
        self.verdict == Verdict::Verified
    }

    /// The verdict when something outside the bytes is wrong with evidence that otherwise holds.
    pub fn overruled(self, problem: Problem) -> Self {
        if self.verdict == Verdict::Tampered { self } else { self.conclude(None, Some(problem)) }
    }
}

/// The verdict in a few sentences, one to a line: what is wrong, and what still holds.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.entries;
        let entries = format!("{count} {}", if count == 1 { "entry" } else { "entries" });
        match (&self.problem, self.verdict) {
            (Some(problem), Verdict::Unchecked) => write!(f, "Not checked: {problem}.")?,
            (Some(problem), _) if problem.fault == Fault::Unwitnessed => {
                write!(f, "Not witnessed: {problem}.")?
            }
            (Some(problem), _) => {
                writeln!(f, "Tampered: {problem}.")?;
                match (count, problem.fault, self.trusted) {
                    (0, ..) | (_, Fault::Forked, _) => write!(f, "No entry can be relied on.")?,
                    (.., true) => write!(f, "Entries 0 to {} still verify.", count - 1)?,
                    (.., false) => write!(f, "Entries 0 to {} are still consistent.", count - 1)?,
                }
            }
            (None, Verdict::Untrusted) if self.trusted => write!(
                f,
                "Witnessed only in part: whoever has the signing key could have rewritten the rest.\n\
                 Ask for a copy made after the next cosignatures."
            )?,
            (None, Verdict::Untrusted) => write!(
                f,
                "Consistent, but not verified: nothing trusted vouches for these {entries}.\n\
                 Get the fingerprint from the stream's owner, not from these files, and trust that."
            )?,
            (None, Verdict::InDoubt) => {
                write!(f, "In doubt: some of these {entries} cannot stand.")?
            }
            (None, _) => write!(f, "Verified: {entries}, none changed.")?,
        }
        for Span { first, last } in &self.in_doubt {
            write!(f, "\nEntries {first} to {last} were sealed by a key that was later revoked.")?;
        }
        if self.verdict == Verdict::InDoubt {
            write!(f, "\nAll other entries still stand.")?;
        }
        if let Some(Witnessed { size, time, behind, .. }) = self.witnessed {
            write!(f, "\nEntries 0 to {} are witnessed, as of {time}", size.saturating_sub(1))?;
            if behind > 0 { write!(f, "; the next {behind} are not.") } else { write!(f, ".") }?;
        }
        let ends = self.timestamps.iter().take(1).chain(self.timestamps.iter().skip(1).next_back());
        for Stamped { size, time } in ends {
            write!(
                f,
                "\nEntries 0 to {} existed by {time}, as timestamped.",
                size.saturating_sub(1)
            )?;
        }
        if self.unfinished_bytes > 0 && self.problem.is_none() {
            write!(
                f,
                "\nAn unfinished write of {} bytes follows, from entry {count}, as a crash leaves. \
                 Nothing vouches for it, and the next writer sets it aside.",
                self.unfinished_bytes
            )?;
        }
        if let Some(Predecessor { fingerprint, reason, .. }) = &self.predecessor {
            let name = fingerprint.map_or("an unknown stream".into(), |it| format!("stream {it}"));
            write!(f, "\nThis stream takes over from {name}: {}.", reason.escape_debug())?;
        }
        if self.unrecorded_calls > 0 {
            write!(
                f,
                "\nCalls that ran while it could not be written: {}.",
                self.unrecorded_calls
            )?;
        }
        Ok(())
    }
}

impl Problem {
    pub(crate) fn about(fault: Fault, seq: u64, cause: &str) -> Self {
        Self { fault, entry: Some(seq), message: format!("entry {seq}: {cause}") }
    }

    pub(crate) fn tampered(seq: u64, cause: &str) -> Self {
        Self::about(Fault::Altered, seq, cause)
    }

    pub(super) fn unsealed(first: u64, last: u64) -> Self {
        let commit = if first == last { "it".into() } else { format!("entries {first} to {last}") };
        Self::tampered(first, &format!("the stream's signing key did not seal {commit} as stored"))
    }

    pub(crate) fn newer_format(seq: u64, format: u64) -> Self {
        let message = format!(
            "from entry {seq} it is in format {format}, and this release reads up to format \
             {FORMAT}; upgrade Actum to check it"
        );
        Self { fault: Fault::NewerFormat, entry: None, message }
    }

    /// Explains a line that could not be read, after `seq` entries of which `sealed` have a seal.
    pub(super) fn unreadable(block: &Block, stop: &Stop, seq: u64, sealed: u64) -> Self {
        let line =
            block.bytes[stop.offset..].split(|byte| *byte == b'\n').next().unwrap_or_default();
        let has = |line, part: &str| memchr::memmem::find(line, part.as_bytes());
        let cause = match &stop.cause {
            _ if line.ends_with(b"}\r") || has(line, "}\r{").is_some() => {
                "its line ends were converted, as Git, an editor or a text-mode transfer does with \
                 CRLF; copy the files again as binary"
            }
            _ if line.starts_with("\u{feff}".as_bytes()) => {
                "a byte-order mark was added, as some editors do; copy the files again as binary"
            }
            _ if line.is_empty() => "a blank line was added",
            Some(cause) => &cause.0,
            None => "its line does not end where it should",
        };
        let is_seal = line.starts_with(SEAL_PREFIX)
            || (line.len() > 2 && SEAL_PREFIX.starts_with(line))
            || (has(line, r#","size":"#).is_some() && has(line, r#""seq":"#).is_none());
        match is_seal && seq > sealed {
            true => Self::tampered(seq - 1, &format!("the seal after it is damaged: {cause}")),
            false => Self::tampered(seq, cause),
        }
    }
}
