//! Following a stream as it grows.

use std::sync::Arc;

use actum_core::entry::Kind;
use actum_core::verify::Stored;

use super::plan::{Match, Plan};
use super::walk::{Route, Walk};
use super::{Filter, Item, Search, Summary};
use crate::read::Run;
use crate::{Reader, Result};

/// The most entries that one poll looks at.
const POLL: u64 = 1024;

pub struct Tail {
    search: Search,
    filter: Filter,
    reader: Arc<Reader>,
    plan: Plan,
    position: u64,
    summary: Summary,
}

impl Search {
    pub(super) fn tail_here(&self, filter: &Filter) -> Result<Tail> {
        let reader = self.reader()?;
        let plan = Plan::new(filter, &reader)?;
        let position = match filter.cursor {
            Some(cursor) if cursor >= reader.size() => {
                let message = format!(
                    "the cursor is at entry {cursor}, but the stream has only {}: it was cut short, \
                     or the cursor is from another stream",
                    reader.size()
                );
                return Err(crate::Error::new(crate::Code::RolledBack, message));
            }
            Some(cursor) => cursor + 1,
            None => reader.size().saturating_sub(filter.limit.unwrap_or(0)),
        };
        let summary = Summary::new(&reader, &plan);
        let search = Self { reader: None, values: reader.has_values(), ..self.clone() };
        Ok(Tail { search, filter: filter.clone(), reader, plan, position, summary })
    }
}

impl Tail {
    pub fn poll(&mut self) -> Result<Vec<Item>> {
        if self.is_caught_up() && !self.reader.is_current()? {
            let reader = self.search.reader()?;
            reader.catalog.check_contains(&self.reader.checkpoint().checkpoint)?;
            // A subject may have come or gone, but "two hours ago" stays where it was.
            self.plan =
                Plan { period: self.plan.period.clone(), ..Plan::new(&self.filter, &reader)? };
            self.summary =
                Summary { unjudged: self.summary.unjudged, ..Summary::new(&reader, &self.plan) };
            self.reader = reader;
        }
        let (plan, range) =
            (self.plan.clone(), self.position..self.reader.size().min(self.position + POLL));
        let visit = move |reader: &Reader, run: &Run, stored: &Stored| {
            let found = match &stored.entry.kind {
                Kind::Intent(_) => plan.judge(reader, run, stored)?,
                Kind::Outcome(outcome) => {
                    let (intent, bytes) = reader.stored(outcome.intent)?;
                    plan.judge(reader, &Run { bytes, entries: Vec::new() }, &intent)?
                }
                _ if plan.is_about_decisions() => Match::No,
                _ => plan.judge_entry(reader, stored, stored.entry.context())?,
            };
            Ok(match found {
                Match::Yes => Some(Some(Item::of(reader, run, stored)?)),
                Match::Unjudged if matches!(stored.entry.kind, Kind::Intent(_)) => Some(None),
                _ => None,
            })
        };
        let walk = Walk::new(self.reader.clone(), Route::every(), range.clone(), false, visit);
        let found: Vec<Option<Item>> = walk.collect::<Result<_>>()?;
        self.summary.unjudged += found.iter().filter(|it| it.is_none()).count() as u64;
        self.position = range.end;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn is_caught_up(&self) -> bool {
        self.position >= self.reader.size()
    }

    pub fn cursor(&self) -> Option<u64> {
        self.position.checked_sub(1)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}
