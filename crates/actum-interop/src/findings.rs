//! Collects what is wrong with a file and draws the verdict.

use crate::json::ParseError;
use crate::{Error, Format, Problem, Report, Verdict};

/// What is wrong with a record, wherever it stands.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
    /// What it means for the file; `None` where the record cannot be checked at all.
    verdict: Option<Verdict>,
}

impl Fault {
    /// A fault that means tampering.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), verdict: Some(Verdict::Tampered) }
    }

    pub fn malformed(message: impl Into<String>) -> Self {
        Self::new("malformed", message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self { verdict: None, ..Self::new("unsupported", message) }
    }

    pub fn meaning(self, verdict: Verdict) -> Self {
        Self { verdict: Some(verdict), ..self }
    }
}

impl From<ParseError> for Fault {
    fn from(error: ParseError) -> Self {
        match error {
            ParseError::Syntax(_) => Self::malformed(error.to_string()),
            ParseError::CutShort => Self::malformed(error.to_string()).meaning(Verdict::Unfinished),
            ParseError::TooDeep => Self::unsupported(error.to_string()),
        }
    }
}

/// The earliest fault, and the earliest that an honest writer could not have caused.
#[derive(Default)]
pub(crate) struct Findings {
    first: Option<(u64, Fault)>,
    first_but_forks: Option<(u64, Fault)>,
    pub notes: Vec<String>,
}

impl Findings {
    /// Fails if the record cannot be checked, unless the file is already known to be bad.
    pub fn add(&mut self, position: u64, fault: Fault) -> Result<(), Error> {
        if fault.verdict.is_none() && self.is_clean() {
            return Err(Error::Unsupported(format!(
                "cannot check entry {position}: {}; check the file with the tool that wrote it",
                fault.message
            )));
        }
        let precedes = |known: &Option<(u64, Fault)>| known.as_ref().is_none_or(|k| position < k.0);
        if fault.verdict != Some(Verdict::Forked) && precedes(&self.first_but_forks) {
            self.first_but_forks = Some((position, fault.clone()));
        }
        if precedes(&self.first) {
            self.first = Some((position, fault));
        }
        Ok(())
    }

    /// Like `add`, for a better explanation of a position that may already have a fault.
    pub fn replace(&mut self, position: u64, fault: Fault) {
        for known in [&mut self.first, &mut self.first_but_forks] {
            if known.as_ref().is_none_or(|(first, _)| position <= *first) {
                *known = Some((position, fault.clone()));
            }
        }
    }

    pub fn is_clean(&self) -> bool {
        self.first.is_none()
    }

    pub fn note_recovered_keys(&mut self, records: u64) {
        if records > 0 {
            self.notes.push(format!(
                "entries that hold only with numeric keys in numeric order, as Python hashed them: \
                 {records}; they are intact, though a plain check calls them changed"
            ));
        }
    }

    /// `pinned` says that the records were checked against a trusted key.
    pub fn conclude(
        mut self,
        format: Format,
        entries: u64,
        pinned: bool,
        cannot_prove: &[&'static str],
    ) -> Report {
        let meaning = |(position, fault): &(u64, Fault)| match fault.verdict {
            // A crash cuts only the last line.
            Some(Verdict::Unfinished) if position + 1 < entries => Verdict::Tampered,
            // With no trusted key, nothing before the cut is verified either.
            Some(Verdict::Unfinished) if !pinned => Verdict::Truncated,
            verdict => verdict.unwrap_or(Verdict::Tampered),
        };
        let verdict = match (&self.first, &self.first_but_forks) {
            (None, _) if pinned => Verdict::Verified,
            (None, _) => Verdict::Consistent,
            // A fork must not hide an edit that follows it.
            (Some(fork), Some(later)) if fork.0 < later.0 => {
                self.notes.push(format!("after the fork, entry {}: {}", later.0, later.1.message));
                Some(meaning(later)).filter(|v| v.exit_code() == 1).unwrap_or(Verdict::Forked)
            }
            (Some(first), _) => meaning(first),
        };
        Report {
            format,
            verdict,
            entries,
            first_bad: self.first.as_ref().map(|(position, _)| *position),
            problem: self.first.map(|(position, Fault { reason, message, .. })| Problem {
                position,
                reason,
                message,
            }),
            trusted: pinned && verdict.exit_code() != 1,
            signers: Vec::new(),
            head: None,
            sessions: Vec::new(),
            claims_valid: None,
            notes: self.notes,
            cannot_prove: cannot_prove.to_vec(),
        }
    }
}
