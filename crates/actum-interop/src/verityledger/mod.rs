//! VerityLedger 0.1.0: an unsigned hash chain for each session, interleaved in one file.

mod convert;
mod report;

use std::path::Path;

use foldhash::HashMap;

pub use convert::VerityLedgerWriter;
pub(crate) use convert::record;
pub(crate) use report::ReportEntries;

use crate::findings::{Fault, Findings};
use crate::input::{Lines, Source, inspect_all};
use crate::json::{self, Members, Style, Value, with_recovered_key_order};
use crate::keys::{Digest, prefixed_hex, sha256};
use crate::links::Breaks;
use crate::{Error, Format, Report, Session, Trust, Verdict};

const GENESIS: Digest = [0; 32];

const CANNOT_PROVE: &[&str] = &[
    "who wrote it: nothing is signed, so anyone can rewrite it and recompute the hashes",
    "that it is complete: a session's last entries, or a whole session, can be removed unseen",
    "that a call was recorded before it ran, or at the time it claims",
];

pub(crate) fn verify_log(path: &Path, trust: &Trust) -> Result<Report, Error> {
    let chains = Chains::check(Lines::open(path)?, || Lines::open(path))?;
    Ok(chains.conclude(Format::VerityLedger, trust))
}

/// Nothing protects a report's summary, so it is recomputed and compared.
pub(crate) fn verify_report(path: &Path, trust: &Trust) -> Result<Report, Error> {
    let mut source = ReportEntries::open(path)?;
    let mut chains = Chains::check(&mut source, || ReportEntries::open(path))?;
    let (claims, entries) = (source.claims, chains.entries);
    let contradiction = |message: String| Fault::new("summary", message);
    if source.damaged {
        let fault =
            Fault::malformed("the report is cut short or is not valid JSON; export it again");
        chains.findings.add(entries, fault)?;
    }
    if let Some(other) =
        chains.chains.iter().find(|c| Some(&c.session.id) != claims.session.as_ref())
    {
        let message = format!("session {:?} is not the one the report names", other.session.id);
        chains.findings.add(other.start, contradiction(message))?;
    }
    match claims.entry_count {
        Some(count) if count == entries => {}
        Some(count) => {
            let fault =
                contradiction(format!("the report counts {count} entries but has {entries}"));
            let verdict = if count > entries { Verdict::Truncated } else { Verdict::Tampered };
            chains.findings.add(count.min(entries), fault.meaning(verdict))?;
        }
        None => {
            chains.findings.add(entries, contradiction("the report has no entry_count".into()))?
        }
    }
    let says_valid = claims.chain_valid == Some(true) && claims.break_index.is_none();
    if says_valid && !chains.findings.is_clean() {
        chains.findings.notes.push("the report claims to be valid, and is not".into());
    } else if !says_valid && chains.findings.is_clean() && chains.recovered == 0 {
        let message = "the report does not call its chain valid, yet it holds: one has been edited";
        let position = claims.break_index.unwrap_or(0).min(entries);
        chains.findings.add(position, contradiction(message.into()))?;
    }
    let report = chains.conclude(Format::VerityLedgerReport, trust);
    Ok(Report { claims_valid: claims.chain_valid, ..report })
}

#[derive(Default)]
struct Chains {
    chains: Vec<Chain>,
    by_session: HashMap<Vec<u8>, usize>,
    entries: u64,
    recovered: u64,
    breaks: Breaks,
    findings: Findings,
}

struct Chain {
    session: Session,
    start: u64,
    head: Option<Digest>,
}

impl Chains {
    fn check<I: Source + Send>(
        source: impl Source + Send,
        reopen: impl FnOnce() -> Result<I, Error>,
    ) -> Result<Self, Error> {
        let mut this = Self::default();
        let inspect = |(): &mut (), line: &[u8]| Entry::inspect(line);
        this.entries = inspect_all(source, inspect, |position, entry| match entry {
            Ok(entry) => this.extend(position, entry),
            Err(fault) => this.findings.add(position, fault),
        })?;
        let identify = |(): &mut (), line: &[u8]| {
            let entry = Entry::inspect(line).ok()?;
            Some(entry.name(&entry.hash?))
        };
        std::mem::take(&mut this.breaks).explain("link", reopen, identify, &mut this.findings)?;
        Ok(this)
    }

    fn extend(&mut self, position: u64, entry: Entry) -> Result<(), Error> {
        let index = self.by_session.get(&entry.session).copied().unwrap_or_else(|| {
            let id = String::from_utf8_lossy(&entry.session).into_owned();
            let session = Session { id, entries: 0, first_bad: None, ended: false };
            self.chains.push(Chain { session, start: position, head: Some(GENESIS) });
            self.by_session.insert(entry.session.clone(), self.chains.len() - 1);
            self.chains.len() - 1
        });
        let Chain { session, head, .. } = &mut self.chains[index];
        let linked = entry.previous.is_some() && entry.previous == *head;
        if !linked || entry.fault.is_some() {
            session.first_bad.get_or_insert(session.entries);
        }
        session.entries += 1;
        session.ended = entry.ends_session;
        *head = entry.hash;
        self.recovered += u64::from(entry.recovered);
        match (linked, &entry.fault, entry.hash.zip(entry.previous)) {
            (true, None, _) => {}
            (true, Some(fault), _) => self.findings.add(position, Fault::clone(fault))?,
            (false, None, Some((hash, previous))) => {
                let previous = (previous != GENESIS).then(|| entry.name(&previous));
                self.breaks.add(position, entry.name(&hash), previous);
            }
            (false, ..) => {
                let message = "its previous_hash is not the hash of its session's last entry";
                self.findings.add(position, Fault::new("link", message))?;
            }
        }
        Ok(())
    }

    fn conclude(mut self, format: Format, trust: &Trust) -> Report {
        self.findings.note_recovered_keys(self.recovered);
        if let open @ 1.. = self.chains.iter().filter(|chain| !chain.session.ended).count() {
            self.findings.notes.push(format!(
                "sessions with no session_end: {open}; they are running, crashed or were cut short"
            ));
        }
        if !trust.is_empty() {
            self.findings
                .notes
                .push("the trusted key was not used: this format is unsigned".into());
        }
        let sessions = self.chains.into_iter().map(|chain| chain.session).collect();
        Report { sessions, ..self.findings.conclude(format, self.entries, false, CANNOT_PROVE) }
    }
}

/// What can be learnt from one line alone.
struct Entry {
    session: Vec<u8>,
    previous: Option<Digest>,
    /// As stored, whether or not it is right.
    hash: Option<Digest>,
    fault: Option<Box<Fault>>,
    recovered: bool,
    ends_session: bool,
}

impl Entry {
    fn inspect(line: &[u8]) -> Result<Self, Fault> {
        let mut content = json::parse(line)?;
        let hash = content.remove("hash").and_then(|hash| prefixed_hex("", hash.as_str()?));
        check_members(&content).map_err(Fault::malformed)?;
        let matched = with_recovered_key_order(&content, Style::PythonAscii, |bytes, _| {
            (hash == Some(sha256(&[bytes]))).then_some(())
        });
        Ok(Self {
            session: match content.get("session_id") {
                Some(Value::Str(id)) => id.to_vec(),
                _ => content.label("session_id").unwrap_or_default().into_bytes(),
            },
            previous: content.str("previous_hash").and_then(|hash| prefixed_hex("", hash)),
            hash,
            fault: matched.is_none().then(|| mismatch(line).into()),
            recovered: matched == Some(((), true)),
            ends_session: content.str("event_type") == Some("session_end"),
        })
    }

    /// Scopes a hash to this session, so that a link into another is not taken for a fork.
    fn name(&self, hash: &Digest) -> Digest {
        sha256(&[hash, &self.session])
    }
}

/// The members that the hash covers.
fn check_members(content: &Value) -> Result<(), String> {
    let names = ["id", "session_id", "timestamp", "event_type", "data", "previous_hash"];
    let members = Members::of(content, "the entry", &names)?;
    names.iter().try_for_each(|name| members.value(name).map(drop))
}

fn mismatch(line: &[u8]) -> Fault {
    let hint = match memchr::memmem::find(line, b" at 0x") {
        Some(_) => {
            "; it holds a Python object's address, and VerityLedger hashes a different address from \
             the one it stores, so it may be untouched but nobody can verify it"
        }
        None => "",
    };
    Fault::new("hash", format!("its content does not match its hash{hint}"))
}
