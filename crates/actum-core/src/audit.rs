//! Audit reports: many entries with their values and proofs, checked in one pass.
//!
//! A report is one JSON document, laid out a part to a line so that it never has to be held whole:
//!
//! ```text
//! {"actum_report":1,
//! "unproved":{…},
//! "checkpoint":"…",
//! "entries":[
//! {"entry":{…},"fields":[…],"proof":[…]},
//! {"entry":{…},"fields":[…],"proof":[…]}
//! ],"decisions":1,"sha256":"…"}
//! ```
//!
//! The entries get a receipt's checks. `sha256` covers the lines before it and so shows any edit,
//! but no key signs it: someone who recomputes it can change `unproved` or leave entries out. So
//! `unproved` has no part in the verdict, and no report proves that it is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::canonical::Member;
use crate::checkpoint::SignedCheckpoint;
use crate::entry::{Kind, Span, Status};
use crate::receipt::{MAX_RECEIPT, Proofs, Proved, announced, changed};
use crate::verify::{Fault, Problem, Report};
use crate::{FORMAT, Fingerprint, Hash, Text, Value};

/// What a reader of any report must be told.
pub const CAVEAT: &str = "A report cannot prove that it is complete: entries, outcomes included, \
    may have been left out. Only the stream can show that.";

/// What a report that passed every check holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Checked {
    /// The checkpoint that the entries are in.
    pub checkpoint: SignedCheckpoint,
    /// How many decisions it holds.
    pub decisions: u64,
    /// How many of its entries have values that it does not show.
    pub withheld: u64,
    /// What its maker said of it. Nothing vouches for this.
    pub unproved: Value,
}

/// Whether a file that starts with `bytes` was meant as a report, even if it has been changed.
pub fn looks_like(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(60)];
    let has = |part: &[u8]| memchr::memmem::find(start, part).is_some();
    has(br#""actum_report""#) || (has(br#""unproved":{"#) && !has(br#""actum_receipt""#))
}

/// The lines of a report that come before its entries.
pub fn opening(unproved: &Value, checkpoint: &SignedCheckpoint) -> [String; 4] {
    [
        format!("{{\"actum_report\":{FORMAT},\n"),
        format!("\"unproved\":{unproved},\n"),
        format!("\"checkpoint\":{},\n", Text::from(checkpoint.to_string()).spelt()),
        "\"entries\":[\n".into(),
    ]
}

/// Verifies a report, holding one line of it at a time.
pub fn verify(
    mut file: impl BufRead,
    trust: Option<Fingerprint>,
) -> io::Result<(Report, Option<Checked>)> {
    let (mut checker, mut line) = (Checker::default(), Vec::new());
    let problem = loop {
        line.clear();
        if (&mut file).take(MAX_RECEIPT as u64).read_until(b'\n', &mut line)? == 0 {
            break (checker.next != Part::Nothing).then(|| altered("was cut short"));
        }
        match checker.push(&line) {
            Err(problem) if checker.format > FORMAT => {
                break newer(line.as_slice().chain(file), trust).or(Some(problem));
            }
            Err(problem) => break Some(problem),
            Ok(()) => {}
        }
    };
    // Until the last line nothing shows that the checkpoint was signed, so no part holds alone.
    let Some(Proofs { checkpoint, keys, .. }) = checker.proofs.filter(|_| problem.is_none()) else {
        return Ok((Report::new(None, trust, 0).conclude(trust, problem), None));
    };
    let doubted = |span: &Span| {
        let words = &checker.held[checker.held.partition_point(|it| it.0 < span.first / 64)..];
        let mut seqs = words.iter().flat_map(|&(word, bits)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| word * 64 + bit)
        });
        seqs.find(|seq| *seq >= span.first).is_some_and(|seq| seq <= span.last)
    };
    let report = Report {
        in_doubt: keys.revoked.into_iter().filter(doubted).collect(),
        ..Report::new(Some(keys.fingerprint), trust, checker.entries)
    };
    let report = report.conclude(trust, None);
    let Checker { decisions, withheld, unproved, .. } = checker;
    let checked = Checked { checkpoint, decisions, withheld, unproved };
    let checked = report.problem.is_none().then_some(checked);
    Ok((report, checked))
}

/// The problem with a report whose only fault may be that a later release made it.
fn newer(mut entries: impl BufRead, trust: Option<Fingerprint>) -> Option<Problem> {
    let next = || {
        let mut line = String::new();
        (&mut entries).take(MAX_RECEIPT as u64).read_line(&mut line).ok()?;
        let proved: BTreeMap<&str, &RawValue> =
            serde_json::from_str(line.trim_end_matches([',', '\n'])).ok()?;
        Some(proved.get("entry")?.get().to_owned())
    };
    announced(std::iter::from_fn(next), trust)
}

/// A check of a report in progress. A report's writer uses one too, for the last line.
#[derive(Debug, Default)]
pub struct Checker {
    next: Part,
    hasher: Sha256,
    format: u64,
    unproved: Value,
    checkpoint: Text,
    proofs: Option<Proofs>,
    /// Intents whose outcome has not come yet.
    open: BTreeSet<u64>,
    /// The entries held, the key history apart, to compare with revocations that follow: each
    /// run of 64 that has any, and a bit for each.
    held: Vec<(u64, u64)>,
    entries: u64,
    decisions: u64,
    withheld: u64,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Part {
    #[default]
    Format,
    Unproved,
    Checkpoint,
    List,
    Entry,
    Closing,
    Nothing,
}

fn altered(cause: &str) -> Problem {
    changed("report", cause)
}

/// The value in a line that is `start`, a value and a comma.
fn member<T: Member>(line: &str, start: &str) -> Option<T> {
    T::read(line.strip_prefix(start)?.strip_suffix(",\n")?)
}

impl Checker {
    /// The line that must follow the last entry.
    pub fn closing(&self) -> String {
        let sum = Hash(self.hasher.clone().finalize().into());
        format!("],\"decisions\":{},\"sha256\":\"{sum}\"}}\n", self.decisions)
    }

    /// Checks the next line, which includes its newline.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let line = std::str::from_utf8(bytes).map_err(|_| altered("is not UTF-8"))?;
        let resaved = || {
            altered(
                "was changed, or saved with other line ends, indentation or a byte-order mark; \
                 ask for the file again, and copy it without opening it in an editor",
            )
        };
        self.next = match self.next {
            Part::Format => {
                self.format = member(line, "{\"actum_report\":").ok_or_else(resaved)?;
                Part::Unproved
            }
            Part::Unproved => {
                self.unproved = member(line, "\"unproved\":").ok_or_else(resaved)?;
                Part::Checkpoint
            }
            Part::Checkpoint => {
                self.checkpoint = member(line, "\"checkpoint\":").ok_or_else(resaved)?;
                Part::List
            }
            Part::List if line == "\"entries\":[\n" => Part::Entry,
            Part::List => return Err(resaved()),
            Part::Entry => {
                let text = line.strip_suffix('\n').ok_or_else(|| altered("was cut short"))?;
                let more = text.strip_suffix(',');
                self.entry(more.unwrap_or(text))?;
                if more.is_some() { Part::Entry } else { Part::Closing }
            }
            Part::Closing if line == self.closing() => {
                self.proofs.as_ref().expect("an entry came first").finish()?;
                Part::Nothing
            }
            Part::Closing => {
                return Err(altered("was edited: its last line does not match those before it"));
            }
            Part::Nothing => return Err(altered("has something added after its end")),
        };
        self.hasher.update(bytes);
        Ok(())
    }

    fn entry(&mut self, text: &str) -> Result<(), Problem> {
        let proved = Proved::parse(text).map_err(|cause| {
            altered(&format!("was changed on line {}: {cause}", self.entries + 5))
        })?;
        let proofs = match &mut self.proofs {
            Some(proofs) => proofs,
            none => {
                none.insert(Proofs::begin("report", self.format, &self.checkpoint, &proved.entry)?)
            }
        };
        let given = proved.fields.len();
        let (entry, revealed) = proofs.check(proved)?;
        let seq = entry.header.seq;
        // All or none, so that one telling argument cannot be dropped from among the others.
        if revealed.len() != given {
            return Err(Problem::tampered(seq, "some of its values were taken out"));
        }
        self.entries += 1;
        self.withheld += u64::from(given == 0 && entry.header.values.is_some());
        match &entry.kind {
            Kind::Genesis(_) | Kind::Key(_) => return Ok(()),
            Kind::Intent(_) => self.decisions += u64::from(self.open.insert(seq)),
            Kind::Outcome(it) if it.status == Status::Open || !self.open.remove(&it.intent) => {
                let cause = "it is not the one outcome of an earlier intent in the report";
                return Err(Problem::about(Fault::Invalid, seq, cause));
            }
            _ => {}
        }
        match self.held.last_mut() {
            Some((word, bits)) if *word == seq / 64 => *bits |= 1 << (seq % 64),
            _ => self.held.push((seq / 64, 1 << (seq % 64))),
        }
        Ok(())
    }
}
