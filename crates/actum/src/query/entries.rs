//! Finding entries by kind, such as the gaps, erasures and key changes in a stream's history.

use actum_core::verify::Stored;

use super::plan::{Match, Plan};
use super::walk::Walk;
use super::{Filter, Item, Search, Summary, TIMELINE_PAGE, Timeline};
use crate::read::Run;
use crate::{Reader, Result, Text};

impl Search {
    /// A page of the entries of these `kinds`, such as `gap`, `erasure`, `key` or `rules`, from a
    /// stream that is not behind a server. The filter's paging, times, `agent`, `session`, `trace`
    /// and `subject` apply.
    pub fn entries(&self, kinds: &[&str], filter: &Filter) -> Result<Timeline> {
        let reader = self.reader()?;
        let plan = Plan::new(filter, &reader)?;
        let mut summary = Summary::new(&reader, &plan);
        let route = self.source(&reader, filter.complete)?.of_kinds(&plan, kinds);
        let kinds: Vec<Text> = kinds.iter().copied().map(Text::from).collect();
        let visit = move |reader: &Reader, run: &Run, stored: &Stored| {
            let wanted = kinds.iter().any(|it| it == stored.entry.kind.name())
                && plan.judge_entry(reader, stored, stored.entry.context())? == Match::Yes;
            wanted.then(|| Item::of(reader, run, stored)).transpose()
        };
        let (range, limit) = (filter.range(reader.size()), filter.limit.unwrap_or(TIMELINE_PAGE));
        let mut walk = Walk::new(reader, route, range, filter.newest_first, visit);
        let items: Vec<Item> = walk.by_ref().take(limit as usize).collect::<Result<_>>()?;
        summary.next = walk.next().transpose()?.and(items.last().map(|it| it.seq));
        Ok(Timeline { items, summary })
    }
}
