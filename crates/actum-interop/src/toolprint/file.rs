//! Files of envelopes: one in any layout, or one on each line.
//!
//! The protocol defines no file. If any receipt names a parent, the file is taken for a chain, in
//! which each must name the line before. Otherwise it is a collection of independent receipts.

use std::iter;
use std::path::Path;

use super::{Checks, DidKeyResolver, Envelope, Hash, Plaintext, Rejection, Status, Verified};
use crate::findings::{Fault, Findings};
use crate::input::{Lines, Source, inspect_all, read_whole};
use crate::json::{self, ParseError, Value};
use crate::keys::{Digest, Verifier, sha256};
use crate::links::Breaks;
use crate::record::content_id;
use crate::{Error, Format, Options, Record, Report, Trust, Verdict};

const MAX_SIGNERS: usize = 64;

/// The largest file that is tried as one envelope spread over several lines.
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

const CANNOT_PROVE: &[&str] = &[
    "that it is complete: receipts can be removed from either end of a chain unseen",
    "that a parent is the original: a link names only its id, which another receipt can reuse",
    "what the values were, without their plaintext; integers beyond 2^53 are hashed rounded",
    "that a receipt was not replayed, or was made at the time it claims",
];

pub(crate) fn verify(path: &Path, trust: &Trust, options: &Options) -> Result<Report, Error> {
    check_plaintext(path, &options.plaintext)?;
    let inspect = |verifier: &mut Verifier, bytes: &[u8]| -> Result<Verified, Fault> {
        let plaintext = options.plaintext.clone();
        let checks = Checks { resolver: &DidKeyResolver, window: options.window, plaintext };
        Ok(checks.run(&Envelope::from_value(&json::parse(bytes)?)?, verifier)?)
    };
    let mut file = File::default();
    let entries = inspect_all(open(path)?, inspect, |position, result| match result {
        Ok(verified) => file.extend(position, &verified, trust),
        // With no whole envelope before it, a cut one leaves nothing to stand on.
        Err(fault) if position == 0 && fault.reason == "malformed" => {
            file.findings.add(position, fault.meaning(Verdict::Tampered))
        }
        Err(fault) => file.findings.add(position, fault),
    })?;

    let File { mut findings, breaks, signers, chained, first_orphan, half_trusted, .. } = file;
    let identify = |(): &mut (), bytes: &[u8]| {
        Some(name(&Envelope::from_json(bytes).ok()?.unverified_receipt().ok()?.id))
    };
    breaks.explain("parent", || open(path), identify, &mut findings)?;
    match first_orphan {
        Some(position) if chained => {
            findings
                .add(position, Fault::new("parent", "it names no parent, so the chain breaks"))?;
        }
        Some(_) => findings.notes.push(
            "no receipt names a parent, so any of them could be removed, repeated or moved unseen"
                .into(),
        ),
        None => {}
    }
    if half_trusted {
        let note = "only one party is trusted, and it could have made the other's key; trust both";
        findings.notes.push(note.into());
    }
    let pinned = !trust.is_empty() && !signers.is_empty();
    Ok(Report { signers, ..findings.conclude(Format::Toolprint, entries, pinned, CANNOT_PROVE) })
}

fn check_plaintext(path: &Path, plaintext: &Plaintext) -> Result<(), Error> {
    for value in plaintext.args.iter().chain(&plaintext.response) {
        Hash::of(value).map_err(|why| Error::Usage(format!("cannot hash the plaintext: {why}")))?;
        if open(path)?.nth(1).is_some() {
            return Err(Error::Usage(
                "plaintext belongs to one call; give a file with one envelope".into(),
            ));
        }
    }
    Ok(())
}

#[derive(Default)]
struct File {
    last: Option<Digest>,
    chained: bool,
    /// The first receipt after the first that names no parent.
    first_orphan: Option<u64>,
    half_trusted: bool,
    signers: Vec<String>,
    breaks: Breaks,
    findings: Findings,
}

impl File {
    fn extend(&mut self, position: u64, verified: &Verified, trust: &Trust) -> Result<(), Error> {
        let receipt = verified.receipt();
        for did in [&receipt.agent.did, &receipt.tool.did] {
            if self.signers.len() < MAX_SIGNERS && !self.signers.contains(did) {
                self.signers.push(did.clone());
            }
        }
        let keys = [verified.agent_key(), verified.tool_key()];
        let trusted = keys.iter().filter(|key| trust.includes(key)).count();
        if trusted < trust.len().min(2) {
            let message = if trusted == 0 {
                "neither signer is trusted"
            } else {
                "one signer is not trusted"
            };
            self.findings
                .add(position, Fault::new("untrusted_key", message).meaning(Verdict::WrongKey))?;
        } else {
            self.half_trusted |= trusted == 1;
        }

        let (own, parent) = (name(&receipt.id), receipt.parent.as_deref().map(name));
        let last = self.last.replace(own);
        self.chained |= parent.is_some();
        match parent {
            Some(_) if position == 0 => {
                self.findings
                    .notes
                    .push("the first receipt names a parent that is not here".into());
            }
            Some(_) if parent != last => self.breaks.add(position, own, parent),
            None if position > 0 => self.first_orphan = self.first_orphan.or(Some(position)),
            _ => {}
        }
        Ok(())
    }
}

fn name(id: &str) -> Digest {
    sha256(&[id.as_bytes()])
}

impl From<Rejection> for Fault {
    fn from(Rejection { reason, message }: Rejection) -> Self {
        let verdict =
            if reason == "timestamp" { Verdict::OutsideWindow } else { Verdict::Tampered };
        Self::new(reason, message).meaning(verdict)
    }
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Source + Send>, Error> {
    let mut lines = Lines::open(path)?;
    let first = lines.next().transpose()?.unwrap_or_default();
    let small = path.metadata().map_err(Error::reading(path))?.len() <= MAX_DOCUMENT_BYTES;
    if small && json::parse(&first) == Err(ParseError::CutShort) {
        let whole = read_whole(path)?.trim_ascii().to_vec();
        if first.trim_ascii() == b"{" || json::parse(&whole).is_ok() {
            return Ok(Box::new(iter::once(Ok(whole))));
        }
    }
    Ok(Box::new(iter::once(Ok(first)).chain(lines)))
}

/// Turns envelopes into records, linking each to the one before where it names it.
pub(crate) fn converter() -> impl FnMut(&[u8]) -> Option<Record> {
    let mut last: Option<(String, String)> = None;
    move |bytes| {
        let envelope = Envelope::from_json(bytes).ok()?;
        let receipt = envelope.unverified_receipt().ok()?;
        let id = content_id("toolprint", envelope.to_json().as_bytes());
        let before = last.replace((receipt.id.clone(), id.clone()));
        let details = Value::object([
            ("id", Some(receipt.id.as_str().into())),
            ("parent", receipt.parent.as_deref().map(Value::from)),
            ("tool", Some(receipt.tool.did.as_str().into())),
            ("args_hash", Some(receipt.args_hash.to_string().into())),
            ("response_hash", Some(receipt.response_hash.to_string().into())),
        ]);
        Some(Record {
            id,
            time: receipt.time().ok(),
            agent: Some(receipt.agent.did.clone()),
            action: Some(receipt.name.clone()),
            status: Some(match receipt.status {
                Status::Ok => crate::Status::Ok,
                Status::Error => crate::Status::Failed,
            }),
            parent: before
                .filter(|(uuid, _)| Some(uuid) == receipt.parent.as_ref())
                .map(|(_, id)| id),
            details: Some(details.to_portable()),
            ..Record::default()
        })
    }
}
