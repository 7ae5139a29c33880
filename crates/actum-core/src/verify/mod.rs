//! Verifying a stream, in bounded memory and on all cores.
//!
//! `block` reads lines, `chain` checks that the signing key sealed them, this file checks that what
//! they say can be true, and `report` draws the verdict.

mod block;
mod chain;
mod parallel;
mod report;

pub use block::{BODY_PREFIX, BODY_SUFFIX, Blocks, MAX_COMMIT, Stop, Stored};
pub use chain::Head;
pub use report::{Fault, Problem, Report, Verdict};

use crate::Fingerprint;
use crate::approvals::Approvals;
use crate::checkpoint::SignedCheckpoint;
use crate::entry::{Entry, Kind, Status};
use block::Block;

/// Whom the verifier trusts. Nothing found inside the evidence can add to it.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// The stream that is expected. Without it the best verdict is [`Verdict::Untrusted`].
    pub fingerprint: Option<Fingerprint>,
    /// Checkpoints kept from earlier, which the stream must contain.
    pub checkpoints: Vec<SignedCheckpoint>,
}

impl From<Fingerprint> for Trust {
    fn from(fingerprint: Fingerprint) -> Self {
        Self { fingerprint: Some(fingerprint), checkpoints: Vec::new() }
    }
}

/// Entries that a good seal covers. Only a [`Verifier`] makes one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sealed {
    /// Where `bytes` starts in the stream.
    pub position: u64,
    /// The bytes that the entries' ranges refer to.
    pub bytes: Vec<u8>,
    /// The entries, in order.
    pub entries: Vec<Stored>,
}

/// A verification in progress.
#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    head: Option<Head>,
    approvals: Approvals,
    open: OpenIntents,
    /// The number of entries that have passed every check.
    passed: u64,
    problem: Option<Problem>,
    /// The bytes after the last seal, and the problem that they are if anything follows them.
    unfinished: Option<(u64, Problem)>,
    unrecorded_calls: u64,
    recoveries: u64,
}

impl Verifier {
    /// Starts at the beginning of a stream.
    pub fn new(mut trust: Trust) -> Self {
        trust.checkpoints.sort_by_key(|held| held.checkpoint.size);
        Self {
            trust,
            head: None,
            approvals: Approvals::default(),
            open: OpenIntents::default(),
            passed: 0,
            problem: None,
            unfinished: None,
            unrecorded_calls: 0,
            recoveries: 0,
        }
    }

    /// Carries on after `head`, taking the caller's word for all that precedes it. This is for
    /// following a stream; a verdict on a whole stream starts from [`Verifier::new`].
    pub fn resume(trust: Trust, head: Head, approvals: Approvals) -> Self {
        let passed = head.seal.size;
        let open = OpenIntents { known_from: passed, bits: Vec::new() };
        Self { head: Some(head), approvals, open, passed, ..Self::new(trust) }
    }

    /// The stream as of the last good seal.
    pub fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    /// The approvers and live requests after the last good entry.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// What [`Verifier::resume`] needs to carry on from here.
    pub fn into_state(self) -> (Option<Head>, Approvals) {
        (self.head, self.approvals)
    }

    fn absorb(&mut self, mut block: Block) -> Sealed {
        let position = self.head.as_ref().map_or(0, |head| head.position);
        if let Some((_, problem)) = self.unfinished.take() {
            self.problem.get_or_insert(problem);
        }
        let start = self.passed;
        if self.problem.is_none() {
            let extended = chain::extend(&mut self.head, &block, &self.trust);
            self.problem = self.sort_out_tail(&block, position, extended.err());
            let sealed = self.head.as_ref().map_or(0, |head| head.seal.size);
            for stored in &block.entries[..(sealed - start) as usize] {
                if let Err(cause) = self.check_meaning(&stored.entry) {
                    self.problem = Some(Problem::about(Fault::Invalid, self.passed, &cause));
                    break;
                }
                self.passed += 1;
            }
        }
        block.entries.truncate((self.passed - start) as usize);
        Sealed { position, bytes: block.bytes, entries: block.entries }
    }

    /// Tells an unfinished write after the block's last good seal from damage.
    fn sort_out_tail(
        &mut self,
        block: &Block,
        base: u64,
        found: Option<Problem>,
    ) -> Option<Problem> {
        let (size, end) = self.head.as_ref().map_or((0, 0), |it| (it.seal.size, it.position));
        let unsealed = block.bytes.len() as u64 - (end - base);
        let every_seal_holds = block.seals.last().is_none_or(|it| base + it.end as u64 == end);
        let torn = match &block.stop {
            Some(stop) if stop.cause.is_some() => every_seal_holds && block.could_be_torn(stop),
            _ => found.is_none(),
        };
        let unsealed_problem = || Problem::tampered(size, "no seal covers it");
        match found {
            None if unsealed == 0 => None,
            // A stream appears with its first commit whole, so no crash leaves that one unfinished.
            _ if torn && size > 0 && unsealed <= MAX_COMMIT as u64 => {
                self.unfinished = Some((unsealed, found.unwrap_or_else(unsealed_problem)));
                None
            }
            _ => Some(found.unwrap_or_else(unsealed_problem)),
        }
    }

    fn check_meaning(&mut self, entry: &Entry) -> Result<(), String> {
        let seq = entry.header.seq;
        match &entry.kind {
            Kind::Intent(_) => self.open.insert(seq),
            Kind::Outcome(outcome) if outcome.status == Status::Open => {
                return Err("an outcome cannot leave its decision open".into());
            }
            Kind::Outcome(outcome) if !self.open.remove(outcome.intent) => {
                let intent = outcome.intent;
                return Err(format!("entry {intent} is not an earlier intent without an outcome"));
            }
            Kind::Gap(gap) => {
                self.unrecorded_calls = self.unrecorded_calls.saturating_add(gap.count)
            }
            Kind::Recovery(_) => self.recoveries += 1,
            _ => {}
        }
        let head = self.head.as_ref().expect("a sealed entry has a head");
        self.approvals.apply(&head.keys.fingerprint, entry)
    }

    /// The first thing found wrong in the bytes so far, whoever they belong to.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// The verdict, taking the bytes so far as the whole stream.
    pub fn report(&self) -> Report {
        let keys = self.head.as_ref().map(|head| &head.keys);
        let report = Report {
            unfinished_bytes: self.unfinished.as_ref().map_or(0, |(bytes, _)| *bytes),
            in_doubt: keys.map(|keys| keys.revoked.clone()).unwrap_or_default(),
            predecessor: keys.and_then(|keys| keys.predecessor.clone()),
            unrecorded_calls: self.unrecorded_calls,
            recoveries: self.recoveries,
            ..Report::new(keys.map(|keys| keys.fingerprint), self.trust.fingerprint, self.passed)
        };
        report.conclude(self.trust.fingerprint, self.problem.clone().or_else(|| self.shortfall()))
    }

    /// What is wrong with a stream whose every line holds.
    fn shortfall(&self) -> Option<Problem> {
        let Some(Head { keys, seal, .. }) = &self.head else {
            let message = "there is nothing to check: it has no entries".into();
            return Some(Problem { fault: Fault::Empty, entry: None, message });
        };
        self.trust.checkpoints.iter().find_map(|held| {
            let (stream, size) = (held.checkpoint.fingerprint, held.checkpoint.size);
            if stream != keys.fingerprint {
                let message = format!("the checkpoint is of another stream, {stream}");
                Some(Problem { fault: Fault::WrongKey, entry: None, message })
            } else if size > seal.size {
                let cause =
                    format!("it is missing: a checkpoint shows that there were {size} entries");
                Some(Problem::about(Fault::Truncated, seal.size, &cause))
            } else if !keys.signing_history.iter().any(|(_, key)| held.is_signed_by(key)) {
                let message = "none of the stream's signing keys signed the checkpoint".into();
                Some(Problem { fault: Fault::WrongKey, entry: None, message })
            } else {
                None
            }
        })
    }
}

/// The intents that have no outcome yet, at one bit for each entry.
#[derive(Debug, Default)]
struct OpenIntents {
    /// Earlier entries were not seen, so outcomes for them are let through.
    known_from: u64,
    bits: Vec<u64>,
}

impl OpenIntents {
    fn insert(&mut self, seq: u64) {
        let at = (seq - self.known_from) as usize;
        self.bits.resize(at / 64 + 1, 0);
        self.bits[at / 64] |= 1 << (at % 64);
    }

    fn remove(&mut self, seq: u64) -> bool {
        let Some(at) = seq.checked_sub(self.known_from) else { return true };
        let Some(word) = self.bits.get_mut((at / 64) as usize) else { return false };
        let before = *word;
        *word &= !(1 << (at % 64));
        *word != before
    }
}
