//! The write path: `queue` gathers callers, `tail` authenticates the stream, `place` turns drafts
//! into entries, and `commit` seals them and makes them durable.

mod commit;
mod create;
pub mod gap;
mod place;
mod queue;
mod tail;

use std::sync::Arc;

use actum_core::checkpoint::Checkpoint;
use serde::{Deserialize, Serialize};

pub use commit::{Body, Commit};
pub use create::{create, predecessor};
pub use queue::{Job, Queue, Sink};

use crate::draft::prepare::Prepared;
use crate::rules::Ruling;
use crate::store::Folder;
use crate::{Code, Error, Options, Result, Text, Time};
use tail::Tail;

/// How many drafts may wait to be tried again.
pub const MAX_OWED: usize = 100_000;

/// The promise that an entry is in the stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// Its sequence number.
    pub seq: u64,
    /// Its id.
    pub id: Text,
    /// Whether an earlier draft had already recorded it.
    pub duplicate: bool,
}

/// What became of some drafts. They are recorded in order, up to the first that fails.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Appended {
    /// One for each draft that was recorded.
    pub acks: Vec<Ack>,
    /// Why the next was not, if there was one. None after it was tried.
    pub error: Option<Error>,
}

impl Appended {
    /// The acknowledgements, if every draft was recorded.
    pub fn all(self) -> Result<Vec<Ack>> {
        self.error.map_or(Ok(self.acks), Err)
    }

    /// The acknowledgement of a single draft.
    pub fn one(self) -> Result<Ack> {
        self.all()?.pop().ok_or_else(|| Error::bad_input("there was no draft to record"))
    }
}

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// One process's hold on a stream.
pub struct Writer {
    options: Arc<Options>,
    folder: Folder,
    /// The stream as this process last left it. Any failure drops it, so that the next commit
    /// starts from what is really on disk.
    tail: Option<Tail>,
    memory: Memory,
    /// Drafts that could not be written and must be, before anything else is.
    owed: Vec<Prepared>,
}

/// What must outlive a failure.
#[derive(Default)]
pub struct Memory {
    /// The last commit that this process acknowledged, synced or not.
    signed: Option<Checkpoint>,
    /// Where the bytes begin that this process wrote, or tried to, and has not seen synced.
    unsynced_from: Option<u64>,
    /// Unrecorded calls that could not be noted on disk either.
    gaps: Vec<Time>,
}

impl Sink for Writer {
    type Draft = Prepared;

    fn new(options: Arc<Options>) -> Self {
        let folder = Folder(options.location.clone());
        Self { options, folder, tail: None, memory: Memory::default(), owed: Vec::new() }
    }

    fn append(&mut self, jobs: &[Job]) -> Vec<Appended> {
        self.append_jobs(jobs)
    }

    fn owes(&self) -> bool {
        !self.owed.is_empty()
    }
}

impl Writer {
    /// Takes a turn, lets `work` add entries, and commits them. With `create`, a missing stream is
    /// created first.
    pub fn transact<T>(
        &mut self,
        create: bool,
        work: impl FnOnce(&mut Commit<'_>) -> Result<T>,
    ) -> Result<T> {
        if !create && self.tail.is_none() {
            crate::read::require_stream(&self.folder, &self.folder.view_with(|_| Ok(()))?.0)?;
        }
        let mut turn = self.folder.take_turn()?;
        let tail = Tail::current(
            self.tail.take(),
            &self.options,
            &self.folder,
            &mut turn,
            &mut self.memory,
        )?;
        let mut commit = Commit::begin(tail, turn, &self.options, &mut self.memory)?;
        let result = work(&mut commit)?;
        commit.seal()?;
        self.tail = commit.finish();
        Ok(result)
    }

    /// Records the drafts of several callers, in as few commits as they fit in.
    fn append_jobs(&mut self, jobs: &[Job]) -> Vec<Appended> {
        let mut results = vec![Appended::default(); jobs.len()];
        let unsynced = self.memory.unsynced_from.is_some();
        let waiting = !self.owed.is_empty() || !self.memory.gaps.is_empty();
        if !unsynced && !waiting && jobs.iter().all(|job| job.drafts.is_empty()) {
            return results;
        }
        let owed = std::mem::take(&mut self.owed);
        // The job, and the draft within it, before which everything is committed.
        let mut committed = None;
        let written = self.transact(true, |commit| {
            commit.sync |= jobs.iter().any(|job| job.drafts.is_empty());
            for draft in &owed {
                if commit.is_full() {
                    commit.seal()?;
                }
                // If it can never be written, such as after another's outcome, it is owed no more.
                commit
                    .place(draft)
                    .err()
                    .filter(|error| error.code.is_outage())
                    .map_or(Ok(()), Err)?;
            }
            for (number, (job, result)) in jobs.iter().zip(&mut results).enumerate() {
                result.acks.reserve_exact(job.drafts.len());
                for draft in &job.drafts {
                    if commit.is_full() {
                        commit.seal()?;
                        committed = Some((number, result.acks.len()));
                        commit.save_derived()?;
                    }
                    match commit.place(draft) {
                        Ok(ack) => result.acks.push(ack),
                        Err(error) if error.code.is_outage() => return Err(error),
                        Err(error) => {
                            result.error = Some(error);
                            break;
                        }
                    }
                }
            }
            Ok(())
        });
        if let Err(error) = written {
            self.owed = if committed.is_some() { Vec::new() } else { owed };
            let committed = committed.unwrap_or_default();
            for (number, (job, result)) in
                jobs.iter().zip(&mut results).enumerate().skip(committed.0)
            {
                result.acks.truncate(if number == committed.0 { committed.1 } else { 0 });
                result.error = Some(self.after_outage(&job.drafts[result.acks.len()..], &error));
            }
        }
        results
    }

    /// Deals with drafts that `error` kept out of the stream, and words it for their caller.
    fn after_outage(&mut self, drafts: &[Prepared], error: &Error) -> Error {
        let reworded = |code, prefix| Error::new(code, format!("{prefix}: {error}"));
        match drafts {
            [draft] if draft.retry && self.owed.len() < MAX_OWED => {
                self.owed.push(draft.clone());
                reworded(error.code, "not recorded yet, and being retried")
            }
            [draft]
                if draft.run_unrecorded
                    && draft.ruling == Ruling::Allow
                    && error.code.is_outage() =>
            {
                gap::note(&self.options, &self.folder, &mut self.memory);
                reworded(Code::Unrecorded, "going ahead unrecorded")
            }
            _ => error.clone(),
        }
    }
}
