//! Finding decisions.

use actum_core::entry::Kind;
use actum_core::verify::Sealed;

use crate::{Decision, Log, Reader, Result, Scan, Status, Text};

/// Which decisions to find. Every condition that is given must hold.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// The action.
    pub action: Option<Text>,
    /// The subject's name.
    pub subject: Option<Text>,
    /// The session's id.
    pub session: Option<Text>,
    /// The status.
    pub status: Option<Status>,
}

/// The decisions that match a filter, oldest first, read as they are asked for.
pub struct Decisions {
    reader: Reader,
    filter: Filter,
    scan: Option<Scan>,
    ready: std::vec::IntoIter<Result<Decision>>,
}

impl Log {
    /// Finds decisions.
    pub fn query(&self, filter: &Filter) -> Result<Decisions> {
        let reader = self.read()?;
        Ok(Decisions {
            scan: Some(reader.scan()),
            reader,
            filter: filter.clone(),
            ready: Vec::new().into_iter(),
        })
    }
}

impl Filter {
    fn matches(&self, decision: &Decision) -> bool {
        self.action.as_ref().is_none_or(|it| *it == decision.action)
            && (self.subject.is_none() || self.subject == decision.subject)
            && (self.session.is_none() || self.session == decision.session)
            && self.status.is_none_or(|it| it == decision.status)
    }
}

fn decisions_in(reader: &Reader, block: &Sealed, filter: &Filter) -> Vec<Result<Decision>> {
    let first = block.entries.first().map_or(0, |stored| stored.entry.header.seq);
    let record = |seq: u64| match block.entries.get((seq - first) as usize) {
        Some(stored) => reader.open(stored, &block.bytes),
        None => reader.record(seq),
    };
    let intents =
        block.entries.iter().filter(|stored| matches!(stored.entry.kind, Kind::Intent(_)));
    let decision =
        |seq| reader.join(record(seq)?, reader.outcome_of(seq)?.map(record).transpose()?);
    let decisions = intents.map(|stored| decision(stored.entry.header.seq));
    decisions.filter(|it| it.as_ref().map_or(true, |decision| filter.matches(decision))).collect()
}

impl Iterator for Decisions {
    type Item = Result<Decision>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(decision) = self.ready.next() {
                return Some(decision);
            }
            let mut scan = self.scan.take()?;
            match scan
                .next_batch(|block| decisions_in(&self.reader, &block, &self.filter))
                .transpose()?
            {
                Ok(batch) => {
                    self.ready = batch.into_iter().flatten().collect::<Vec<_>>().into_iter()
                }
                Err(error) => return Some(Err(error)),
            }
            self.scan = Some(scan);
        }
    }
}
