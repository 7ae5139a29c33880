//! Listing sessions a block at a time. One that spans blocks is summed up in the block it began in.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Index;
use super::block::{Part, session_hash};
use crate::query::SessionInfo;
use crate::query::plan::Plan;
use crate::query::sessions::{Gathered, Listing, part};
use crate::query::walk::on_all_cores;
use crate::{Result, Text};

struct Lister {
    index: Arc<Index>,
    /// The hashes of the sessions in each block.
    hashes: Vec<Vec<u32>>,
    /// The last block's sessions, which the index does not have.
    last: Vec<SessionInfo>,
}

impl Index {
    /// The sessions that begin in `range` and are `wanted`, going by their first entries.
    pub fn sessions(
        self: Arc<Self>,
        plan: &Plan,
        range: Range<u64>,
        backwards: bool,
        wanted: impl Fn(&SessionInfo) -> bool + Send + 'static,
    ) -> Result<Listing> {
        let lister = Lister::new(self.clone())?;
        let during = |period: Range<i64>| {
            let overlaps = |number| self.listed(number).is_none_or(|it| it.overlaps(&period));
            let blocks = lister.hashes.iter().enumerate().filter(|it| overlaps(it.0));
            blocks.flat_map(|it| it.1).copied().collect::<HashSet<u32>>()
        };
        let among = match plan.session.as_ref().and_then(|it| it.exact()) {
            Some(id) => Some([session_hash(id)].into_iter().collect()),
            None if plan.period.start > 0 => Some(during(plan.period.start..i64::MAX)),
            None if plan.period.end < i64::MAX => Some(during(0..plan.period.end)),
            None => None,
        };
        let end = range.end.min(self.reader.size()).div_ceil(self.span);
        let mut numbers: Vec<usize> = ((range.start / self.span) as usize..end as usize).collect();
        if backwards {
            numbers.reverse();
        }
        Ok(Box::new(numbers.into_iter().flat_map(move |number| {
            let possible =
                |among: &HashSet<u32>| lister.hashes[number].iter().any(|it| among.contains(it));
            let begun =
                among.as_ref().is_none_or(possible).then(|| lister.begun_in(number, &wanted));
            let mut sessions = match begun.transpose() {
                Ok(sessions) => sessions.into_iter().flatten().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            };
            if backwards {
                sessions.reverse();
            }
            sessions
        })))
    }

    fn read_sessions(&self, number: usize) -> Result<Vec<SessionInfo>> {
        let mut gathered = Gathered::default();
        self.reader.each_in(self.entries_of(number), |run, stored| {
            part(&self.reader, run, stored)
                .map(|part| part.into_iter().for_each(|it| gathered.add(it)))
        })?;
        Ok(gathered.sessions)
    }
}

fn hashes_of(sessions: &[SessionInfo]) -> Vec<u32> {
    sessions.iter().map(|it| session_hash(&it.id)).collect()
}

impl Lister {
    fn new(index: Arc<Index>) -> Result<Self> {
        let newest = index.blocks() - 1;
        let last = index.read_sessions(newest)?;
        let decode =
            |part: &[u8]| part.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect();
        let mut hashes: Vec<Option<Vec<u32>>> = index.reading(|parts| {
            (0..newest).map(|number| parts.with(number, Part::SessionHashes, decode)).collect()
        });
        let missing = hashes.iter_mut().enumerate().filter(|it| it.1.is_none()).collect();
        let read = |(number, slot): (usize, &mut Option<Vec<u32>>)| {
            index.read_sessions(number).map(|sessions| *slot = Some(hashes_of(&sessions)))
        };
        on_all_cores(missing, read).into_iter().collect::<Result<()>>()?;
        let hashes = hashes.into_iter().flatten().chain([hashes_of(&last)]).collect();
        Ok(Self { index, hashes, last })
    }

    /// What a block adds to each session.
    fn parts_in(&self, number: usize) -> Result<Vec<SessionInfo>> {
        if number + 1 == self.hashes.len() {
            return Ok(self.last.clone());
        }
        let kept = self.index.reading(|parts| parts.get(number, Part::Sessions));
        kept.map_or_else(|| self.index.read_sessions(number), Ok)
    }

    fn begun_in(
        &self,
        number: usize,
        wanted: impl Fn(&SessionInfo) -> bool,
    ) -> Result<Vec<SessionInfo>> {
        let own = self.parts_in(number)?.into_iter().filter(wanted);
        let mut own: HashMap<Text, SessionInfo> = own.map(|it| (it.id.clone(), it)).collect();
        let hashes = |own: &HashMap<Text, _>| own.keys().map(|id| session_hash(id)).collect();
        let mut sought: HashSet<u32> = hashes(&own);
        for other in (0..number).rev().chain(number + 1..self.hashes.len()) {
            if sought.is_empty() || !self.hashes[other].iter().any(|it| sought.contains(it)) {
                continue;
            }
            for part in self.parts_in(other)? {
                match own.get_mut(&part.id) {
                    Some(_) if other < number => drop(own.remove(&part.id)),
                    Some(session) => session.add(&part),
                    None => {}
                }
            }
            if other < number {
                sought = hashes(&own);
            }
        }
        let mut sessions: Vec<_> = own.into_values().collect();
        sessions.sort_unstable_by_key(|it| it.seq);
        Ok(sessions)
    }
}
