//! Choosing between the index and a scan.

use std::ops::Range;
use std::sync::Arc;

use super::plan::Plan;
use super::sessions::{Gathered, Listing, part};
use super::stats::Counter;
use super::walk::{Route, Walk};
use super::{Search, SessionInfo};
use crate::{Reader, Result};

pub(crate) enum Source {
    Scan(Arc<Reader>),
}

impl Search {
    pub(super) fn source(&self, reader: &Arc<Reader>, _complete: bool) -> Result<Source> {
        let _ = &self.progress;
        Ok(Source::Scan(reader.clone()))
    }
}

impl Source {
    /// The way to every intent that may match.
    pub fn decisions(&self, _plan: &Plan) -> Route {
        Route::Scan
    }

    /// The way to every entry, of any kind, that may match.
    pub fn entries(&self, _plan: &Plan) -> Route {
        Route::Scan
    }

    /// Counts what can be counted without reading it, and gives the way to the rest.
    pub fn count(&self, _plan: &Plan, counter: &mut Counter) -> Result<Route> {
        let _ = counter.period_around(0);
        Ok(Route::Scan)
    }

    /// The sessions that begin in `range` and are `wanted`, going by their first entries.
    pub fn sessions(
        self,
        _plan: &Plan,
        _range: Range<u64>,
        backwards: bool,
        wanted: impl Fn(&SessionInfo) -> bool + Send + 'static,
    ) -> Result<Listing> {
        let Self::Scan(reader) = self;
        let mut gathered = Gathered::default();
        for found in Walk::new(reader.clone(), Route::Scan, 0..reader.size(), false, part) {
            gathered.add(found?);
        }
        let sessions = gathered.sessions.into_iter().filter(wanted).map(Ok);
        Ok(if backwards { Box::new(sessions.rev()) } else { Box::new(sessions) })
    }
}
